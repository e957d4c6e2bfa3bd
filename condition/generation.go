package condition

import (
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition/internal/view"
)

// IgnoreGeneration judges with c as if the status and its conditions were written
// for the current generation. Use it for a kind whose controller does not advance
// observedGeneration. Right after a change of spec, the verdict is then that of
// the old spec.
//
// It reaches every condition of this package and of expr inside c. The function
// of a [Func] gets the object unchanged. A Condition type of your own is not affected.
func IgnoreGeneration(c Condition) Condition {
	if err := Validate(c); err != nil {
		return &invalidCondition{fmt.Errorf("condition.IgnoreGeneration: %w", err)}
	}
	return &anyGeneration{c}
}

type anyGeneration struct{ inner Condition }

func (a *anyGeneration) String() string { return "ignoreGeneration(" + a.inner.String() + ")" }

func (a *anyGeneration) Evaluate(obj client.Object) Verdict {
	if !view.IsNil(obj) {
		obj = view.AnyGeneration{Object: view.Unmarked(obj)}
	}
	return evaluateMember(a.inner, obj)
}
