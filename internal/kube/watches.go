package kube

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

	"github.com/kubewait/kubewait/internal/watch"
)

// sweepEvery is how often watches that nobody uses are looked for.
const sweepEvery = 2 * time.Second

// Watches connects a waiter's index to the events of the kinds that its owners read,
// in the manager's cluster and in others.
type Watches struct {
	index *watch.Index
	home  *Client
	wake  func(owner client.ObjectKey, after time.Duration)
	// uncached has the kinds that WithoutCache names.
	uncached map[schema.GroupKind]bool

	mu       sync.RWMutex
	lifetime context.Context
	sources  map[sourceKey]*source
	// remotes has a Client for each other cluster that is in use.
	remotes map[cluster.Cluster]*remote
}

type remote struct {
	client *Client
	used   atomic.Bool // since the last sweep
}

// NewWatches returns Watches that never use a cache for the kinds of the given objects.
// wake enqueues an owner after a delay, and must not block.
func NewWatches(home *Client, index *watch.Index, wake func(client.ObjectKey, time.Duration), withoutCache []client.Object) (*Watches, error) {
	w := &Watches{
		index: index, home: home, wake: wake, uncached: map[schema.GroupKind]bool{},
		sources: map[sourceKey]*source{}, remotes: map[cluster.Cluster]*remote{},
	}
	for _, obj := range withoutCache {
		gvk, err := home.GVK(obj)
		if err != nil {
			return nil, fmt.Errorf("WithoutCache: %w", err)
		}
		w.uncached[gvk.GroupKind()] = true
	}
	return w, nil
}

// Start must come before the first read. All watches end with lifetime.
func (w *Watches) Start(lifetime context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lifetime = lifetime
	go func() {
		ticker := time.NewTicker(sweepEvery)
		defer ticker.Stop()
		for {
			select {
			case <-lifetime.Done():
				return
			case <-ticker.C:
				w.sweep()
			}
		}
	}()
}

// ClientFor returns the Client of a cluster, whose value must be comparable.
func (w *Watches) ClientFor(c cluster.Cluster) *Client {
	if c == w.home.cluster {
		return w.home
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.remotes[c] == nil {
		w.remotes[c] = &remote{client: New(c)}
	}
	w.remotes[c].used.Store(true)
	return w.remotes[c].client
}

// sweep notices informers that have stopped, and lets go of what is no longer used.
// The handlers on the manager's own informers stay, since adding one again is costly.
func (w *Watches) sweep() {
	w.mu.RLock()
	sources := slices.Collect(maps.Values(w.sources))
	w.mu.RUnlock()
	inUse := map[*Client]bool{}
	for _, s := range sources {
		s.liveReads.expire()
		isPermanent := s.client == w.home && !s.ownWatch
		isIdle := !s.used.Swap(false) && !w.index.IsAwaited(&s.events)
		if isIdle && !isPermanent && w.close(s) {
			continue
		}
		inUse[s.client] = true
		if f := s.feed.Load(); f != nil && f.isStopped() && s.feed.CompareAndSwap(f, nil) {
			f.stop()
			s.wakeAll()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.remotes, func(_ cluster.Cluster, r *remote) bool { return !r.used.Swap(false) && !inUse[r.client] })
}

// close reports false if the source is busy starting.
func (w *Watches) close(s *source) bool {
	select {
	case s.starting <- struct{}{}:
		defer func() { <-s.starting }()
	default:
		return false
	}
	w.mu.Lock()
	delete(w.sources, s.sourceKey)
	w.mu.Unlock()
	s.closed = true
	if f := s.feed.Swap(nil); f != nil {
		f.stop()
		s.wakeAll()
	}
	return true
}
