package watch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/kubewait/kubewait/internal/kube"
)

// cleanupInterval is how often unused replies, kinds and clusters are dropped.
const cleanupInterval = 2 * time.Second

// Watches has the sources of the kinds that a waiter's owners read, in the manager's
// cluster and in others.
type Watches struct {
	index         *Index
	managerClient *kube.Client
	// withoutCache has the kinds that the option of that name is given.
	withoutCache map[schema.GroupKind]bool

	mu       sync.RWMutex
	lifetime context.Context
	kinds    map[kindKey]*kind
	// remotes has a Client for each other cluster that is in use.
	remotes map[cluster.Cluster]*remote
}

type remote struct {
	client *kube.Client
	used   atomic.Bool // since the last clean-up
}

// NewWatches returns Watches that never use a cache for the kinds of the given objects.
func NewWatches(managerClient *kube.Client, index *Index, withoutCache []client.Object) (*Watches, error) {
	w := &Watches{
		index: index, managerClient: managerClient, withoutCache: map[schema.GroupKind]bool{},
		kinds: map[kindKey]*kind{}, remotes: map[cluster.Cluster]*remote{},
	}
	for _, obj := range withoutCache {
		gvk, err := managerClient.GVK(obj)
		if err != nil {
			return nil, fmt.Errorf("WithoutCache: %w", err)
		}
		w.withoutCache[gvk.GroupKind()] = true
	}
	return w, nil
}

// Start begins the clean-ups, and must come before the first read. All watches end with lifetime.
func (w *Watches) Start(lifetime context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lifetime = lifetime
	go func() {
		for sleep(lifetime, cleanupInterval) {
			w.dropUnused()
		}
	}()
}

func (w *Watches) clientFor(c cluster.Cluster) *kube.Client {
	if c == w.managerClient.Cluster() {
		return w.managerClient
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.remotes[c] == nil {
		w.remotes[c] = &remote{client: kube.New(c)}
	}
	w.remotes[c].used.Store(true)
	return w.remotes[c].client
}

// kindOf returns the kind that obj is read as.
func (w *Watches) kindOf(ctx context.Context, c *kube.Client, obj client.Object) (*kind, error) {
	key := kindKey{c, kube.RepresentationOf(obj)}
	w.mu.RLock()
	k := w.kinds[key]
	if k != nil && k.isRemote {
		k.used.Store(true)
	}
	w.mu.RUnlock()
	if k != nil {
		return k, nil
	}
	k, err := newKind(ctx, c, obj, w.index)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.kinds[key] == nil {
		k.start(w.lifetime)
		k.isRemote, k.isSecret = c != w.managerClient, k.gvk.GroupKind() == schema.GroupKind{Kind: "Secret"}
		k.isUncached.Store(w.withoutCache[k.gvk.GroupKind()])
		w.kinds[key] = k
	}
	w.kinds[key].used.Store(true)
	return w.kinds[key], nil
}

// dropUnused lets go of what is no longer used. The handlers on the manager's own informers
// stay, since adding one again is costly.
func (w *Watches) dropUnused() {
	w.mu.RLock()
	kinds := slices.Collect(maps.Values(w.kinds))
	w.mu.RUnlock()
	for _, k := range kinds {
		k.dropUnused()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	inUse := map[*kube.Client]bool{}
	for key, k := range w.kinds {
		if k.isRemote && !k.used.Swap(false) && k.isIdle() {
			delete(w.kinds, key)
			k.end()
		} else {
			inUse[key.client] = true
		}
	}
	maps.DeleteFunc(w.remotes, func(_ cluster.Cluster, r *remote) bool { return !r.used.Swap(false) && !inUse[r.client] })
}

// sleep waits for d, and reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
