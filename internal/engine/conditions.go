package engine

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/internal/text"
)

// conditions are an owner's during one pass. Each is in at most three places: stored, in
// draft; decided earlier and not saved yet, in memory; and decided now, in entries.
type conditions struct {
	waiter     *Waiter
	owner      client.Object
	memory     *memory
	generation int64
	paused     bool

	// mu guards the rest. It is held during a write to the owner.
	mu      sync.Mutex
	draft   status.Draft
	entries map[string]*entry
	// order has the entries in the order of their first mention.
	order []*entry
	// pausedSpec is worked out when a pause first needs it.
	pausedSpec *decide.Spec
	// observe and callerFields say what the write carries besides the conditions.
	observe, callerFields bool
}

// entry is what the pass has decided about one condition.
type entry struct {
	status.Change
	// reserved is set once Until has been called with the name.
	reserved bool
	// decided is set once Change is filled in, and isWait if that was from a wait's state.
	decided, isWait bool
	// ignoreAttempts is set if a new attempt alone is no reason to write.
	ignoreAttempts bool
	// transition is nil unless the change is a wait's, and may be worth reporting.
	transition *transition
}

func (c *conditions) open(w *Waiter, record *owner.Record, obj client.Object) (err error) {
	if c.draft, err = w.store.Open(record, obj); err != nil {
		return err
	}
	c.waiter, c.owner, c.generation = w, obj, obj.GetGeneration()
	c.paused = w.settings.Paused != nil && w.settings.Paused(obj)
	c.memory = w.memories.Get(record, func() *memory { return &memory{waiter: w, record: record} })
	if isNewGeneration := c.memory.begin(c.generation, c.paused); isNewGeneration {
		// The new spec may name other subjects. Those still wanted are about to be read.
		w.index.Disarm(&record.Subscriber)
		if w.settings.Paused != nil && !c.paused {
			c.memory.noteSpec(c.generation, fieldsOf(obj))
		}
	}
	return nil
}

// entry finds or adds the named entry. It is called with mu held.
func (c *conditions) entry(name string) *entry {
	e := c.entries[name]
	if e == nil {
		if c.entries == nil {
			c.entries = map[string]*entry{}
		}
		e = &entry{Change: status.Change{Condition: metav1.Condition{Type: name}}}
		c.entries[name], c.order = e, append(c.order, e)
	}
	return e
}

// reserve checks the waits and takes their names, or says why none of them may run.
func (c *conditions) reserve(waits []Wait) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range waits {
		if err := waits[i].Validate(); err != nil {
			return err
		}
		e := c.entry(waits[i].Name)
		if e.reserved {
			return fmt.Errorf("wait %q is repeated in this pass: give each wait a name of its own, or join their subjects with waitfor.All", e.Type)
		}
		e.reserved = true
	}
	return nil
}

// prior returns the condition to go on from: the stored one, unless a decision has not
// reached it yet. It is called with mu held.
func (c *conditions) prior(name string) metav1.Condition {
	stored, unsaved := c.draft.Stored(name), c.memory.noteOf(name).unsaved
	switch {
	case unsaved == nil:
		return stored
	case status.Same(stored, unsaved.over):
		return unsaved.decided
	case stored.Message == unsaved.decided.Message && stored.Message != "":
		// A schema that prunes the other fields must not restart the clock with each write.
		if stored.ObservedGeneration == 0 && unsaved.decided.ObservedGeneration != 0 {
			c.draft.LearnGenerationIsPruned()
		}
		return unsaved.decided
	}
	have, want := c.parse(stored), c.parse(unsaved.decided)
	if have.Since.Equal(want.Since) && have.Attempt < want.Attempt {
		return unsaved.decided
	}
	return stored
}

// current returns the condition as Commit would leave it, or the zero Condition. It is
// called with mu held.
func (c *conditions) current(name string) metav1.Condition {
	switch e := c.entries[name]; {
	case e == nil || !e.decided:
		return c.prior(name)
	case e.Remove:
		return metav1.Condition{}
	default:
		return e.Condition
	}
}

// stateOf is parse, and undoes a pause that is over. It is called with mu held.
func (c *conditions) stateOf(stored metav1.Condition, now time.Time) decide.State {
	state := c.parse(stored)
	if state.IsPaused() && !c.paused {
		return state.Unpause(c.specFor(state), now)
	}
	return state
}

// read returns where the named wait stands, and what this process knows of it.
func (c *conditions) read(ctx context.Context, name string, now time.Time) (decide.State, note) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draft.Recover(ctx, name)
	return c.stateOf(c.prior(name), now), c.memory.noteOf(name)
}

// enter takes in a wait's decision. It returns the condition, and whether its reason is a
// new one. onlyTime is set for a wait that is on schedule, and so cannot be stuck.
func (c *conditions) enter(rules *decide.Rules, state *decide.State, r *remembered, onlyTime bool, now time.Time) (metav1.Condition, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name, stored := rules.Name, c.draft.Stored(rules.Name)
	before := c.current(name)
	n := note{remembered: r, onSchedule: onlyTime || !state.MetSince.IsZero() && state.InProgress()}
	e := c.put(name, state, n, now)
	hasNewReason := before.Reason != state.Reason
	if rules.Timeout == decide.Forever {
		e.ignoreAttempts = rules.HasSettledPace(new(c.parse(stored)))
	}
	if c.waiter.settings.Store == status.ToServer {
		before = stored // A decision that was never saved was never reported.
	}
	if e.transition == nil && !status.Same(before, e.Condition) {
		e.transition = &transition{before: c.stateOf(before, now), resumed: before.Reason == decide.Paused, mode: Mode{kind: rules.Mode}, timeout: rules.Timeout}
	}
	return e.Condition, hasNewReason
}

// put makes state the named entry, and completes n as the memory's note of it. It is
// called with mu held.
func (c *conditions) put(name string, state *decide.State, n note, now time.Time) *entry {
	stored := c.draft.Stored(name)
	decided := state.Condition(name, c.draft.HasGeneration() && !c.mayLoseGeneration(stored))
	if c.draft.HasGeneration() {
		decided.ObservedGeneration = state.Generation
	}
	stampTransition(&decided, c.current(name), now)
	e := c.entry(name)
	e.Change, e.decided, e.isWait = status.Change{Condition: decided}, true, true

	n.generation, n.inProgress = state.Generation, state.InProgress()
	switch {
	case state.ClockRuns():
		n.since = state.Since
	case state.Reason == decide.Failed:
		n.since = decided.LastTransitionTime.Time
	}
	if !status.Same(stored, decided) {
		n.unsaved = &unsaved{decided: decided, over: stored}
	}
	c.memory.setNote(name, n)
	return e
}

// set takes in a condition of the caller's own.
func (c *conditions) set(own metav1.Condition) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	own.Message = text.Clip(own.Message, text.MaxMessage)
	switch {
	case !c.draft.HasGeneration():
		own.ObservedGeneration = 0
	case own.ObservedGeneration == 0:
		own.ObservedGeneration = c.generation
	}
	prior := c.prior(own.Type)
	stampTransition(&own, prior, c.waiter.now())
	if !status.Same(prior, own) || own.Type == "" {
		if err := status.Validate(own); err != nil {
			return fmt.Errorf("cannot set condition %.100q: %w", own.Type, err)
		}
	}
	var n note
	if c.waiter.settings.Store == status.Nowhere {
		n.unsaved = &unsaved{decided: own}
	}
	c.memory.setNote(own.Type, n)
	e := c.entry(own.Type)
	e.Change, e.decided, e.isWait, e.transition = status.Change{Condition: own}, true, false, nil
	return nil
}

func (c *conditions) remove(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removeLocked(name)
}

func (c *conditions) removeLocked(name string) {
	c.memory.setNote(name, note{})
	e := c.entry(name)
	e.Change, e.decided, e.transition = status.Change{Condition: metav1.Condition{Type: name}, Remove: true}, true, nil
}

// stampTransition follows the convention of meta.SetStatusCondition.
func stampTransition(c *metav1.Condition, prior metav1.Condition, now time.Time) {
	switch {
	case c.Status == prior.Status && !prior.LastTransitionTime.IsZero():
		c.LastTransitionTime = prior.LastTransitionTime
	case c.LastTransitionTime.IsZero():
		c.LastTransitionTime = metav1.NewTime(now.Truncate(time.Second))
	}
}

// version is the newest resourceVersion of the owner that the pass knows.
func (c *conditions) version() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.draft.Version()
}
