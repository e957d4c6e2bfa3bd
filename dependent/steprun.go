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

	"sigs.k8s.io/controller-runtime/pkg/client"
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
	// objects is nil unless it is an Object or Objects step.
	objects *objects.Set
	// before is the step's condition at the start of the pass.
	before decide.State

	state   StepState
	message string
	err     error
	// proceeds lets the next steps go: later ones, or earlier ones if it is removing.
	proceeds bool
	// upToDate is set if it and every step after it have been applied, or are gone.
	upToDate bool

	value    any
	hasValue bool
	// fetched takes the place of a value that the step's own run did not get.
	fetched fetchedValue
	// readsStored is set if the step's function may read earlier steps' stored objects.
	readsStored bool

	// removing is set for a step that is excluded or inactive, and for all in teardown.
	removing bool
	// excludedBy names the earlier step that took this one with it, if any.
	excludedBy string
	inactive   bool
	// activeErr is what ActiveWhen failed with for a step that is removing.
	activeErr error
	// awaitedFollower names an included step that must be applied before this one can go.
	awaitedFollower string
	// leftInPlace names what the step's removal has kept on purpose.
	leftInPlace string
}

// apply runs the step, unless an earlier one holds it back or takes it out of the workflow.
func (r *stepRun) apply(ctx context.Context) {
	for _, parent := range r.step.requires {
		if before := r.pass.runOf(parent); before.removing {
			r.removing, r.excludedBy = true, cmp.Or(before.excludedBy, parent.name)
			return
		}
	}
	blocker := slices.IndexFunc(r.step.parents, func(parent *node) bool {
		before := r.pass.runOf(parent)
		return !before.proceeds && !before.removing
	})
	switch {
	case r.step.runsOnDelete():
		r.state, r.proceeds = StepDeferred, blocker < 0
	case blocker >= 0:
		r.block("waits for " + r.step.parents[blocker].name)
	default:
		defer r.step.observe(time.Now())
		r.awaitReady(r.context(ctx))
	}
}

func (r *stepRun) awaitReady(ctx context.Context) {
	var goal target
	key := r.memory.key
	err := guard(ctx, func() (err error) {
		if r.removing, err = r.isSwitchedOff(ctx); err != nil || r.removing {
			return err
		}
		if r.step.key != nil {
			key = cmp.Or(r.step.key(r.pass.shown), emptyKey)
		}
		if goal, err = r.step.action.prepare(ctx, r); err == nil && r.step.key == nil {
			key = goal.key
		}
		return err
	})
	switch {
	case r.removing:
		return
	case err != nil && r.before.Once:
		// A wait under a key that may be wrong would forget that it has been met.
		r.block(err.Error())
		r.fail(err)
		r.state, r.err = StepErrored, err
		return
	case err != nil:
		r.reportFailure(ctx, key, err)
		return
	}
	r.memory.noteRun(key)
	out := r.pass.waits.Until(ctx, r.step.wait(goal.subject, key))
	r.conclude(out)
	if isMetOnce := r.step.once && out.Met() && !out.Checked(); isMetOnce && r.step.hasObjects() {
		r.keepObjectsApplied(ctx, goal)
		return
	}
	r.carryValue(key, out.Checked(), goal)
}

// isReadWhileUnready reports whether the author may use the step's value before it is ready.
func (r *stepRun) isReadWhileUnready() bool {
	hasOnReport := r.pass.workflow.onReport.Load() != nil
	return hasOnReport || r.step.readFromReport.Load() || r.step.once || r.step.onTimeout == waitfor.Proceed()
}

// emptyKey stands for a Key that is "", which to a wait would mean the generation.
const emptyKey = "(empty)"

// keepObjectsApplied repairs the objects of a step that Once keeps ready with no check.
func (r *stepRun) keepObjectsApplied(ctx context.Context, goal target) {
	if goal.fetchValue == nil {
		return
	}
	err := guard(ctx, func() error {
		value, err := goal.fetchValue(ctx)
		if err == nil {
			r.yield(value)
		}
		return err
	})
	if _, isOnlyUnready := errors.AsType[unreadyError](err); !isOnlyUnready {
		r.fail(err)
	}
}

func (r *stepRun) isSwitchedOff(ctx context.Context) (bool, error) {
	if err := r.askActive(ctx); err != nil || r.inactive {
		return r.inactive, err
	}
	included, err := r.isIncluded(ctx)
	return err == nil && !included, err
}

func (r *stepRun) isIncluded(ctx context.Context) (bool, error) {
	if r.step.includeWhen == nil {
		return true, nil
	}
	included, err := r.step.includeWhen(ctx, r.pass.shown)
	if err != nil {
		return false, fmt.Errorf("IncludeWhen: %w", err)
	}
	return included, nil
}

// askActive sets inactive.
func (r *stepRun) askActive(ctx context.Context) error {
	if r.step.ifInstalled {
		// That a kind has gone deletes the later steps, so it is never taken on trust at first.
		confirmAbsence := !r.memory.kindWasMissing || r.pass.teardown
		installed, err := r.pass.workflow.isInstalled(ctx, r.step.objects.Kind.GVK, confirmAbsence)
		if err != nil {
			return fmt.Errorf("IfInstalled: %w", err)
		}
		r.inactive, r.memory.kindWasMissing = !installed, !installed
	}
	if r.step.activeWhen == nil || r.inactive {
		return nil
	}
	active, err := r.step.activeWhen(ctx, r.pass.shown)
	if err != nil {
		return fmt.Errorf("ActiveWhen: %w", err)
	}
	r.inactive = !active
	return nil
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
	r.conclude(r.pass.waits.Until(ctx, wait))
}

// conclude reads the run's result from the outcome of its wait.
func (r *stepRun) conclude(out waitfor.Outcome) {
	decided := r.pass.internals.State(r.step.name)
	r.message, r.proceeds = decided.Text, out.Proceed()
	_, returned := out.Result()
	if r.err == nil {
		r.err = returned
	}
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
	r.pass.internals.Block(r.step.name, ReasonBlocked, message)
}

// noteUpToDate sets upToDate. It must have been called for the steps after this one.
func (r *stepRun) noteUpToDate() {
	switch {
	case r.removing:
		r.upToDate = r.proceeds
	case r.step.hasObjects():
		r.upToDate = r.hasValue
	default:
		r.upToDate = r.hasValue || r.proceeds
	}
	for _, child := range r.step.children {
		r.upToDate = r.upToDate && r.pass.runOf(child).upToDate
	}
}

// othersThatWant names the other steps that declared the object when they last ran.
func (r *stepRun) othersThatWant(key client.ObjectKey) []string {
	var names []string
	for _, other := range r.pass.workflow.othersOfKind(r.step) {
		if r.pass.memory.steps[other.index].objects.Wants(key) {
			names = append(names, other.name)
		}
	}
	return names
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
