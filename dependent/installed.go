package dependent

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/internal/owner"
)

// installedKinds follows the kinds of a workflow's IfInstalled steps. It polls discovery,
// which needs no RBAC, once for all owners and for as long as there is one.
type installedKinds struct {
	mu sync.Mutex
	// known is nil while nothing polls.
	known map[schema.GroupVersionKind]bool
}

// isInstalled answers from the last poll, unless an absence is to be confirmed. A version
// that is not served is an error, since its objects may exist.
func (w *workflow) isInstalled(ctx context.Context, gvk schema.GroupVersionKind, confirmAbsence bool) (bool, error) {
	if w.services.Kube.Cluster() == nil {
		return true, nil
	}
	w.installed.mu.Lock()
	installed, known := w.installed.known[gvk]
	w.installed.mu.Unlock()
	if known && (installed || !confirmAbsence) {
		return installed, nil
	}
	return w.discover(ctx, gvk)
}

// discover asks the API server, and wakes every owner if the answer is news.
func (w *workflow) discover(ctx context.Context, gvk schema.GroupVersionKind) (bool, error) {
	err := w.services.Kube.CheckServed(ctx, gvk)
	if err != nil && !meta.IsNoMatchError(err) {
		return false, err
	}
	installed := err == nil

	w.installed.mu.Lock()
	if w.installed.known == nil {
		w.installed.known = map[schema.GroupVersionKind]bool{}
		time.AfterFunc(installRecheck, w.pollKinds)
	}
	before, known := w.installed.known[gvk]
	w.installed.known[gvk] = installed
	w.installed.mu.Unlock()

	if known && before != installed {
		for _, record := range w.owners() {
			w.services.Queue.Wake(record.Key(), 0)
		}
	}
	return installed, nil
}

func (w *workflow) pollKinds() {
	w.installed.mu.Lock()
	kinds := slices.Collect(maps.Keys(w.installed.known))
	isNeeded := len(w.owners()) > 0
	if !isNeeded {
		w.installed.known = nil
	}
	w.installed.mu.Unlock()
	if !isNeeded {
		return
	}
	for _, gvk := range kinds {
		_, _ = w.discover(context.Background(), gvk) // After an error the last answer stands.
	}
	time.AfterFunc(installRecheck, w.pollKinds)
}

// owners returns the records of the owners that the workflow has reconciled. The registry
// drops all when the controller stops.
func (w *workflow) owners() []*owner.Record {
	return slices.DeleteFunc(w.services.Owners.All(), func(r *owner.Record) bool { return w.memory.Find(r) == nil })
}
