package dependent

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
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
	// unpack turns what the step's action yielded into the caller's own T.
	unpack func(any) T
}

// CleanupPolicy says what becomes of a step's resources when the owner is deleted.
type CleanupPolicy int

const (
	// InOrder deletes them once every later step is gone. It puts a finalizer on
	// the owner, and is the default.
	InOrder CleanupPolicy = iota
	// GarbageCollect leaves them to Kubernetes, in no order, or for an External
	// step to the system that holds them. Objects that cannot have an owner
	// reference, and steps that are excluded, are still deleted in order.
	GarbageCollect
	// Retain never deletes or prunes them, and gives them no owner reference. Only
	// [Step.Replace] still replaces one.
	Retain
)

type precondition func(context.Context, client.Object) (bool, error)

// A declaration is a step without its type parameters.
type declaration struct {
	name   string
	action action
	after  []*declaration

	includeWhen, activeWhen precondition
	readyWhen, deletedWhen  condition.Condition
	cleanup                 CleanupPolicy
	mode                    waitfor.Mode
	timeout, remember       time.Duration
	onTimeout               waitfor.Policy
	adopt, replace          bool
	foreground              bool

	// builders names those that were called and that only some steps take.
	builders []string
	// mistakes are kept for NewWorkflow, since builders return no error.
	mistakes []string
}

// An action is what sets one kind of step apart from the others.
type action interface {
	// bind returns the action as one workflow runs it, or what is wrong with it.
	bind(*waitfor.Waiter, *declaration) (action, error)
	// prepare returns what to wait for, and the wait's key. It writes nothing.
	prepare(context.Context, *turn) (waitfor.Subject, string, error)
}

// A remover is an action that leaves something to delete.
type remover interface {
	// remove reports Met once the step's resources are gone, or left on purpose.
	remove(context.Context, *turn) (condition.Verdict, error)
}

func newStep[O client.Object, T any](name string, a action) *Step[O, T] {
	return &Step[O, T]{
		declared: declaration{name: name, action: a},
		unpack: func(v any) T {
			value, _ := v.(T) // A nil interface value yields the zero T.
			return value
		},
	}
}

func (s *Step[O, T]) declaration(O) *declaration {
	if s == nil {
		return nil
	}
	return &s.declared
}

func declarationOf[O client.Object](n Node[O]) *declaration {
	if n == nil {
		return nil
	}
	var owner O
	return n.declaration(owner)
}

func (s *Step[O, T]) require(ok bool, mistake string) *Step[O, T] {
	if !ok {
		s.declared.mistakes = append(s.declared.mistakes, mistake)
	}
	return s
}

func (s *Step[O, T]) uses(builder string) *Step[O, T] {
	s.declared.builders = append(s.declared.builders, builder)
	return s
}

// After makes the step run only when all of the given steps proceed, and be
// deleted before any of them. Calls add up.
func (s *Step[O, T]) After(steps ...Node[O]) *Step[O, T] {
	for _, step := range steps {
		s.declared.after = append(s.declared.after, declarationOf(step))
	}
	return s
}

// IncludeWhen makes the step optional. While f reports false, the step and every
// step after it are deleted, last first. An error from f deletes nothing.
func (s *Step[O, T]) IncludeWhen(f func(context.Context, O) (bool, error)) *Step[O, T] {
	s.declared.includeWhen = func(ctx context.Context, owner client.Object) (bool, error) { return f(ctx, owner.(O)) }
	return s.require(f != nil, "IncludeWhen needs a function")
}

// ActiveWhen is for a step that may not be possible here, such as one whose kind
// is not installed. While f reports false, the step is never read, watched,
// applied or deleted, and every step after it is deleted. f is also asked before
// the step is deleted; if it then fails with [ErrNoValue], the step is active.
func (s *Step[O, T]) ActiveWhen(f func(context.Context, O) (bool, error)) *Step[O, T] {
	s.declared.activeWhen = func(ctx context.Context, owner client.Object) (bool, error) { return f(ctx, owner.(O)) }
	return s.require(f != nil, "ActiveWhen needs a function")
}

// ReadyWhen says when an applied object is ready. The default is
// [condition.Ready], or existence for a kind with no status subresource. c is
// given the cache's own object, and must not change it. Object and Objects only.
func (s *Step[O, T]) ReadyWhen(c condition.Condition) *Step[O, T] {
	s.declared.readyWhen = c
	return s.uses("ReadyWhen").require(c != nil, "ReadyWhen needs a condition")
}

// DeletedWhen lets an object count as gone while it is still terminating. One
// that no longer exists always counts. Object and Objects only.
func (s *Step[O, T]) DeletedWhen(c condition.Condition) *Step[O, T] {
	s.declared.deletedWhen = c
	return s.uses("DeletedWhen").require(c != nil, "DeletedWhen needs a condition")
}

// Cleanup sets the step's [CleanupPolicy]. A Wait step has nothing to clean up.
func (s *Step[O, T]) Cleanup(p CleanupPolicy) *Step[O, T] {
	s.declared.cleanup = p
	return s.uses("Cleanup").require(p >= InOrder && p <= Retain, "Cleanup takes InOrder, GarbageCollect or Retain")
}

// Mode sets how the step waits, both to be ready and to be gone. The default is
// [waitfor.Await]. In the other modes, objects are read uncached and not watched.
func (s *Step[O, T]) Mode(m waitfor.Mode) *Step[O, T] {
	s.declared.mode = m
	return s
}

// Timeout gives the step d to become ready, counted afresh for each desired
// state, and another d to be deleted. No policy lets a deletion be skipped: one
// that is overdue is reported as p says, and goes on being checked.
func (s *Step[O, T]) Timeout(d time.Duration, p waitfor.Policy) *Step[O, T] {
	s.declared.timeout, s.declared.onTimeout = d, p
	return s
}

// Remember skips the check of a ready step for d, or until the owner's spec
// changes. It is for External steps, and for Wait steps whose subject is a Probe.
func (s *Step[O, T]) Remember(d time.Duration) *Step[O, T] {
	s.declared.remember = d
	return s.uses("Remember")
}

// Adopt lets the step take over an existing object that the workflow did not
// create for this owner, such as one retained from an earlier owner. From then on
// it is applied and deleted like any other. An object that a living owner
// controls is refused all the same. Object and Objects only.
func (s *Step[O, T]) Adopt() *Step[O, T] {
	s.declared.adopt = true
	return s.uses("Adopt")
}

// Replace lets the step delete an object and create it again when the API server
// refuses to update it but would accept it as new, as with a Job's template.
// Without it the step fails. The old object's Pods may outlast it, unless you add
// [Step.DeleteInForeground]. Object and Objects only.
func (s *Step[O, T]) Replace() *Step[O, T] {
	s.declared.replace = true
	return s.uses("Replace")
}

// DeleteInForeground makes an object count as gone only when what it owns, such
// as a Deployment's Pods, is gone too. By default these follow in the background.
// It needs the garbage collector, which a bare envtest lacks. Object and Objects only.
func (s *Step[O, T]) DeleteInForeground() *Step[O, T] {
	s.declared.foreground = true
	return s.uses("DeleteInForeground")
}
