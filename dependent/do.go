package dependent

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

// Do declares a step that calls f until it reports Met, and then not again until the
// step's [Step.Key] changes. The default key is the owner's generation. The mode paces
// the calls, as for [External].
//
// If the operator stops before Met is saved, f is called again: make it safe to repeat.
func Do[O client.Object](name string, f func(context.Context, O) (condition.Verdict, error), m waitfor.Mode) *Step[O, struct{}] {
	step := newStep[O, struct{}](name, doAction(forAnyOwner(f))).Mode(m)
	step.declared.once = true
	return step.require(f != nil, "Do needs a function")
}

// An ownerFunc is the function of a Do or OnDelete step.
type ownerFunc func(context.Context, client.Object) (condition.Verdict, error)

func forAnyOwner[O client.Object](f func(context.Context, O) (condition.Verdict, error)) ownerFunc {
	return func(ctx context.Context, owner client.Object) (condition.Verdict, error) { return f(ctx, owner.(O)) }
}

// subject calls f, but never for an owner from a stale cache.
func (f ownerFunc) subject(r *stepRun) waitfor.Subject {
	return r.probe(r.step.name, func(ctx context.Context) (condition.Verdict, error) {
		if err := r.pass.owner.Confirm(ctx); err != nil {
			return condition.Verdict{}, err
		}
		r.report(ctx, Run, "")
		return f(ctx, r.pass.shown)
	})
}

type doAction ownerFunc

func (doAction) traits() traits {
	return traits{description: "a Do step", shape: `(["%s"])`, builders: []string{"Key", "Once"}}
}

func (a doAction) prepare(_ context.Context, r *stepRun) (target, error) {
	r.give(struct{}{})
	return target{subject: ownerFunc(a).subject(r)}, nil
}

func (doAction) plan(ctx context.Context, r *stepRun) error {
	if r.give(struct{}{}); !r.pass.peek(r.step, r.ownKey()).Once {
		r.report(ctx, Run, "")
	}
	return nil
}
