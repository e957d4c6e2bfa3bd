package dependent

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

// Resource is something outside Kubernetes that belongs to an owner. Both methods
// are called repeatedly, and for several owners at once. Neither may change the owner.
type Resource[O client.Object, T any] interface {
	// Ensure creates or updates the resource, and reports Met once it is ready.
	Ensure(ctx context.Context, owner O) (T, condition.Verdict, error)
	// Delete asks for the resource to go, and reports Met once it is gone. It may
	// be called for a resource that was never created.
	Delete(ctx context.Context, owner O) (condition.Verdict, error)
}

// External declares a step that manages r. The mode paces the calls of Ensure and
// Delete; under [waitfor.Await], call [waitfor.Waiter.Notify] when r changes. The
// step starts afresh with each generation of the owner.
func External[O client.Object, T any](name string, r Resource[O, T], m waitfor.Mode) *Step[O, T] {
	return newStep[O, T](name, external[O, T]{r}).Mode(m).require(r != nil, "External needs a Resource")
}

type external[O client.Object, T any] struct{ resource Resource[O, T] }

func (e external[O, T]) bind(_ *waitfor.Waiter, d *declaration) (action, error) {
	return e, d.takesOnly("an External step", "Cleanup", "Remember")
}

func (e external[O, T]) prepare(_ context.Context, t *turn) (waitfor.Subject, string, error) {
	return t.probe(t.name, func(ctx context.Context) (condition.Verdict, error) {
		value, verdict, err := e.resource.Ensure(ctx, t.shown.(O))
		if err == nil {
			t.yield(value)
		}
		return verdict, err
	}), "", nil
}

func (e external[O, T]) remove(ctx context.Context, t *turn) (condition.Verdict, error) {
	if t.keeps() || t.collected() {
		return met("left in place"), nil
	}
	return e.resource.Delete(ctx, t.shown.(O))
}
