package dependent

import (
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"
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

func newStep[O client.Object, T any](name string, a action) *Step[O, T] {
	return &Step[O, T]{
		declared: declaration{name: name, action: a, valueType: reflect.TypeFor[T]()},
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
