package dependent

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// A turn is one step in one run.
type turn struct {
	*run
	*node
	result
	memory *stepMemory
	// check is the function of the step's Probe, if the workflow made that Probe.
	check func(context.Context) (condition.Verdict, error)
	// doomed is set for a step that is to be deleted, as are all after it.
	doomed bool
	// inactive is set once ActiveWhen has reported false.
	inactive bool
	// activeErr is what ActiveWhen failed with for a doomed step.
	activeErr error
	// heldJobs are those that the check found with the workflow's finalizer.
	heldJobs []client.Object
}

// result is what a turn came to.
type result struct {
	state   StepState
	message string
	err     error
	// proceeds lets the next steps go: later ones, or earlier ones if it is doomed.
	proceeds bool
	value    any
	hasValue bool
}

// advance gives the step its turn in a pass that builds the owner's resources.
func (t *turn) advance(ctx context.Context) {
	var blocker *turn
	for _, parent := range t.parents {
		switch before := &t.turns[parent.index]; {
		case before.doomed:
			t.doomed = true
			return
		case !before.proceeds && blocker == nil:
			blocker = before
		}
	}
	if blocker != nil {
		t.block("waits for " + blocker.name)
		return
	}
	defer t.observe(time.Now())
	ctx = context.WithValue(ctx, turnKey{}, t)

	var subject waitfor.Subject
	var key string
	err := guard(ctx, func() (err error) {
		if t.doomed, err = t.excluded(ctx); err != nil || t.doomed {
			return err
		}
		subject, key, err = t.action.prepare(ctx, t)
		return err
	})
	switch {
	case err != nil:
		t.reportFailure(ctx, t.memory.key, err)
	case !t.doomed:
		t.memory.key, t.memory.gone = key, false
		out := t.pass.Until(ctx, t.wait(subject, key))
		t.conclude(out)
		t.carryValue(ctx, key, out.Checked())
	}
}

func (t *turn) excluded(ctx context.Context) (bool, error) {
	if err := t.askActive(ctx); err != nil || t.inactive {
		return t.inactive, err
	}
	if t.includeWhen == nil {
		return false, nil
	}
	included, err := t.includeWhen(ctx, t.shown)
	if err != nil {
		return false, fmt.Errorf("IncludeWhen: %w", err)
	}
	return !included, nil
}

func (t *turn) askActive(ctx context.Context) error {
	if t.activeWhen == nil {
		return nil
	}
	active, err := t.activeWhen(ctx, t.shown)
	if err != nil {
		return fmt.Errorf("ActiveWhen: %w", err)
	}
	t.inactive = !active
	return nil
}

// probe makes check the step's subject. The name starts its messages.
func (t *turn) probe(name string, check func(context.Context) (condition.Verdict, error)) waitfor.Subject {
	t.check = func(ctx context.Context) (verdict condition.Verdict, err error) {
		t.err = guard(ctx, func() error {
			verdict, err = check(ctx)
			return err
		})
		return verdict, t.err
	}
	return waitfor.Probe(name, t.check)
}

// reportFailure makes err a failed check of the step's wait, so that the deadline
// runs on. There is nothing to poll for, so the controller retries it.
func (t *turn) reportFailure(ctx context.Context, key string, err error) {
	failing := t.probe(t.name, func(context.Context) (condition.Verdict, error) { return condition.Verdict{}, err })
	wait := t.wait(failing, key)
	wait.Mode, wait.Remember = waitfor.Await(), 0
	t.conclude(t.pass.Until(ctx, wait))
	t.check = nil
}

// conclude reads the turn's result from the outcome of its wait.
func (t *turn) conclude(out waitfor.Outcome) {
	c, _ := out.Condition(t.name)
	t.message, t.proceeds = reschedule.TextOf(c), out.Proceed()
	_, returned := out.Result()
	if t.err == nil {
		t.err = returned
	}
	switch {
	case out.Met():
		t.state = StepReady
	case out.Proceed():
		t.state = StepReleased
	case c.Reason == waitfor.ReasonTimedOut:
		t.state = StepTimedOut
	case c.Reason == waitfor.ReasonFailed || errors.Is(returned, reconcile.TerminalError(nil)):
		t.state = StepFailed
	case c.Reason == waitfor.ReasonCheckFailed:
		t.state = StepErrored
	default:
		t.state = StepWaiting
	}
}

// text is the step's message, for where its name is shown already.
func (t *turn) text() string { return strings.TrimPrefix(t.message, t.name+": ") }

func (t *turn) block(message string) {
	t.state, t.message = StepBlocked, message
	// A release lasts as long as its key, which is the generation unless one is stored.
	last, _ := t.pass.Condition(t.name)
	if p, _ := reschedule.ProgressOf(last); p.Released && (p.KeyHash != "" || last.ObservedGeneration == t.owner.GetGeneration()) {
		message = p.Message(message)
	}
	t.pass.Set(metav1.Condition{Type: t.name, Status: metav1.ConditionFalse, Reason: ReasonBlocked, Message: message})
}

// guard turns a panic in f into its error. Steps run on goroutines of their own,
// where the controller cannot recover for them.
func guard(ctx context.Context, f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			log.FromContext(ctx).Error(err, "A workflow step panicked", "stack", string(debug.Stack()))
		}
	}()
	return f()
}
