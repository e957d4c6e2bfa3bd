package condition

import (
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition/internal/view"
)

// Exists is Met while the object exists, even if it is terminating, and Pending otherwise.
func Exists() Condition { return exists{} }

// Deleted is Met once the object is gone, and Pending until then.
func Deleted() Condition { return deleted{} }

var present = Verdict{Met, "Exists", "exists"}

type exists struct{}

func (exists) String() string { return "exists" }

func (exists) Evaluate(obj client.Object) Verdict {
	if view.IsNil(obj) {
		return Verdict{Pending, notFound.Reason, notFound.Message}
	}
	return present
}

type deleted struct{}

func (deleted) String() string { return "deleted" }

func (deleted) Evaluate(obj client.Object) Verdict {
	o, ok := view.Read(obj)
	switch {
	case !ok:
		return Verdict{Met, "Deleted", notFound.Message}
	case o.Terminating:
		return terminating(obj)
	}
	return Verdict{Pending, present.Reason, "still exists"}
}

// terminating returns the verdict on an object that is being deleted. It names the finalizers that hold it.
func terminating(obj client.Object) Verdict {
	message := "is being deleted"
	if finalizers := obj.GetFinalizers(); len(finalizers) > 0 {
		message += ", held by finalizers " + strings.Join(finalizers, ", ")
	}
	return Verdict{Pending, "Terminating", message}
}
