package dependent

import (
	"context"
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/pass"
	"github.com/kubewait/kubewait/waitfor"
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
	step := newStep[O, T](name, pass.Object)
	step.declared.prototype, step.declared.desiredType = kind, reflect.TypeFor[D]()
	step.declared.Desired = func(ctx context.Context, owner client.Object) ([]any, error) {
		value, err := desired(ctx, owner.(O))
		return []any{value}, err
	}
	step.unpack = func(value any) T { return value.([]client.Object)[0].(T) }
	return step.require(desired != nil, "Object needs a desired function")
}

// Objects is like [Object] for any number of objects of one kind. They are applied
// concurrently. The step is ready when all are, and its value has them in the order
// given. Objects that desired no longer returns are pruned.
func Objects[O, T client.Object, D any](
	name string, kind T, desired func(context.Context, O) ([]D, error),
) *Step[O, []T] {
	step := newStep[O, []T](name, pass.Objects)
	step.declared.prototype, step.declared.desiredType = kind, reflect.TypeFor[D]()
	step.declared.Desired = func(ctx context.Context, owner client.Object) ([]any, error) {
		values, err := desired(ctx, owner.(O))
		return convertEach[any](values), err
	}
	step.unpack = func(value any) []T { return convertEach[T](value.([]client.Object)) }
	return step.require(desired != nil, "Objects needs a desired function")
}

// convertEach asserts the type of each item. A nil interface value becomes the zero value.
func convertEach[To, From any](items []From) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i], _ = any(item).(To)
	}
	return converted
}

// Stored is for a desired function that keeps part of what is stored, such as a generated password. It fills
// into, which must be of the step's kind and have a name, with that object of the step. An empty namespace
// means the owner's. The copy lacks the workflow's own labels, annotations and owner references.
//
// It reports false if the API server confirms that there is none, or if it is another's. The object is then
// written only if it is still as it was read, but for its status. Otherwise desired is called again, so two
// leaders end with one value. Once the object exists, it costs no request.
func Stored(ctx context.Context, into client.Object) (found bool, err error) {
	return pass.Stored(ctx, into)
}

// SaveStatus writes status fields of your own at once, such as the ID that a cloud has just chosen. Call it
// in Ensure, Delete, or the function of a [Do] or [OnDelete] step, with the context that it was given. It works
// even after that context has ended.
//
// change is given a copy of the stored owner, and only what it does to the status is saved. It is called
// again after a conflict, so it must be safe to repeat, and must not read a [Step.Value].
// Every later call of the workflow's functions sees the fields, whatever the cache shows. The owner
// of the present call does not change.
//
// If the write fails, so does the present call, whatever it returns. The write is then made before Ensure,
// Delete, Do or OnDelete is next called for that owner, unless the operator stops first.
func SaveStatus[O client.Object](ctx context.Context, change func(O)) error {
	return pass.SaveStatus(ctx, change)
}

// Resource is something outside Kubernetes that belongs to an owner. Both methods
// are called repeatedly, and for several owners at once. Neither may change the owner, but
// for [SaveStatus]. Either may return [waitfor.RetryAfter] beside its answer.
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
//
// Once it is ready, Ensure is still called in every pass. In a paced mode the owner comes
// back for that every ten minutes. [Step.Remember] and [Step.Once] spare those calls.
func External[O client.Object, T any](name string, r Resource[O, T], m waitfor.Mode) *Step[O, T] {
	step := newStep[O, T](name, pass.External)
	step.declared.Ensure = func(ctx context.Context, owner client.Object) (any, condition.Verdict, error) {
		return r.Ensure(ctx, owner.(O))
	}
	step.declared.Delete = func(ctx context.Context, owner client.Object) (condition.Verdict, error) {
		return r.Delete(ctx, owner.(O))
	}
	return step.Mode(m).require(r != nil, "External needs a Resource")
}

// Wait declares a step that manages nothing, and holds the steps after it until
// the subject that f returns is met. Holding deletes nothing. The T that f returns
// is the step's value; it may be the object that the subject reads into. The step
// starts afresh with each generation of the owner, or with its [Step.Key].
func Wait[O client.Object, T any](name string, f func(context.Context, O) (T, waitfor.Subject, error)) *Step[O, T] {
	step := newStep[O, T](name, pass.Wait)
	step.declared.Subject = func(ctx context.Context, owner client.Object) (any, waitfor.Subject, error) {
		return f(ctx, owner.(O))
	}
	return step.require(f != nil, "Wait needs a function")
}

// Computed declares a step that waits for nothing, and yields what f returns. Use it for a value that several
// steps share, or to have [Step.RestartOn] follow only a part of a configuration. f is called in every pass
// that reaches the step, by [Workflow.Plan], and in teardown if its value is asked for. It must change nothing.
func Computed[O client.Object, T any](name string, f func(context.Context, O) (T, error)) *Step[O, T] {
	computed := waitfor.Probe(name, func(context.Context) (condition.Verdict, error) {
		return condition.Verdict{State: condition.Met, Message: "computed"}, nil
	})
	step := newStep[O, T](name, pass.Computed)
	step.declared.Subject = func(ctx context.Context, owner client.Object) (any, waitfor.Subject, error) {
		value, err := f(ctx, owner.(O))
		return value, computed, err
	}
	return step.require(f != nil, "Computed needs a function")
}

// Do declares a step that calls f until it reports Met, and then not again until the
// step's [Step.Key] changes, or it is switched off and on. The default key is the owner's
// generation. The mode paces the calls, as for [External].
//
// If the operator stops before Met is saved, f is called again: make it safe to repeat.
func Do[O client.Object](
	name string, f func(context.Context, O) (condition.Verdict, error), m waitfor.Mode,
) *Step[O, struct{}] {
	step := newStep[O, struct{}](name, pass.Do)
	step.declared.Call, step.declared.Wait.Once = forAnyOwner(f), true
	return step.Mode(m).require(f != nil, "Do needs a function")
}

// OnDelete declares a step that runs only while the owner is being deleted. It calls f
// until that reports Met, and the steps that it is [Step.After] are deleted only then, even
// if the owner is deleted in the foreground. f can read their [Step.Value].
//
// Give it a [Step.Timeout] with [waitfor.Proceed], so that the owner can go even if f
// never succeeds, as when its namespace is being deleted. The claims, volumes, Namespaces
// and CRDs of the steps before it are then left in place. So are the resources of the
// [External] steps that it is directly After, and of those before them. It is skipped if it is
// switched off, or if the owner is deleted with the Orphan policy.
//
// The objects before it have no owner reference, so the operator needs the right to delete them.
//
// If the operator stops before Met is saved, f is called again: make it safe to repeat.
func OnDelete[O client.Object](
	name string, f func(context.Context, O) (condition.Verdict, error), m waitfor.Mode,
) *Step[O, struct{}] {
	step := newStep[O, struct{}](name, pass.OnDelete)
	step.declared.Call = forAnyOwner(f)
	return step.Mode(m).require(f != nil, "OnDelete needs a function")
}
