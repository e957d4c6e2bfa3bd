package dependent

import (
	"context"
	"errors"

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

// declare calls the step's function, and checks its subject for mistakes.
func (a waitAction[O, T]) declare(ctx context.Context, r *stepRun) (T, waitfor.Subject, error) {
	value, subject, err := a(ctx, r.pass.shown.(O))
	if err == nil {
		err = r.step.wait(subject, "").Validate()
	}
	return value, subject, err
}

func (a waitAction[O, T]) prepare(ctx context.Context, r *stepRun) (target, error) {
	value, subject, err := a.declare(ctx, r)
	if err != nil {
		return target{}, err
	}
	r.give(value)
	// A check fills the value in. Later steps must not get an empty one in its place.
	fetchValue := func(ctx context.Context) (any, error) {
		verdict, err := r.pass.workflow.engine.Check(ctx, subject)
		if isUnmetNow := r.state == StepReady && verdict.State != condition.Met; err == nil && isUnmetNow {
			err = errors.New(verdict.Message)
		}
		return value, err
	}
	// Only after a first pass can it be known that the author reads the value from the report.
	verdictOnly := r.memory.hasRun && !r.pass.workflow.isReadWhileUnready(r.step)
	return target{subject: r.pass.engine.StepSubject(subject, verdictOnly), fetchValue: fetchValue}, nil
}

// plan checks the subject only for the sake of its value, since a check can have effects: it may take a rollout's turn.
func (a waitAction[O, T]) plan(ctx context.Context, r *stepRun) error {
	value, subject, err := a.declare(ctx, r)
	if err != nil || r.step.valueType.Size() == 0 {
		r.give(value)
		return err
	}
	r.giveOnDemand(func(ctx context.Context) (any, error) {
		verdict, err := r.pass.workflow.engine.Check(ctx, subject)
		if err == nil && verdict.State != condition.Met && !r.pass.peek(r.step, r.ownKey()).Released {
			err = errUnknownValue
		}
		return value, err
	})
	return nil
}
