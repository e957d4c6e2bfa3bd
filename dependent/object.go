package dependent

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

// Object declares a step that applies one Kubernetes object and waits until it is
// ready. kind is an empty object of the type; an unstructured one needs its
// apiVersion and kind. D is T or the kind's apply configuration.
//
// desired is called in every pass that reaches the step, and never for a deletion.
// It must give the same object for the same inputs. An empty namespace means the
// owner's. Status is never applied, nor are the zero values of a typed object's
// optional fields. When the name changes, the former object is pruned.
func Object[O, T client.Object, D any](name string, kind T, desired func(context.Context, O) (D, error)) *Step[O, T] {
	step := newStep[O, T](name, &objectSet{prototype: kind, desiredType: reflect.TypeFor[D](),
		desired: func(ctx context.Context, owner client.Object) ([]any, error) {
			value, err := desired(ctx, owner.(O))
			return []any{value}, err
		}})
	step.unpack = func(v any) T { return copiesOf[T](v)[0] }
	return step.require(desired != nil, "Object needs a desired function")
}

// Objects is like [Object] for any number of objects of one kind. The step is ready
// when all are, and its value has them in the order given. Objects that desired no
// longer returns are pruned.
func Objects[O, T client.Object, D any](name string, kind T, desired func(context.Context, O) ([]D, error)) *Step[O, []T] {
	step := newStep[O, []T](name, &objectSet{prototype: kind, desiredType: reflect.TypeFor[D](),
		desired: func(ctx context.Context, owner client.Object) ([]any, error) {
			typed, err := desired(ctx, owner.(O))
			values := make([]any, len(typed))
			for i := range typed {
				values[i] = typed[i]
			}
			return values, err
		}})
	step.unpack = copiesOf[T]
	return step.require(desired != nil, "Objects needs a desired function")
}

// An objectSet is the action of Object and Objects.
type objectSet struct {
	prototype   client.Object
	desiredType reflect.Type
	// desired returns objects or apply configurations, which share no interface.
	desired func(context.Context, client.Object) ([]any, error)
	kind    *kind
}

func (s *objectSet) bind(waiter *waitfor.Waiter, d *declaration) (action, error) {
	err := d.takesOnly("an Object or Objects step", "ReadyWhen", "DeletedWhen", "Cleanup", "Adopt", "Replace", "DeleteInForeground")
	if err != nil {
		return nil, err
	}
	bound := *s
	if bound.kind, err = kindOf(waiter, s.prototype); err != nil {
		return nil, err
	}
	return &bound, bound.kind.accepts(s.desiredType)
}

func (s *objectSet) prepare(ctx context.Context, t *turn) (waitfor.Subject, string, error) {
	values, err := s.desired(ctx, t.shown)
	if err != nil {
		return waitfor.Subject{}, "", err
	}
	p, err := s.planFor(t, values)
	if meta.IsNoMatchError(err) {
		return t.probe(s.kind.gvk.Kind, func(context.Context) (condition.Verdict, error) { return t.awaitKind(), nil }), "", nil
	} else if err != nil {
		return waitfor.Subject{}, "", err
	}
	return t.probe(p.subject, func(ctx context.Context) (condition.Verdict, error) {
		verdict, err := s.ensureAll(ctx, t, p, values)
		switch {
		case err == nil:
		case errors.Is(err, errStaleOwner):
			t.pass.Fail(err)
			return pending("the owner has changed"), nil
		case meta.IsNoMatchError(err):
			return t.awaitKind(), nil
		}
		return verdict, err
	}), p.key, nil
}

// awaitKind arms a timer, since a kind that is not installed has no events.
func (t *turn) awaitKind() condition.Verdict {
	if t.watches() {
		t.wake(soon)
	}
	return pending("its kind is not installed")
}

// ensureAll goes on past an object that fails, and yields only if all are applied.
func (s *objectSet) ensureAll(ctx context.Context, t *turn, p *plan, values []any) (condition.Verdict, error) {
	t.heldJobs, t.hasValue = nil, false
	applied := make([]client.Object, 0, len(values))
	sum := tally{kind: s.kind, bare: len(values) == 1}
	for i, want := range p.entries {
		m := member{turn: t, kind: s.kind, entry: want, desired: values[i]}
		obj, verdict, err := m.ensure(ctx)
		if err != nil && (errors.Is(err, errStaleOwner) || ctx.Err() != nil) {
			return verdict, err
		}
		if sum.add(want.key, verdict, err); err == nil && obj != nil {
			applied = append(applied, obj)
		}
	}
	if len(applied) == len(values) {
		t.yield(appliedObjects{s.kind, applied})
	}
	verdict := sum.verdict()
	if !sum.bare {
		verdict.Message = prefixed(fmt.Sprintf("%d of %d ready", sum.met, len(values)), verdict.Message)
	}
	return verdict, sum.err()
}

// appliedObjects is the value of an objectSet. The cache may share the objects.
type appliedObjects struct {
	kind    *kind
	objects []client.Object
}

// copiesOf sets each copy's kind, which a typed object has after an apply but not
// from the cache: what later steps derive from it would change between passes.
func copiesOf[T client.Object](value any) []T {
	applied := value.(appliedObjects)
	copies := make([]T, len(applied.objects))
	for i, obj := range applied.objects {
		copies[i] = obj.DeepCopyObject().(T)
		copies[i].GetObjectKind().SetGroupVersionKind(applied.kind.gvk)
	}
	return copies
}
