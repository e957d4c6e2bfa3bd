package dependent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/owner"
)

// installRecheck is how often a kind that is not installed is looked for. It has no events.
const installRecheck = 5 * time.Second

// A presence is what discovery says of a kind.
type presence int

const (
	installed presence = iota
	notInstalled
	// notServed is that of a kind whose CRD the operator may not read.
	notServed
)

// installedKinds follows the kinds of a workflow's IfInstalled steps. It polls discovery,
// which needs no RBAC, once for all owners and for as long as there is one.
type installedKinds struct {
	mu sync.Mutex
	// known is nil while nothing polls.
	known map[schema.GroupVersionKind]presence
}

// presenceOf answers from the last poll, unless an absence is to be confirmed. A version
// that is not served is an error, since its objects may exist. A plan starts no poll.
func (w *workflow) presenceOf(ctx context.Context, gvk schema.GroupVersionKind, confirmAbsence, isPlan bool) (presence, error) {
	w.installed.mu.Lock()
	last, known := w.installed.known[gvk]
	w.installed.mu.Unlock()
	switch {
	case known && (last == installed || !confirmAbsence):
		return last, nil
	case isPlan || w.services.Kube.Cluster() == nil:
		return w.discover(ctx, gvk)
	}
	return w.follow(ctx, gvk)
}

func (w *workflow) discover(ctx context.Context, gvk schema.GroupVersionKind) (presence, error) {
	err := w.services.Kube.CheckServed(ctx, gvk)
	missing, isMissing := errors.AsType[*kube.NotInstalledError](err)
	switch {
	case !isMissing:
		return installed, err
	case missing.Unproven:
		return notServed, nil
	}
	return notInstalled, nil
}

// follow asks the API server, and wakes every owner if the answer is news.
func (w *workflow) follow(ctx context.Context, gvk schema.GroupVersionKind) (presence, error) {
	found, err := w.discover(ctx, gvk)
	if err != nil {
		return found, err
	}
	w.installed.mu.Lock()
	if w.installed.known == nil {
		w.installed.known = map[schema.GroupVersionKind]presence{}
		time.AfterFunc(installRecheck, w.pollKinds)
	}
	before, known := w.installed.known[gvk]
	w.installed.known[gvk] = found
	w.installed.mu.Unlock()

	if known && before != found {
		for _, record := range w.owners() {
			w.services.Queue.Wake(record.Key(), 0)
		}
	}
	return found, nil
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
		_, _ = w.follow(context.Background(), gvk) // After an error the last answer stands.
	}
	time.AfterFunc(installRecheck, w.pollKinds)
}

// owners returns the records of the owners that the workflow has reconciled. The registry
// drops all when the controller stops.
func (w *workflow) owners() []*owner.Record {
	return slices.DeleteFunc(w.services.Owners.All(), func(r *owner.Record) bool { return w.memory.Find(r) == nil })
}
