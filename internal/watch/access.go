package watch

import (
	"context"

	apiwatch "k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/feed"
)

// accessListener tells the cached source when the operator can no longer watch its kind, as when RBAC is revoked.
// An informer hides that, and goes on showing what it last had. So this listens to feeds that ask for no events,
// and that break for the same causes.
type accessListener struct{ kind *kind }

// Listed implements feed.Listener.
func (accessListener) Listed(feed.Scope, []client.Object, string) {}

// Changed implements feed.Listener.
func (accessListener) Changed(feed.Scope, apiwatch.EventType, client.Object) {}

// Wake implements feed.Listener.
func (g accessListener) Wake(scope feed.Scope, whom feed.Audience) { g.kind.wake(scope, whom, false) }

// Ended implements feed.Listener.
func (g accessListener) Ended(scope feed.Scope) {
	if g.Uses(scope) {
		g.Wake(scope, feed.Everybody)
	}
}

// Uses implements feed.Listener.
func (g accessListener) Uses(scope feed.Scope) bool {
	g.kind.index.mu.Lock()
	defer g.kind.index.mu.Unlock()
	for what := range g.kind.topics {
		if what.overlaps(scope) {
			return g.kind.cached.Load() != nil
		}
	}
	return false
}

// checkClusterWideAccess returns an error if the operator cannot watch the kind in all namespaces. A watch that has
// worked and is broken for now is no error.
func (k *kind) checkClusterWideAccess(ctx context.Context) error {
	_, err := k.accessFeeds.Cover(ctx, feed.Scope{}, true)
	return err
}
