package dependent

import (
	"cmp"
	"context"
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/objects"
)

// Object declares a step that applies one Kubernetes object and waits until it is
// ready. kind is an empty object of the type; an unstructured one needs its
// apiVersion and kind. D is T or the kind's apply configuration.
//
// desired is called in every pass that reaches the step, and for a deletion only under
// [Config.Former]. It must give the same object for the same inputs, unless the step is
// [Step.CreateOnly]; to keep a value, read it with [Stored]. Its error is retried, unless it is a
// reconcile.TerminalError. An empty namespace means the owner's. Status is never applied, nor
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
		"Adopt", "AllowDataLoss", "Cleanup", "CreateOnly", "DeletedWhen", "DeleteInForeground", "IfInstalled", "Once", "ReadyWhen",
		"Replace", "ReplaceOrphaning", "RestartOn",
	}}
	if !a.single {
		t.description, t.builders = "an Objects step", append(t.builders, "BeforeEachChange", "OneAtATime")
	}
	return t
}

// desire calls desired, and reads what the step has in the namespaces that it names.
func (a objectsAction) desire(ctx context.Context, r *stepRun) (objects.Desired, error) {
	reads := &storedReads{set: &r.objects}
	values, err := a.desired(reads.context(ctx), r.pass.shown)
	if err = cmp.Or(err, r.missedValue(), reads.failure()); err != nil {
		return objects.Desired{}, err
	}
	inputs, err := r.inputs(ctx)
	if err != nil {
		return objects.Desired{}, err
	}
	desired, err := r.objects.Desire(ctx, objects.Wish{Values: values, Inputs: inputs, Read: reads.versions})
	if err != nil {
		return desired, err
	}
	r.hasDeclared = !desired.IsPostponed()
	return desired, nil
}

// ensure brings the objects to their desired state, and makes them the step's value.
func (a objectsAction) ensure(ctx context.Context, r *stepRun, desired objects.Desired, options objects.EnsureOptions) (condition.Verdict, error) {
	const maxCalls = 3
	for calls := 1; ; calls++ {
		// Reading comes first, so that a namespace which the operator may not read is never recorded.
		if err := r.objects.View.Cover(ctx, desired.Namespaces()); err != nil {
			return condition.Verdict{}, err
		}
		if err := r.pass.owner.noteRun(ctx, r.step.recorded, r.pass.besidesOwners(desired.Namespaces()), desired.NeedsFinalizer()); err != nil {
			return condition.Verdict{}, err
		}
		if r.step.ifInstalled && r.objects.HasLostAll() {
			r.memory.sawObjectsGo = true
		}
		result, err := r.objects.Ensure(ctx, desired, options)
		if errors.Is(err, objects.ErrStoredChanged) && calls < maxCalls {
			if desired, err = a.desire(ctx, r); err != nil {
				return condition.Verdict{}, err
			}
			continue
		}
		if r.isApplied = result.Applied; result.Applied {
			r.memory.sawObjectsGo = false
			r.give(storedObjects{r.step.objects.Kind, result.Objects})
		}
		return result.Verdict, err
	}
}

func (a objectsAction) prepare(ctx context.Context, r *stepRun) (target, error) {
	desired, err := a.desire(ctx, r)
	if r.isOwnKindMissing(err) {
		awaitKind := func(context.Context) (condition.Verdict, error) { return r.awaitKind(), nil }
		return target{subject: r.probe(r.step.objects.Kind.GVK.Kind, awaitKind)}, nil
	} else if err != nil {
		return target{}, err
	}
	options := objects.EnsureOptions{JobsHaveSucceeded: r.haveJobsSucceeded(desired)}
	if r.step.beforeChange != nil {
		options.BeforeChange = r.askBeforeChange
	}
	checks := 0
	check := func(ctx context.Context) (condition.Verdict, error) {
		if checks++; checks > 1 || r.isAtDeadline() {
			if err := r.coverAndConfirm(ctx, desired.Namespaces()); err != nil {
				return condition.Verdict{}, err
			}
		}
		verdict, err := a.ensure(ctx, r, desired, options)
		if meta.IsNoMatchError(err) {
			return r.awaitKind(), nil
		}
		return verdict, err
	}
	// A step that Once keeps ready still has its objects repaired.
	whenSkipped := func(ctx context.Context, isMet bool) error {
		if !isMet {
			return nil
		}
		_, err := a.ensure(ctx, r, desired, options)
		return err
	}
	return target{subject: r.probe(desired.Subject(), check), key: desired.Key, staysMet: r.step.endsWithItsJobs(), whenSkipped: whenSkipped}, nil
}

func (a objectsAction) plan(ctx context.Context, r *stepRun) error {
	desired, err := a.desire(ctx, r)
	var verdict condition.Verdict
	if err == nil {
		verdict, err = a.ensure(ctx, r, desired, objects.EnsureOptions{JobsHaveSucceeded: r.haveJobsSucceeded(desired)})
	}
	switch {
	case r.isOwnKindMissing(err): // An earlier step may be about to install it.
		return errUnknownValue
	case err == nil && !r.isApplied:
		return errors.New(desired.Subject() + ": " + verdict.Message)
	}
	return err
}

// isOwnKindMissing tells a step's kind that is not installed from one that its desired function has asked for.
func (r *stepRun) isOwnKindMissing(err error) bool {
	missing, isMissing := errors.AsType[*meta.NoKindMatchError](err)
	return isMissing && r.step.objects.Kind.Is(missing.GroupKind)
}

// coverAndConfirm has the step's view show the namespaces as the API server has them now.
func (r *stepRun) coverAndConfirm(ctx context.Context, namespaces []string) error {
	if err := r.objects.View.Cover(ctx, namespaces); err != nil {
		return err
	}
	return r.objects.View.Confirm(ctx)
}

// askBeforeChange calls the function of BeforeEachChange, but never for an owner from a
// stale cache. No event follows what that function looks at, so it sets a timer.
func (r *stepRun) askBeforeChange(ctx context.Context, next client.ObjectKey) (condition.Verdict, error) {
	if err := r.pass.owner.Confirm(ctx); err != nil {
		return condition.Verdict{}, err
	}
	verdict, err := r.step.beforeChange(ctx, r.pass.shown, next)
	if err == nil && verdict.State != condition.Met {
		r.pass.recheckAfter(r.step.beforeChangeRetry)
	}
	return verdict, err
}

func (r *stepRun) awaitKind() condition.Verdict {
	if r.step.watches() {
		r.pass.owner.wakeAfter(installRecheck)
	}
	return condition.Verdict{State: condition.Pending, Message: "its kind is not installed"}
}

// isAtDeadline reports whether this check of a watched step decides its timeout, which a
// lagging cache must not.
func (r *stepRun) isAtDeadline() bool {
	if r.step.timeout == 0 || !r.objects.View.IsWatched() || !r.before.InProgress() || r.before.Since.IsZero() {
		return false
	}
	return r.pass.workflow.services.Clock.Since(r.before.Since) >= r.step.timeout
}

// storedObjects is the value of an Object or Objects step.
type storedObjects struct {
	kind inventory.Kind
	held []*inventory.Held
}

// objects must not be changed.
func (s storedObjects) objects() []client.Object {
	objects := make([]client.Object, len(s.held))
	for i, h := range s.held {
		objects[i] = h.Object()
	}
	return objects
}

// copiesOf sets each copy's kind, so that what later steps derive from it is the same in every pass.
func copiesOf[T client.Object](value any) []T {
	stored := value.(storedObjects)
	copies := make([]T, len(stored.held))
	for i, obj := range stored.objects() {
		copies[i] = obj.DeepCopyObject().(T)
		copies[i].GetObjectKind().SetGroupVersionKind(stored.kind.GVK)
	}
	return copies
}
