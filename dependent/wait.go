package dependent

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

// Wait declares a step that manages nothing, and holds the steps after it until
// the subject that f returns is met. Holding deletes nothing. The T that f returns
// is the step's value; it may be the object that the subject reads into. The step
// starts afresh with each generation of the owner, or with its [Step.Key].
func Wait[O client.Object, T any](name string, f func(context.Context, O) (T, waitfor.Subject, error)) *Step[O, T] {
	return newStep[O, T](name, waitAction[O, T](f)).require(f != nil, "Wait needs a function")
}

type waitAction[O client.Object, T any] func(context.Context, O) (T, waitfor.Subject, error)

func (waitAction[O, T]) traits() traits {
	return traits{description: "a Wait step", shape: `{{"%s"}}`, builders: []string{"Key", "Once", "Remember", "StableFor"}}
}

func (a waitAction[O, T]) prepare(ctx context.Context, r *stepRun) (target, error) {
	value, subject, err := a(ctx, r.pass.shown.(O))
	if err != nil {
		return target{}, err
	}
	if err := r.step.wait(subject, "").Validate(); err != nil {
		return target{}, err
	}
	r.yield(value)
	// A check fills the value in. Later steps must not get an empty one in its place.
	fetchValue := func(ctx context.Context) (any, error) {
		verdict, err := r.pass.workflow.services.Check(ctx, subject)
		if isUnmetNow := r.state == StepReady && verdict.State != condition.Met; err != nil || isUnmetNow {
			return nil, notFetched(verdict, err)
		}
		return value, nil
	}
	// Only after a first pass can it be known that the author reads the value from the report.
	verdictOnly := r.memory.hasRun && !r.isReadWhileUnready()
	return target{subject: r.pass.internals.StepSubject(subject, verdictOnly), fetchValue: fetchValue}, nil
}
