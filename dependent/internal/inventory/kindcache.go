package inventory

import (
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/feed"
)

// A kindCache listens to the feeds of one kind. It keeps their objects, and tells the owners of changes.
type kindCache struct {
	feeds  *feed.Group
	store  *store
	owners Owners
}

// Listed implements feed.Listener.
func (c *kindCache) Listed(scope feed.Scope, objects []client.Object, version string) {
	for _, change := range c.store.takeList(scope.Namespace, objects, version) {
		c.tellOwners(change)
	}
}

// Changed implements feed.Listener.
func (c *kindCache) Changed(scope feed.Scope, what watch.EventType, obj client.Object) {
	if what == watch.Bookmark {
		c.store.advance(scope.Namespace, obj.GetResourceVersion())
		return
	}
	obj.GetObjectKind().SetGroupVersionKind(c.store.kind.GVK)
	if change, isNews := c.store.takeEvent(scope.Namespace, obj, what == watch.Deleted); isNews {
		c.tellOwners(change)
	}
}

func (c *kindCache) tellOwners(change change) {
	for _, owner := range c.store.labels.ownersOf(change.current, change.old) {
		c.owners.ObjectChanged(owner, c.store.kind, change.old, change.current)
	}
}

// Wake implements feed.Listener.
func (c *kindCache) Wake(_ feed.Scope, whom feed.Audience) { c.owners.WakeOwners(whom) }

// Ended implements feed.Listener.
func (c *kindCache) Ended(scope feed.Scope) {
	isUsed := c.Uses(scope) // Its kind is no longer served.
	c.store.forget(scope.Namespace)
	if isUsed {
		c.owners.WakeOwners(feed.Everybody)
	}
}

// Uses implements feed.Listener.
func (c *kindCache) Uses(scope feed.Scope) bool {
	return c.store.hasObjectIn(scope.Namespace) || c.owners.MayWriteIn(scope.Namespace)
}
