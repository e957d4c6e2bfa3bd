package dependent

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/waitfor"
)

// Wait declares a step that manages nothing, and holds the steps after it until
// the subject that f returns is met. Holding deletes nothing. The T that f returns
// is the step's value; it may be the object that the subject reads into. The step
// starts afresh with each generation of the owner.
func Wait[O client.Object, T any](name string, f func(context.Context, O) (T, waitfor.Subject, error)) *Step[O, T] {
	return newStep[O, T](name, hold[O, T](f)).require(f != nil, "Wait needs a function")
}

type hold[O client.Object, T any] func(context.Context, O) (T, waitfor.Subject, error)

func (h hold[O, T]) bind(_ *waitfor.Waiter, d *declaration) (action, error) {
	return h, d.takesOnly("a Wait step", "Remember")
}

func (h hold[O, T]) prepare(ctx context.Context, t *turn) (waitfor.Subject, string, error) {
	value, subject, err := h(ctx, t.shown.(O))
	if err != nil {
		return subject, "", err
	}
	if err := t.wait(subject, "").Validate(); err != nil {
		return subject, "", err
	}
	t.yield(value)
	return subject, "", nil
}
