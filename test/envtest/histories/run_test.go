package histories

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
)

// A run plays a history once, in a namespace of its own.
type run struct {
	history   history
	patience  time.Duration
	namespace string
	log       testbed.Log
	outside   outside

	operator *operator
	// last is from when the workflow last settled.
	last snapshot
	// creations and rollouts count what has happened to each object so far.
	creations, rollouts map[objectID]int
	// states has an entry for each event and one for the end. It is empty where a restart may matter.
	states []string

	// The operator's goroutines use these too.
	event      atomic.Int64
	model      atomic.Pointer[model]
	firstReady atomic.Pointer[awaitedReady]
	fault      atomic.Pointer[fault]
	reportedMu sync.Mutex
	reported   []dependent.Change
}

func newRun(h history, patience time.Duration) *run {
	r := &run{history: h, patience: patience, creations: map[objectID]int{}, rollouts: map[objectID]int{}}
	r.outside.resources, r.outside.done = map[stepID]types.UID{}, map[stepID]bool{}
	r.model.Store(new(newModel(h)))
	return r
}

func (r *run) blankOwner() *App {
	return &App{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: "app"}}
}

// play returns the first fault, or nil.
func (r *run) play(ctx context.Context) *fault {
	err := r.playAll(ctx)
	var found *fault
	if err != nil && !errors.As(err, &found) {
		return r.broke(historyCanBePlayed, err.Error())
	}
	return found
}

func (r *run) playAll(ctx context.Context) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "history-"}}
	if err := testbed.Client().Create(ctx, namespace); err != nil {
		return err
	}
	r.namespace = namespace.Name
	hasWebhook := func(e event) bool { return e.has(func(v verb) bool { return v == startWebhook || v == editByWebhook }) }
	if slices.ContainsFunc(r.history.events, hasWebhook) {
		resources := []string{string(configMaps), string(secrets), string(claims), string(deployments), string(jobs)}
		remove, err := testbed.InstallWebhook(ctx, r.namespace, resources, r.admit)
		if err != nil {
			return err
		}
		defer remove()
	}
	r.last.owner = r.blankOwner()
	if err := testbed.Client().Create(ctx, r.last.owner); err != nil {
		return err
	}
	defer r.stopOperator()
	for _, e := range r.history.events {
		if err := r.playEvent(ctx, e); err != nil {
			return err
		}
		r.event.Add(1)
	}
	return r.playEnding(ctx)
}

func (r *run) playEvent(ctx context.Context, e event) error {
	earlier, before := *r.model.Load(), r.last
	m := earlier.after(e)
	e.restart.down = e.restart.down || e.has(verb.isRelease)
	isPlanned := earlier.isUndisturbed() && m.isUndisturbed() && (e.has(verb.changesSpec) || e.has(verb.isRelease))
	var plan []dependent.Change
	if isPlanned {
		var err error
		if plan, err = r.plan(ctx, m, e.restart.down); err != nil {
			return err
		}
	}
	r.takeReported()
	if err := r.begin(ctx, e, m); err != nil {
		return err
	}
	err := r.settle(ctx, func(now snapshot) *fault { return r.checkNothingIsLost(e, before, now) }, r.awaitedInLife)
	if err != nil {
		return err
	}
	if isPlanned {
		if found := r.checkPlan(plan, before, e.restart); found != nil {
			return found
		}
		if found := r.checkRollouts(earlier, before); found != nil {
			return found
		}
	}
	r.count(before)
	state := ""
	if m.isUndisturbed() {
		state = r.state()
	}
	r.states = append(r.states, state)
	return nil
}

// begin makes the event happen, which leads to m, and leaves an operator running.
func (r *run) begin(ctx context.Context, e event, m model) error {
	r.log.Logger().Info("EVENT", "number", r.event.Load(), "changes", fmt.Sprint(e.changes))
	if e.restart.down {
		r.stopOperator()
	}
	if r.operator != nil {
		r.operator.killAt(e.restart.killAtWrite)
	}
	r.forgetActionsThatAreOff(m)
	r.model.Store(&m)
	generation, err := r.writeSpec(ctx, m)
	if err != nil {
		return err
	}
	for _, c := range e.changes {
		if c.verb.causesDrift() || c.verb == replaceOwner {
			if err := r.interfere(ctx, c); err != nil {
				return err
			}
		}
	}
	if !e.has(verb.causesDrift) && r.last.owner != nil && r.last.owner.DeletionTimestamp == nil {
		r.firstReady.Store(&awaitedReady{m, generation})
	}
	if r.operator == nil {
		return r.startOperator(e.restart.killAtWrite)
	}
	// No watch can tell that a function has changed its mind. All else must wake the owner by itself.
	if e.has(func(v verb) bool { return v == failFunction || v == failIncludeWhen || v == mend }) {
		r.operator.wake()
	}
	return nil
}

func (r *run) writeSpec(ctx context.Context, m model) (generation int64, err error) {
	owner := r.blankOwner()
	err = testbed.Client().Get(ctx, client.ObjectKeyFromObject(owner), owner)
	if err == nil && (!maps.Equal(owner.Spec.Data, m.spec.Data) || owner.Spec.Suspend != m.spec.Suspend) {
		unchanged := owner.DeepCopy()
		owner.Spec = *m.spec.DeepCopy()
		err = testbed.Client().Patch(ctx, owner, client.MergeFrom(unchanged))
	}
	return owner.Generation, client.IgnoreNotFound(err)
}

// forgetActionsThatAreOff lets an action run again once it is switched back on.
func (r *run) forgetActionsThatAreOff(m model) {
	r.outside.Lock()
	defer r.outside.Unlock()
	for _, s := range m.declared() {
		if s.kind == action && !m.isOn(s) {
			delete(r.outside.saved, s.id)
			if m.isUndisturbed() {
				delete(r.outside.done, s.id)
			}
		}
	}
}

// settle returns once nothing is awaited and the workflow has nothing left to do. It asks
// broken of every snapshot on the way, and restarts an operator that was to be killed.
func (r *run) settle(ctx context.Context, broken, awaited func(snapshot) *fault) error {
	defer r.firstReady.Store(nil)
	var versions string
	wasQuiet, began, changed := false, time.Now(), time.Now()
	for {
		now, err := r.look(ctx)
		if err != nil {
			return err
		}
		if found := r.fault.Load(); found != nil {
			return found
		}
		if found := broken(now); found != nil {
			return found
		}
		if now.versions() != versions {
			versions, wasQuiet, changed = now.versions(), false, time.Now()
		}
		switch {
		case r.operator.isKilled() || wasQuiet && r.operator.isDoomed():
			r.stopOperator()
			if err := r.startOperator(0); err != nil {
				return err
			}
			wasQuiet = false
			continue
		case wasQuiet:
			r.remember(now)
			return nil
		}

		missing := awaited(now)
		if unfinished := now.unfinished(); missing == nil && unfinished != "" {
			missing = r.broke(workflowSettles, unfinished)
		}
		if missing == nil {
			if wasQuiet = now.owner == nil || r.operator.isQuietOn(now.owner); wasQuiet {
				continue
			}
			missing = r.broke(workflowSettles, "its passes go on writing, or have stopped")
		}
		if time.Since(changed) > r.patience || time.Since(began) > 3*r.patience {
			missing.detail += "\n" + now.conditions()
			return missing
		}
		// A long wait is looked at less often, to leave the processor to what it waits for.
		time.Sleep(min(30*time.Millisecond+time.Since(began)/10, time.Second))
	}
}

func (r *run) remember(settled snapshot) {
	r.last = settled
	m := r.model.Load()
	r.outside.Lock()
	defer r.outside.Unlock()
	saved := map[stepID]bool{}
	for id, done := range r.outside.done {
		// An action that was switched off while the workflow was held may or may not be forgotten.
		saved[id] = done && (m.step(id).kind != action || r.outside.saved[id] || m.isUndisturbed() && m.isOn(m.step(id)))
	}
	r.outside.saved = saved
}

func (r *run) count(before snapshot) {
	for o, stored := range r.last.objects {
		switch {
		case stored.uid != before.objects[o].uid:
			r.creations[o]++
		case restartedPods(before.objects[o], stored):
			r.rollouts[o]++
		}
	}
}

// state describes the settled run in a way that does not depend on its namespace or timing.
func (r *run) state() string {
	var lines []string
	for _, o := range r.last.ids() {
		stored := r.last.objects[o]
		lines = append(lines, fmt.Sprintf("  %s of %s has %s, after %d creations and %d rollouts", o, stored.holder, stored.content, r.creations[o], r.rollouts[o]))
	}
	if r.last.owner != nil {
		for _, c := range r.last.owner.Status.Conditions {
			lines = append(lines, fmt.Sprintf("  %s=%s %s", c.Type, c.Status, c.Reason))
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("  %d objects\n%s", len(r.last.objects), strings.Join(lines, "\n"))
}
