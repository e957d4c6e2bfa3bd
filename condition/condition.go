package condition

import (
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition/internal/view"
)

// Condition judges an object. Implementations must be safe for concurrent use.
type Condition interface {
	// Evaluate judges obj, which is nil when the object does not exist. It must
	// not change obj. The conditions of this package take a nil pointer for nil.
	Evaluate(obj client.Object) Verdict
	// String describes the condition as it was built, wanted values included.
	String() string
}

var errNil = errors.New("the condition is nil: pass one, such as condition.Ready() or condition.Exists()")

// Validate reports a nil condition, or one built from bad input, at any depth
// of the conditions that hold others. The error names the fix. An invalid condition evaluates
// to Failed with the same text. Validating a valid one allocates nothing.
func Validate(c Condition) error {
	if view.IsNil(c) {
		return errNil
	}
	if b, ok := c.(*invalidCondition); ok {
		return b.err
	}
	return nil
}

// invalidCondition is what a constructor returns for bad input. A combinator with an invalid member is itself
// invalid, so that a Met member cannot hide the mistake.
type invalidCondition struct{ err error }

func (b *invalidCondition) Evaluate(client.Object) Verdict {
	return Verdict{Failed, "InvalidCondition", b.err.Error()}
}

func (b *invalidCondition) String() string { return "invalid(" + b.err.Error() + ")" }
