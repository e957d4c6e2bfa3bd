// Package inventory is a workflow's own cache. It has the objects that have the workflow's owner
// label and no others, whole, and finds them by their owner. It shows the workflow's own writes at once.
//
// A pass reads it through a [View].
package inventory

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/internal/feed"
	"github.com/kubewait/kubewait/internal/kube"
)

// AllNamespaces stands for the whole cluster, and for the scope of a kind that has no namespaces.
const AllNamespaces = ""

// Owners is how an Inventory reaches the workflow's owners. Its methods must not block.
type Owners interface {
	// ObjectChanged is told of each change of an owner's object. old is nil for an object that
	// is new or was just written, and current for one that has gone.
	ObjectChanged(owner types.UID, kind kinds.Kind, old, current client.Object)
	// WakeOwners has them read their objects again.
	WakeOwners(feed.Audience)
	// MayWriteIn reports whether an owner may soon have an object in the namespace.
	MayWriteIn(namespace string) bool
}

// Inventory is the cache of one workflow. Set its fields before the first use. It is safe for concurrent use.
type Inventory struct {
	Kube   *kube.Client
	Labels Labels
	// Lifetime returns the context of the running controller. While that is nil, nothing is cached.
	Lifetime func() context.Context
	Owners   Owners

	mu    sync.Mutex
	kinds map[kinds.Kind]*kindCache
}

func (v *Inventory) isRunning() bool { return v.Kube.Cluster() != nil && v.Lifetime() != nil }

// find returns nil unless the kind has been opened.
func (v *Inventory) find(kind kinds.Kind) *kindCache {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.kinds[kind]
}

// open returns the kind's cache, and starts no feed.
func (v *Inventory) open(kind kinds.Kind) (*kindCache, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if c := v.kinds[kind]; c != nil {
		return c, nil
	}
	blank, err := v.Kube.BlankList(kind.Blank(), kind.GVK)
	if err != nil {
		return nil, err
	}
	c := &kindCache{store: newStore(kind, v.Labels), owners: v.Owners}
	c.feeds = feed.NewGroup(v.Lifetime(), v.Kube, kind.GVK, blank, v.Labels.Owner, c)
	if v.kinds == nil {
		v.kinds = map[kinds.Kind]*kindCache{}
	}
	v.kinds[kind] = c
	return c, nil
}
