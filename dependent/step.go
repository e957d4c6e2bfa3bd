package dependent

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/mistake"
	"github.com/kubewait/kubewait/dependent/internal/pass"
	"github.com/kubewait/kubewait/waitfor"
)

// Node is a step of any value type. Every *Step is one, and nothing else is.
type Node[O client.Object] interface {
	// The parameter ties the step to its owner type.
	declaration(O) *declaration
}

// Step is one part of a workflow for owners of type O. It yields a T to the
// steps after it. Its name is the type of its condition on the owner.
//
// The builders change the step and return it. [NewWorkflow] takes a copy, which
// later calls do not change, and reports any builder that does not apply.
type Step[O client.Object, T any] struct {
	declared declaration
	// unpack turns the step's value, as package pass has it, into the caller's own T.
	unpack func(any) T
}

// CleanupPolicy says what becomes of a step's resources when the owner is deleted.
type CleanupPolicy int

const (
	// InOrder deletes them once every later step is gone. It puts a finalizer on
	// the owner, and is the default.
	InOrder = CleanupPolicy(pass.InOrder)
	// GarbageCollect leaves them to Kubernetes, in no order, or for an External
	// step to the system that holds them. Objects that cannot have an owner
	// reference, and steps that are excluded, are still deleted in order.
	GarbageCollect = CleanupPolicy(pass.GarbageCollect)
	// Retain never deletes or prunes them, and gives them no owner reference. Only
	// [Step.Replace] still replaces one.
	Retain = CleanupPolicy(pass.Retain)
)

// ErrNoValue is wrapped by the errors of [Step.Value] and [Step.From] when the step has nothing to give
// in this pass: it is switched off, it did not run, or it was released before it had answered. While the
// owner is being deleted, only Delete, [OnDelete], [Step.RetainWhen] and [Workflow.OnReport] are given values.
//
// A value that exists but could not be read is another error. That fails the step which asked for
// it, whatever its function makes of the error.
var ErrNoValue = pass.ErrNoValue

var errNilStep = mistake.Errorf("the step is nil: assign it before the workflow runs")

func newStep[O client.Object, T any](name string, stepType pass.Type) *Step[O, T] {
	return &Step[O, T]{
		declared: declaration{Declaration: pass.Declaration{Name: name, Type: stepType, ValueType: reflect.TypeFor[T]()}},
		unpack: func(v any) T {
			value, _ := v.(T) // A nil interface value yields the zero T.
			return value
		},
	}
}

// forAnyOwner takes the owner's type out of an author's function.
func forAnyOwner[O client.Object, R any](
	f func(context.Context, O) (R, error),
) func(context.Context, client.Object) (R, error) {
	return func(ctx context.Context, owner client.Object) (R, error) { return f(ctx, owner.(O)) }
}

// Value returns what the step yielded in this pass. Call it in a function of a
// later step, with the context that the function was given. It is an error unless
// that step is After this one, directly or through others.
//
// An object is the caller's own copy. A step that was not checked in this pass,
// because it is remembered, throttled or met Once, gives the value with which it was last ready.
// After a restart it is checked again for that, at the pace of its mode. A step released by
// [waitfor.Proceed] gives a value that may not be ready, if it has had no other.
//
// In Delete and [OnDelete], objects are as they are stored, and a [Wait] step is checked. Ensure is not
// called then, so a restart leaves an [External] step with no value: read what it has saved with [SaveStatus].
func (s *Step[O, T]) Value(ctx context.Context) (value T, err error) {
	if s == nil {
		return value, errNilStep
	}
	return s.unpackUnless(pass.Value(ctx, &s.declared.Declaration))
}

// From returns what the step yielded in the pass that r reports, ready or not.
func (s *Step[O, T]) From(r Report) (value T, err error) {
	if s == nil {
		return value, errNilStep
	}
	return s.unpackUnless(r.pass.Value(&s.declared.Declaration))
}

func (s *Step[O, T]) unpackUnless(content any, err error) (value T, _ error) {
	if err != nil {
		return value, err
	}
	return s.unpack(content), nil
}

// After makes the step run only when all of the given steps proceed, and be
// deleted before any of them. Calls add up.
//
// For a step that can be switched off, say what then becomes of this one:
// use [Step.Requires] or [Step.AfterIfIncluded].
func (s *Step[O, T]) After(steps ...Node[O]) *Step[O, T] {
	s.declared.after = append(s.declared.after, declarationsOf(steps)...)
	return s
}

// Requires is like [Step.After], and this step is deleted while one of the given steps is
// excluded or inactive.
func (s *Step[O, T]) Requires(steps ...Node[O]) *Step[O, T] {
	s.declared.requires = append(s.declared.requires, declarationsOf(steps)...)
	return s
}

// AfterIfIncluded is like [Step.After], and this step stays when the given steps are
// excluded or inactive. Their Value is then [ErrNoValue]. An excluded step is deleted
// only once this step, and every step after it, has been applied without it.
func (s *Step[O, T]) AfterIfIncluded(steps ...Node[O]) *Step[O, T] {
	s.declared.afterIfIncluded = append(s.declared.afterIfIncluded, declarationsOf(steps)...)
	return s
}

// RestartOn is like [Step.After], and the step's Pods restart when the content of one of the
// given steps changes. That is an object but for its metadata and status, or else the JSON of the
// step's value. Adding it restarts nothing, unless the takeover of an object changes that. It is for
// an Object or Objects step whose kind has a Pod template at spec.template.
func (s *Step[O, T]) RestartOn(steps ...Node[O]) *Step[O, T] {
	s.declared.restartOn = append(s.declared.restartOn, declarationsOf(steps)...)
	return s.After(steps...).uses("RestartOn")
}

// Formerly says that earlier releases had the step under these names. It keeps
// their resources, their deadline and their finished work.
func (s *Step[O, T]) Formerly(names ...string) *Step[O, T] {
	s.declared.formerly = append(s.declared.formerly, names...)
	return s
}

// IncludeWhen makes the step optional. While f reports false, the step and every
// step that Requires it are deleted, last first. An error from f deletes nothing.
func (s *Step[O, T]) IncludeWhen(f func(context.Context, O) (bool, error)) *Step[O, T] {
	s.declared.IncludeWhen = forAnyOwner(f)
	return s.require(f != nil, "IncludeWhen needs a function")
}

// ActiveWhen is for a step that may not be possible here, such as one whose kind
// is not installed. While f reports false, the step is neither applied nor deleted,
// and every step that Requires it is deleted. f is also asked before the step is
// deleted; if it then fails with [ErrNoValue], the step is active.
func (s *Step[O, T]) ActiveWhen(f func(context.Context, O) (bool, error)) *Step[O, T] {
	s.declared.ActiveWhen = forAnyOwner(f)
	return s.require(f != nil, "ActiveWhen needs a function")
}

// IfInstalled makes the step active, as with [Step.ActiveWhen], only while its kind is
// installed. The owner is woken within seconds when that changes. Object and Objects only.
func (s *Step[O, T]) IfInstalled() *Step[O, T] {
	s.declared.IfInstalled = true
	return s.uses("IfInstalled")
}

// ReadyWhen says when an applied object is ready. The default is [Config.ReadyWhen] or
// [condition.Ready], or existence for a kind with no status subresource. c is given the
// cache's own object, and must not change it. Object and Objects only.
func (s *Step[O, T]) ReadyWhen(c condition.Condition) *Step[O, T] {
	s.declared.Settings.Readiness.OfStep = c
	return s.uses("ReadyWhen").require(c != nil, "ReadyWhen needs a condition")
}

// DeletedWhen lets an object count as gone while it is still terminating. One
// that no longer exists always counts. Object and Objects only.
func (s *Step[O, T]) DeletedWhen(c condition.Condition) *Step[O, T] {
	s.declared.Settings.DeletedWhen = c
	return s.uses("DeletedWhen").require(c != nil, "DeletedWhen needs a condition")
}

// Cleanup sets the step's [CleanupPolicy]. Object, Objects and External only.
func (s *Step[O, T]) Cleanup(p CleanupPolicy) *Step[O, T] {
	s.declared.Cleanup = pass.Cleanup(p)
	return s.uses("Cleanup").require(p >= InOrder && p <= Retain, "Cleanup takes InOrder, GarbageCollect or Retain")
}

// RetainWhen lets each owner choose [Retain]: the step's resources are not deleted while f reports true. f is
// asked before each deletion, so the owner's last spec decides, and its error holds the deletion. The
// objects get no owner reference either way. Object, Objects and External only.
func (s *Step[O, T]) RetainWhen(f func(context.Context, O) (bool, error)) *Step[O, T] {
	s.declared.RetainWhen = forAnyOwner(f)
	return s.uses("RetainWhen").require(f != nil, "RetainWhen needs a function")
}

// AllowDataLoss lets the step's claims, volumes, Namespaces and CRDs be deleted or replaced while
// the owner lives. Without it they stay until the owner is deleted. It also lets them, or an External
// step's resource, go after an [OnDelete] step was given up. Object, Objects and External only.
func (s *Step[O, T]) AllowDataLoss() *Step[O, T] {
	s.declared.Settings.AllowDataLoss = true
	return s.uses("AllowDataLoss")
}

// Mode sets how the step waits, both to be ready and to be gone. The default is
// [waitfor.Await]. In the other modes, objects are read uncached and not watched.
func (s *Step[O, T]) Mode(m waitfor.Mode) *Step[O, T] {
	s.declared.Wait.Mode = m
	return s
}

// Timeout gives the step d to become ready, counted afresh for each desired
// state, and another d to be deleted. No policy lets a deletion be skipped: one
// that is overdue is reported as p says, and goes on being checked. An [OnDelete]
// step is no deletion: [waitfor.Proceed] gives it up.
func (s *Step[O, T]) Timeout(d time.Duration, p waitfor.Policy) *Step[O, T] {
	s.declared.Wait.Timeout, s.declared.Wait.OnTimeout = d, p
	return s
}

// CheckTimeout bounds the context of each call or check, as [waitfor.Wait.CheckTimeout] does. The default is a
// minute for Ensure, Delete, a Probe, and the functions of [Computed], IncludeWhen, ActiveWhen and RetainWhen.
// [Do], [OnDelete], desired functions and applies have none. [waitfor.Forever] lifts it.
func (s *Step[O, T]) CheckTimeout(d time.Duration) *Step[O, T] {
	s.declared.Wait.CheckTimeout = d
	return s
}

// Remember skips the check of a ready step for d, or until the owner's spec or a value that the
// check has read changes. It is for External steps, and for Wait steps whose subject is a Probe.
func (s *Step[O, T]) Remember(d time.Duration) *Step[O, T] {
	s.declared.Wait.Remember = d
	return s.uses("Remember")
}

// Key says what starts the step afresh: its deadline, its release, and what [Step.Once]
// or [Do] has achieved. The default is the owner's generation. With a constant, nothing
// does. Only its hash is stored. Wait, External and Do only.
func (s *Step[O, T]) Key(f func(O) string) *Step[O, T] {
	s.declared.Key = func(owner client.Object) string { return f(owner.(O)) }
	return s.uses("Key").require(f != nil, "Key needs a function")
}

// Once keeps the step ready from when it first is until its [Step.Key] changes, as
// [waitfor.Wait.Once] does. An Object or Objects step stays ready until its desired state
// changes. Its objects are still applied meanwhile, and it is not ready while one of them cannot be.
func (s *Step[O, T]) Once() *Step[O, T] {
	s.declared.Wait.Once = true
	return s.uses("Once")
}

// StableFor makes the step ready only once it has been so for d without a break, as
// [waitfor.Wait.StableFor] does. Wait and External only.
func (s *Step[O, T]) StableFor(d time.Duration) *Step[O, T] {
	s.declared.Wait.StableFor = d
	return s.uses("StableFor")
}

// CreateOnly creates an object when it is missing, and never changes its content
// afterwards, so desired may return a random value. The step's value is the stored
// object. A Job that has completed does not run again while desired returns its
// name. Object and Objects only.
func (s *Step[O, T]) CreateOnly() *Step[O, T] {
	s.declared.Settings.CreateOnly = true
	return s.uses("CreateOnly")
}

// OneAtATime changes an object that is ready only while all the others are, in the order
// given. Missing objects are created together, and one that is not ready is changed at
// once, so that a fix can reach it. Objects leave one at a time, last first. Objects only.
func (s *Step[O, T]) OneAtATime() *Step[O, T] {
	s.declared.Settings.OneAtATime = true
	return s.uses("OneAtATime")
}

// BeforeEachChange holds the change of each ready object under [Step.OneAtATime] until f
// reports Met. Use it for what the objects do not show, such as whether the member that
// restarted last has caught up. f is called once all objects are ready, with the one
// that is next, and again after retry while it holds the change.
//
// f is not called before an object is created or deleted, nor before a change to one that
// is not ready. It may be called more than once for a change: make it safe to repeat.
func (s *Step[O, T]) BeforeEachChange(
	f func(ctx context.Context, owner O, next client.ObjectKey) (condition.Verdict, error), retry time.Duration,
) *Step[O, T] {
	s.declared.BeforeChange = func(
		ctx context.Context, owner client.Object, next client.ObjectKey,
	) (condition.Verdict, error) {
		return f(ctx, owner.(O), next)
	}
	s.declared.BeforeChangeRetry = retry
	return s.uses("BeforeEachChange").require(f != nil, "BeforeEachChange needs a function").
		require(retry > 0, "BeforeEachChange needs a positive time to retry after")
}

// Adopt lets the step take over an existing object that the workflow did not
// create for this owner, such as one retained from an earlier owner. From then on
// it is applied and deleted like any other. An object that a living owner
// controls is refused all the same. Object and Objects only.
func (s *Step[O, T]) Adopt() *Step[O, T] {
	s.declared.Settings.Adopt = true
	return s.uses("Adopt")
}

// Replace lets the step delete an object and create it again when desired changes an immutable
// field, such as a Job's template. Without it the step fails. The fields of built-in kinds are
// known. For a custom kind, name them as dotted paths such as "spec.storage.class".
//
// Nothing is deleted unless dry runs show that the new object is valid and that
// admission allows updates. The old object's Pods may outlast it, unless you add
// [Step.DeleteInForeground]. Object and Objects only.
func (s *Step[O, T]) Replace(fields ...string) *Step[O, T] {
	return s.replaceOn(fields).uses("Replace")
}

// ReplaceOrphaning is like [Step.Replace], but leaves what the old object owns for the new
// one to adopt, so a StatefulSet's Pods go on running. It needs the garbage collector,
// which a bare envtest lacks. Object and Objects only.
func (s *Step[O, T]) ReplaceOrphaning(fields ...string) *Step[O, T] {
	s.declared.Settings.ReplaceOrphaning = true
	return s.replaceOn(fields).uses("ReplaceOrphaning")
}

func (s *Step[O, T]) replaceOn(paths []string) *Step[O, T] {
	s.declared.Settings.Replace = true
	for _, text := range paths {
		path, ok := fields.ParsePath(text)
		s.require(ok, fmt.Sprintf("%q is not the path of an immutable field: give one such as \"spec.storage.class\", "+
			"and name a list as a whole", text))
		s.declared.Settings.Immutable = append(s.declared.Settings.Immutable, path)
	}
	return s
}

// DeleteInForeground makes an object count as gone only when what it owns, such
// as a Deployment's Pods, is gone too. By default these follow in the background.
// It needs the garbage collector, which a bare envtest lacks. Object and Objects only.
func (s *Step[O, T]) DeleteInForeground() *Step[O, T] {
	s.declared.Settings.DeleteInForeground = true
	return s.uses("DeleteInForeground")
}

func (s *Step[O, T]) declaration(O) *declaration {
	if s == nil {
		return nil
	}
	return &s.declared
}

// declarationsOf has nil for a nil step.
func declarationsOf[O client.Object](steps []Node[O]) []*declaration {
	declarations := make([]*declaration, len(steps))
	for i, step := range steps {
		if step != nil {
			var owner O
			declarations[i] = step.declaration(owner)
		}
	}
	return declarations
}

// require keeps a mistake for NewWorkflow.
func (s *Step[O, T]) require(ok bool, mistake string) *Step[O, T] {
	if !ok {
		s.declared.mistakes = append(s.declared.mistakes, mistake)
	}
	return s
}

// uses notes a builder that only some kinds of step take.
func (s *Step[O, T]) uses(builder string) *Step[O, T] {
	s.declared.builders = append(s.declared.builders, builder)
	return s
}
