package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/internal/watch"
)

// Pass is one reconcile of one owner. A *waitfor.Pass converts to it. It is safe for concurrent use.
type Pass struct {
	waiter *Waiter
	owner  client.Object
	// versionRead is the owner's resourceVersion at Begin.
	versionRead string
	// registration is nil if the owner or the waiter is not valid.
	registration *owner.Registration
	// usable is false if no wait can run. Then merged says why, and the next three are not set.
	usable  bool
	paused  bool
	memory  *memory
	draft   status.Draft
	worker  worker
	isSaved atomic.Bool
	// scope names the workflow that runs the pass, and is empty outside one.
	scope string

	mu     sync.Mutex
	merged Outcome
	// wakeAt is the earliest timer of the pass's waits, or zero.
	wakeAt time.Time
	extras status.Extras
	// pausedSpec is worked out when a pause first needs it.
	pausedSpec *decide.Spec
}

// Begin is documented in package waitfor.
func (w *Waiter) Begin(owner client.Object) *Pass {
	p := &Pass{waiter: w, owner: owner}
	p.merged = p.open()
	return p
}

// open prepares the pass, and returns the outcome that it starts from. If the waiter or the owner cannot be used,
// that outcome says why, and usable stays false.
func (p *Pass) open() Outcome {
	w := p.waiter
	if err := w.unusable(); err != nil {
		return misuse(err)
	}
	if IsNil(p.owner) || p.owner.GetName() == "" {
		return misuse(errors.New("waitfor: the owner is nil or has no name: pass the object that Reconcile has read"))
	}
	if w.leadingSince.Load() == nil {
		w.leadingSince.CompareAndSwap(nil, new(w.now()))
	}
	registration, err := w.services.Owners.RegistrationOf(p.owner)
	if err != nil {
		return failure(err)
	}
	p.registration, p.versionRead = registration, p.owner.GetResourceVersion()
	if w.store.IsStale(registration, p.owner) {
		if !w.store.HasGoneBack(context.Background(), registration, p.owner) {
			return outdated()
		}
		// The API server has gone back to an earlier state, as after etcd is restored, so the owner's memory is
		// void.
		w.services.Owners.Drop(registration)
		return p.open()
	}
	if err := w.store.Open(&p.draft, registration, p.owner); err != nil {
		return misuse(err)
	}
	p.usable, p.paused = true, w.IsPaused(p.owner)
	p.memory = w.memories.Get(registration, func() *memory { return &memory{waiter: w, registration: registration} })
	if isNewGeneration := p.memory.begin(p.draft.Generation(), p.paused); isNewGeneration {
		// The new spec may name other subjects. Those still wanted are about to be read.
		w.index.Disarm(&registration.Subscriber)
		if w.settings.Paused != nil && !p.paused {
			p.memory.noteSpec(p.draft.Generation(), specFieldsOf(p.owner))
		}
	}
	return p.nothingWaitedFor()
}

// nothingWaitedFor is the outcome of no waits, which merging starts from.
func (p *Pass) nothingWaitedFor() Outcome { return Outcome{proceed: !p.paused, met: !p.paused} }

// Until is documented in package waitfor.
func (p *Pass) Until(ctx context.Context, waits ...Wait) Outcome {
	active := activate(waits)
	return withResults(p.until(ctx, active), active)
}

// withResults adds each wait's condition and verdict to their outcome.
func withResults(out Outcome, active []activeWait) Outcome {
	for i := range active {
		if active[i].result.Condition.Type != "" {
			out.results = append(out.results, active[i].result)
		}
	}
	return out
}

// until runs the waits, and returns their merged outcome without their conditions.
func (p *Pass) until(ctx context.Context, active []activeWait) Outcome {
	if !p.usable {
		return p.outcome()
	}
	if err := p.reserve(active); err != nil {
		return p.refuse(err)
	}
	switch {
	case p.paused:
		for i := range active {
			active[i].result.Condition = p.pause(ctx, active[i].Name, true)
		}
	case hasPoll(active):
		p.poll(ctx, active)
	default:
		for i := range active {
			p.start(ctx, &active[i])
		}
	}
	return p.finish(active)
}

// finish sets the timers of waits that have had their last step, and adds their outcome to the pass's.
func (p *Pass) finish(active []activeWait) Outcome {
	out := p.nothingWaitedFor()
	var wakeAt time.Time
	var recheck time.Duration
	for i := range active {
		out.merge(&active[i].outcome)
		wakeAt, recheck = decide.Earlier(wakeAt, active[i].wakeAt), decide.Sooner(recheck, active[i].recheck)
	}
	// Every pass sets the timer itself, since an event consumes the queue's timer and a caller may drop the
	// result.
	if !wakeAt.IsZero() {
		p.waiter.services.Queue.WakeAt(p.registration.Key(), wakeAt)
		p.mu.Lock()
		p.wakeAt = decide.Earlier(p.wakeAt, wakeAt)
		p.mu.Unlock()
	}
	if recheck > 0 {
		p.waiter.services.Queue.Wake(p.registration.Key(), recheck)
	}
	p.add(&out)
	return out
}

// refuse returns the outcome of waits that may not run, and adds it to the pass's.
func (p *Pass) refuse(mistake error) Outcome {
	refused := misuse(mistake)
	p.add(&refused)
	return refused
}

// reserve validates the waits and claims their names for this pass. After an error, none of them may run.
func (p *Pass) reserve(active []activeWait) error {
	for i := range active {
		if err := active[i].Validate(); err != nil {
			return err
		}
		if name := active[i].Name; !p.draft.Reserve(name) {
			return fmt.Errorf("wait %q is repeated in this pass: give each wait a name of its own, or join their "+
				"subjects with waitfor.All", name)
		}
	}
	return nil
}

// Set is documented in package waitfor.
func (p *Pass) Set(c metav1.Condition) {
	if !p.usable {
		return
	}
	if err := p.draft.Set(c, p.waiter.now()); err != nil {
		p.add(new(misuse(err)))
	}
}

// Remove is documented in package waitfor.
func (p *Pass) Remove(name string) {
	if p.usable {
		p.draft.Remove(name)
	}
}

// Observe is documented in package waitfor.
func (p *Pass) Observe() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.extras.Observe = true
}

// Condition is documented in package waitfor.
func (p *Pass) Condition(name string) (metav1.Condition, bool) {
	if !p.usable {
		return metav1.Condition{}, false
	}
	c := p.draft.Condition(context.Background(), name)
	return c, c.Type != ""
}

// Fail is documented in package waitfor.
func (p *Pass) Fail(err error) {
	switch {
	case apierrors.IsConflict(err):
		p.add(new(outdated()))
	case err != nil:
		p.add(new(failure(err)))
	}
}

// add merges out into the outcome that Commit will return.
func (p *Pass) add(out *Outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.merged.merge(out)
}

func (p *Pass) outcome() Outcome {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.merged.snapshot()
}

// Reader is documented in package waitfor.
func (p *Pass) Reader() client.Reader {
	if !p.usable {
		return unusableReader{}
	}
	return p.reader()
}

func (p *Pass) reader() watch.Reader { return p.waiter.readerFor(p.registration) }

// unusableReader is the reader of a pass that cannot be used.
type unusableReader struct{}

var errUnusablePass = errors.New("waitfor: this pass cannot read: return the result of its Commit, which says why")

// Get implements client.Reader.
func (unusableReader) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return errUnusablePass
}

// List implements client.Reader.
func (unusableReader) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return errUnusablePass
}
