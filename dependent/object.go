package dependent

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/waitfor"
)

// Object declares a step that applies one Kubernetes object and waits until it is
// ready. kind is an empty object of the type; an unstructured one needs its
// apiVersion and kind. D is T or the kind's apply configuration.
//
// desired is called in every pass that reaches the step, and for a deletion only under
// [Config.Former]. It must give the same object for the same inputs, unless the step is
// [Step.CreateOnly]. An empty namespace means the owner's. Status is never applied, nor
// are the zero values of a typed object's optional fields. When the name changes, the
// former object is pruned.
func Object[O, T client.Object, D any](name string, kind T, desired func(context.Context, O) (D, error)) *Step[O, T] {
	step := newStep[O, T](name, objectsAction{prototype: kind, desiredType: reflect.TypeFor[D](), single: true,
		desired: func(ctx context.Context, owner client.Object) ([]any, error) {
			value, err := desired(ctx, owner.(O))
			return []any{value}, err
		}})
	step.unpack = func(v any) T { return copiesOf[T](v)[0] }
	return step.require(desired != nil, "Object needs a desired function")
}

// Objects is like [Object] for any number of objects of one kind. They are applied
// concurrently. The step is ready when all are, and its value has them in the order
// given. Objects that desired no longer returns are pruned.
func Objects[O, T client.Object, D any](name string, kind T, desired func(context.Context, O) ([]D, error)) *Step[O, []T] {
	step := newStep[O, []T](name, objectsAction{prototype: kind, desiredType: reflect.TypeFor[D](),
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

// objectsAction joins an Object or Objects step to package objects.
type objectsAction struct {
	prototype   client.Object
	desiredType reflect.Type
	single      bool
	// desired returns objects or apply configurations, which share no interface.
	desired func(context.Context, client.Object) ([]any, error)
}

func (a objectsAction) traits() traits {
	t := traits{description: "an Object step", shape: `["%s"]`, builders: []string{
		"Adopt", "Cleanup", "CreateOnly", "DeletedWhen", "DeleteInForeground", "IfInstalled", "Once", "ReadyWhen", "Replace", "ReplaceOrphaning",
	}}
	if !a.single {
		t.description, t.builders = "an Objects step", append(t.builders, "BeforeEachChange", "OneAtATime")
	}
	return t
}

func (a objectsAction) prepare(ctx context.Context, r *stepRun) (target, error) {
	values, err := a.desired(ctx, r.pass.shown)
	if err != nil {
		return target{}, err
	}
	desired, err := r.objects.Plan(ctx, values)
	if meta.IsNoMatchError(err) {
		awaitKind := func(context.Context) (condition.Verdict, error) { return r.awaitKind(), nil }
		return target{subject: r.probe(r.step.objects.Kind.GVK.Kind, awaitKind)}, nil
	} else if err != nil {
		return target{}, err
	}
	if r.step.beforeChange != nil {
		r.objects.BeforeChange = r.askBeforeChange
	}
	check := func(ctx context.Context) (condition.Verdict, error) {
		r.objects.ConfirmReads = r.isAtDeadline()
		result, err := r.objects.Ensure(ctx, desired)
		if r.hasValue = false; result.Applied {
			r.yield(storedObjects{r.step.objects.Kind, result.Objects})
		}
		if meta.IsNoMatchError(err) {
			return r.awaitKind(), nil
		}
		return result.Verdict, err
	}
	fetchValue := func(ctx context.Context) (any, error) {
		result, err := r.objects.Ensure(ctx, desired)
		if !result.Applied {
			return nil, notFetched(result.Verdict, err)
		}
		return storedObjects{r.step.objects.Kind, result.Objects}, nil
	}
	return target{subject: r.probe(desired.Subject, check), key: desired.Key, fetchValue: fetchValue}, nil
}

// askBeforeChange calls the function of BeforeEachChange, but never for an owner from a
// stale cache. No event follows what that function looks at, so it sets a timer.
func (r *stepRun) askBeforeChange(ctx context.Context, next client.ObjectKey) (condition.Verdict, error) {
	if err := r.pass.owner.Confirm(ctx); err != nil {
		return condition.Verdict{}, err
	}
	verdict, err := r.step.beforeChange(ctx, r.pass.shown, next)
	if err == nil && verdict.State != condition.Met {
		r.pass.owner.WakeAt(r.pass.workflow.services.Clock.Now().Add(r.step.beforeChangeRetry))
	}
	return verdict, err
}

func (a objectsAction) remove(ctx context.Context, r *stepRun) (condition.Verdict, error) {
	if err := a.trackFormerObjects(ctx, r); err != nil {
		return condition.Verdict{}, err
	}
	if other := r.possibleHeirOfFormerObjects(); other != nil {
		return condition.Verdict{State: condition.Pending, Message: fmt.Sprintf("step %s has yet to run, and may declare the same object", other.name)}, nil
	}
	r.objects.ConfirmReads = r.isAtDeadline()
	how := objects.Removal{OwnerIsDeleted: r.pass.teardown, Keep: r.keepsResources(), LeaveToCollector: r.leavesToCollector()}
	verdict, kept, err := r.objects.Remove(ctx, how)
	r.leftInPlace = firstFew(kept)
	return verdict, err
}

// prune deletes the objects that have left the step, unless it retains them.
func (r *stepRun) prune(ctx context.Context) {
	if r.step.cleanup != Retain {
		r.fail(guard(ctx, func() error { return r.objects.Prune(ctx) }))
		return
	}
	r.leftInPlace = firstFew(r.objects.NewlyUnwanted(ctx))
	r.announceLeftInPlace(ctx)
}

func firstFew(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// trackFormerObjects finds what the operator's earlier code made for a step that may never
// have run. Only desired knows the names, and it may well fail without earlier steps' values.
func (a objectsAction) trackFormerObjects(ctx context.Context, r *stepRun) error {
	if r.pass.workflow.former == nil || r.memory.formerTracked {
		return nil
	}
	var err error
	// The former code may have had a wait of the step's name.
	hasTakenThemOver := r.before.Reason == waitfor.ReasonMet && !r.pass.hasFormerFinalizer()
	if !hasTakenThemOver {
		values, known := tryQuietly(func() ([]any, error) { return a.desired(ctx, r.pass.shown) })
		switch {
		case known:
			r.memory.hasFormerObjects, err = r.objects.TrackFormerByName(ctx, values)
		case r.pass.teardown && len(r.pass.workflow.othersOfKind(r.step)) == 0:
			err = r.objects.TrackFormerByKind(ctx)
		}
	}
	r.memory.formerTracked = err == nil
	return err
}

// possibleHeirOfFormerObjects returns an included step of the same kind that has not said
// yet what it declares. No label says which step a former object belongs to.
func (r *stepRun) possibleHeirOfFormerObjects() *node {
	if !r.memory.hasFormerObjects {
		return nil
	}
	for _, other := range r.pass.workflow.othersOfKind(r.step) {
		if run := r.pass.runOf(other); !run.removing && !run.memory.objects.HasPlan() {
			return other
		}
	}
	return nil
}

// readStored gives the step's value from what is in the cluster, whatever is desired.
func (a objectsAction) readStored(ctx context.Context, r *stepRun) (any, error) {
	stored, err := r.objects.Stored(ctx)
	if err != nil || a.single && len(stored) == 0 {
		return nil, notFetched(condition.Verdict{Message: "its object does not exist"}, err)
	}
	return storedObjects{r.step.objects.Kind, stored}, nil
}

// installRecheck is how often a kind that is not installed is looked for. It has no events.
const installRecheck = 5 * time.Second

func (r *stepRun) awaitKind() condition.Verdict {
	if r.step.watches() {
		r.pass.owner.WakeAfter(installRecheck)
	}
	return condition.Verdict{State: condition.Pending, Message: "its kind is not installed"}
}

// isAtDeadline reports whether this check of a watched step decides its timeout, which a
// lagging cache must not.
func (r *stepRun) isAtDeadline() bool {
	if r.step.timeout == 0 || !r.step.watches() || !r.before.InProgress() || r.before.Since.IsZero() {
		return false
	}
	return r.pass.workflow.services.Clock.Since(r.before.Since) >= r.step.timeout
}

// storedObjects is the value of an Object or Objects step. The cache may share the objects.
type storedObjects struct {
	kind    *objects.Kind
	objects []client.Object
}

// copiesOf sets each copy's kind, which a typed object has after an apply but not
// from the cache: what later steps derive from it would change between passes.
func copiesOf[T client.Object](value any) []T {
	stored := value.(storedObjects)
	copies := make([]T, len(stored.objects))
	for i, obj := range stored.objects {
		copies[i] = obj.DeepCopyObject().(T)
		copies[i].GetObjectKind().SetGroupVersionKind(stored.kind.GVK)
	}
	return copies
}
