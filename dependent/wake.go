package dependent

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/waitfor"
)

// objectChanged wakes the owner of an object, unless nobody could tell the difference.
func (w *workflow) objectChanged(owner types.UID, kind inventory.Kind, old, current client.Object) {
	record := w.services.Owners.Find(owner)
	if record == nil {
		return
	}
	var delay time.Duration
	if old != nil && current != nil {
		n := w.graph.byName[current.GetLabels()[w.names.StepLabel]]
		if n != nil && n.objects.Kind == kind && !w.isReadWhileUnready(n) && n.objects.HasBuiltInReadiness() && n.objects.IsOnlyProgress(old, current) {
			delay = objects.RecheckLater // The step's message catches up then.
		}
	}
	w.services.Queue.Wake(record.Key(), delay)
}

// watchEnded has the owner read its objects again, which starts a new watch. The delay keeps one that fails at once from spinning.
func (w *workflow) watchEnded(owner types.UID) {
	if record := w.services.Owners.Find(owner); record != nil {
		w.services.Queue.Wake(record.Key(), time.Second)
	}
}

// isReadWhileUnready reports whether the author may use the step's value before it is ready.
func (w *workflow) isReadWhileUnready(n *node) bool {
	return w.onReport.Load() != nil || n.readFromReport.Load() || n.once || n.onTimeout == waitfor.Proceed()
}
