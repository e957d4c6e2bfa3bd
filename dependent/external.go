package dependent

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/waitfor"
)

// Resource is something outside Kubernetes that belongs to an owner. Both methods
// are called repeatedly, and for several owners at once. Neither may change the owner.
// Either may return [waitfor.RetryAfter] beside its answer.
type Resource[O client.Object, T any] interface {
	// Ensure creates or updates the resource, and reports Met once it is ready.
	Ensure(ctx context.Context, owner O) (T, condition.Verdict, error)
	// Delete asks for the resource to go, and reports Met once it is gone. It may
	// be called for a resource that was never created.
	Delete(ctx context.Context, owner O) (condition.Verdict, error)
}

// External declares a step that manages r. The mode paces the calls of Ensure and
// Delete; under [waitfor.Await], call [waitfor.Waiter.Notify] when r changes. The
// step starts afresh with each generation of the owner, or with its [Step.Key].
func External[O client.Object, T any](name string, r Resource[O, T], m waitfor.Mode) *Step[O, T] {
	return newStep[O, T](name, externalAction[O, T]{r}).Mode(m).require(r != nil, "External needs a Resource")
}

type externalAction[O client.Object, T any] struct{ resource Resource[O, T] }

func (externalAction[O, T]) traits() traits {
	return traits{description: "an External step", shape: `[("%s")]`, builders: []string{"Cleanup", "Key", "Once", "Remember", "StableFor"}}
}

func (a externalAction[O, T]) prepare(_ context.Context, r *stepRun) (target, error) {
	isNews := !r.isKnownReady()
	ensure := func(ctx context.Context) (T, condition.Verdict, error) {
		if err := r.pass.owner.Confirm(ctx); err != nil {
			var none T
			return none, condition.Verdict{}, err
		}
		return a.resource.Ensure(ctx, r.pass.shown.(O))
	}
	check := func(ctx context.Context) (condition.Verdict, error) {
		value, verdict, err := ensure(ctx)
		if isNews && !errors.Is(err, objects.ErrStaleOwner) {
			r.report(ctx, Run, "")
		}
		if failureIn(err) == nil {
			r.give(value)
		}
		return verdict, err
	}
	fetchValue := func(ctx context.Context) (any, error) {
		value, _, err := ensure(ctx)
		return value, failureIn(err)
	}
	return target{subject: r.probe(r.step.name, check), fetchValue: fetchValue}, nil
}

func (externalAction[O, T]) plan(ctx context.Context, r *stepRun) error {
	if !r.isKnownReady() && !r.pass.peek(r.step, r.ownKey()).Once {
		r.report(ctx, Run, "")
	}
	r.giveOnDemand(func(context.Context) (any, error) { return nil, errUnknownValue })
	return nil
}

func (a externalAction[O, T]) delete(ctx context.Context, owner client.Object) (condition.Verdict, error) {
	return a.resource.Delete(ctx, owner.(O))
}

// isKnownReady reports whether the step was ready for this spec before the pass. Ensure is called all
// the same, but is then not taken for a change.
func (r *stepRun) isKnownReady() bool {
	state := r.before
	if state.Reason == "" && r.pass.workflow.config.OnlyHoldingSteps && r.pass.owner.has(r.step.recorded) {
		state = r.pass.summaryBefore // A ready step has no condition of its own then.
	}
	return state.Reason == waitfor.ReasonMet && state.Generation == r.pass.owner.Generation()
}
