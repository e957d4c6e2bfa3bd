package condition

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition/internal/readiness"
	"github.com/kubewait/kubewait/condition/internal/view"
)

// Ready is Met when the object's current spec is realised, so that a dependent
// can go ahead, and Failed when only a change will help. Any other verdict says
// what is missing.
//
// Built-in, Gateway API and some popular kinds have rules of their own; those
// with no status are Met when they exist. Any other kind is judged by convention, and is
// Unknown with the reason "NoStatus" if it reports nothing: use [Exists] for a kind that never does. A
// terminating object is never Met. docs/readiness.md lists the rules, and
// [ReadyByKind] replaces them for the kinds you choose.
func Ready() Condition { return ready{} }

type ready struct{}

func (ready) String() string { return "ready" }

func (ready) Evaluate(obj client.Object) Verdict {
	o, ok := view.Read(obj)
	if !ok {
		return notFound
	}
	if o.Terminating {
		return terminating(obj)
	}
	return verdictOf(readiness.Of(&o))
}
