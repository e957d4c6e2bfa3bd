package dependent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/waitfor"
)

// A stepRun is one step in one pass. Only the step's own goroutine writes to it, and
// other steps read it once it has ended.
type stepRun struct {
	pass   *pass
	step   *node
	memory *stepMemory
	// objects is zero unless it is an Object or Objects step.
	objects objects.Set
	// before is the step's condition at the start of the pass.
	before decide.State

	switched // set in switch.go, and by teardown
	progress // set in this file
	yield    // set in value.go
}

// progress is how far a step has come in one pass.
type progress struct {
	state StepState
	// reason is that of the step's own verdict.
	message, reason string
	err             error
	// proceeds lets the next steps go: later ones, or earlier ones if it is being removed.
	proceeds bool
	// hasDeclared is set once it is known which objects the step wants in this pass, and
	// isApplied once its resources are as it wants them, ready or not.
	hasDeclared, isApplied bool
}

// apply runs the step, unless an earlier one holds it back or takes it out of the workflow.
func (r *stepRun) apply(ctx context.Context) {
	if r.followSwitchedOff() {
		return
	}
	blocker := r.blocker()
	switch {
	case r.step.runsOnDelete():
		r.state, r.proceeds = StepDeferred, blocker == nil
	case blocker != nil:
		r.block("waits for " + blocker.name)
	default:
		defer r.step.observe(time.Now())
		r.awaitReady(r.context(ctx))
	}
}

// blocker returns a step that this one has to wait for, or nil.
func (r *stepRun) blocker() *node {
	i := slices.IndexFunc(r.step.parents, func(parent *node) bool {
		before := r.pass.runOf(parent)
		return !before.proceeds && !before.isOff()
	})
	if i < 0 {
		return nil
	}
	return r.step.parents[i]
}

func (r *stepRun) awaitReady(ctx context.Context) {
	var goal target
	key := r.memory.key
	err := guard(ctx, func() (err error) {
		if err = r.askSwitches(ctx); err != nil || r.isOff() {
			return err
		}
		if r.step.key != nil {
			key = r.ownKey()
		}
		if goal, err = r.step.action.prepare(ctx, r); err == nil && r.step.key == nil {
			key = goal.key
		}
		if err = cmp.Or(err, r.missedValue()); err != nil || r.step.hasObjects() {
			return err
		}
		return r.pass.owner.noteRun(ctx, r.step.recorded, nil, false)
	})
	switch {
	case r.isOff():
		return
	case err != nil && r.before.Once:
		// A wait under a key that may be wrong would forget that it has been met.
		r.failOutsideWait(err)
		return
	case err != nil:
		if r.reportFailure(ctx, key, err); r.proceeds && r.step.hasObjects() {
			r.giveStored(ctx)
		}
		return
	}
	r.memory.key, r.memory.hasRun, r.memory.isEmpty = key, true, false
	wait := r.step.wait(goal.subject, key)
	wait.Once = wait.Once || goal.staysMet
	out := r.await(ctx, wait, waitfor.ReasonWaiting)
	if !out.Checked() && goal.whenSkipped != nil {
		r.fail(guard(ctx, func() error { return goal.whenSkipped(ctx, out.Met()) }))
	}
	r.carryValue(ctx, key, out.Checked(), goal)
	if !r.step.hasObjects() {
		r.isApplied = r.hasValue || r.proceeds
	}
}

// emptyKey stands for a Key that is "", which to a wait would mean the generation.
const emptyKey = "(empty)"

// ownKey is the key that the step's Key gives, or "" if it has none.
func (r *stepRun) ownKey() string {
	if r.step.key == nil {
		return ""
	}
	return cmp.Or(r.step.key(r.pass.shown), emptyKey)
}

// await runs the step's wait, and takes the result from it. A Poll writes the status before it blocks, so
// the summary must be true by then. It then has summaryReason.
func (r *stepRun) await(ctx context.Context, wait waitfor.Wait, summaryReason string) waitfor.Outcome {
	if wait.Mode != waitfor.Await() {
		r.pass.setSummary(summaryReason, heldBy+r.step.name)
	}
	out := r.pass.waits.Until(ctx, wait)
	decided := r.pass.engine.State(r.step.name)
	verdict, _ := out.Verdict(r.step.name)
	r.message, r.reason, r.proceeds = decided.Text, verdict.Reason, out.Proceed()
	_, returned := out.Result()
	r.err = cmp.Or(r.err, returned)
	switch {
	case out.Met():
		r.state = StepReady
	case out.Proceed():
		r.state = StepReleased
	case decided.Reason == decide.TimedOut:
		r.state = StepTimedOut
	case decided.Reason == decide.Failed || errors.Is(returned, reconcile.TerminalError(nil)):
		r.state = StepFailed
	case decided.Reason == decide.CheckFailed:
		r.state = StepErrored
	default:
		r.state = StepWaiting
	}
	r.hideUnlessHolding()
	return out
}

// hideUnlessHolding carries out OnlyHoldingSteps. The waiter still stores what must outlast a restart.
func (r *stepRun) hideUnlessHolding() {
	if r.pass.workflow.config.OnlyHoldingSteps && slices.Contains([]StepState{StepReady, StepBlocked, StepDeleted, StepPaused}, r.state) {
		r.pass.engine.KeepInMemory(r.step.name)
	}
}

// probe makes check the step's subject. The name starts its messages.
func (r *stepRun) probe(name string, check func(context.Context) (condition.Verdict, error)) waitfor.Subject {
	return waitfor.Probe(name, func(ctx context.Context) (verdict condition.Verdict, err error) {
		err = guard(ctx, func() (err error) {
			verdict, err = check(ctx)
			return err
		})
		if errors.Is(err, objects.ErrStaleOwner) {
			r.pass.fail(err)
			verdict, err = condition.Verdict{State: condition.Pending, Message: "the owner has changed"}, nil
		}
		r.err = failureIn(err)
		return verdict, err
	})
}

// failureIn returns nil for an error that is only a [waitfor.RetryAfter].
func failureIn(err error) error {
	if _, failed := decide.SplitRetryAfter(err); !failed {
		return nil
	}
	return err
}

// reportFailure makes err a failed check of the step's wait, so that the deadline runs
// on. There is nothing to poll for, so the controller retries it.
func (r *stepRun) reportFailure(ctx context.Context, key string, err error) {
	failing := r.probe(r.step.name, func(context.Context) (condition.Verdict, error) { return condition.Verdict{}, err })
	wait := r.step.plainWait(failing, key)
	wait.Mode = waitfor.Await()
	// After a restart the key is not known without desired, but under the same spec the clock is the same.
	if key == "" && r.before.ClockRuns() && r.before.Generation == r.pass.owner.Generation() {
		wait.Since = r.before.Since
	}
	r.await(ctx, wait, "")
}

// failOutsideWait reports err with no check, so that no timeout can follow from it.
func (r *stepRun) failOutsideWait(err error) {
	r.pass.engine.Block(r.step.name, ReasonBlocked, err.Error())
	r.proceeds = true
	r.fail(err)
}

// fail reports an error from outside the step's wait. Nil is ignored.
func (r *stepRun) fail(err error) {
	if err == nil {
		return
	}
	r.pass.fail(fmt.Errorf("step %q: %w", r.step.name, err))
	if r.proceeds && !errors.Is(err, objects.ErrStaleOwner) {
		r.state, r.message, r.err = StepErrored, err.Error(), err
	}
	r.proceeds = false
}

func (r *stepRun) block(message string) {
	r.state, r.message = StepBlocked, message
	r.pass.engine.Block(r.step.name, ReasonBlocked, message)
	r.hideUnlessHolding()
}

// report adds a change that is about the step as a whole.
func (r *stepRun) report(ctx context.Context, action Action, reason string) {
	r.pass.owner.Report(ctx, objects.Change{Step: r.step.name, Action: objects.Action(action), Kind: r.step.objects.Kind.GVK, Reason: reason})
}

// text is the step's message, for where its name is shown already.
func (r *stepRun) text() string { return strings.TrimPrefix(r.message, r.step.name+": ") }

// guard turns a panic in f into its error. Steps run on goroutines of their own, where
// the controller cannot recover for them.
func guard(ctx context.Context, f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			log.FromContext(ctx).Error(err, "A workflow step panicked", "stack", string(debug.Stack()))
		}
	}()
	return f()
}

// tryQuietly calls an author's function at a time when it need not work.
func tryQuietly[T any](f func() (T, error)) (result T, ok bool) {
	defer func() { _ = recover() }()
	result, err := f()
	return result, err == nil
}
