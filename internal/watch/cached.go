package watch

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/feed"
	"github.com/kubewait/kubewait/internal/kube"
)

// A read waits a little for a new informer to sync. If it does not, the read goes to the direct source.
const (
	// syncWait is how long after the informer's start reads wait for it.
	syncWait = 2 * time.Second
	// loadingWait is how long each later read waits, while the informer's list may still be under way. A restart
	// would otherwise ask for thousands of objects that are about to arrive.
	loadingWait = 250 * time.Millisecond
	// syncPollInterval is how often a waiting read asks the informer.
	syncPollInterval = 10 * time.Millisecond
)

// cached is the source that is an informer of the manager's cache.
type cached struct {
	kind     *kind
	store    cache.Cache
	informer cache.Informer
	stop     context.CancelFunc
	// access is a scope that the operator was found to have.
	access feed.Scope

	startedAt time.Time
	isSynced  atomic.Bool
	// startVersion is the API server's resourceVersion when the informer was found to have synced.
	startVersion string
	comparisons
}

// isUsable reports whether the cache has synced, and holds objects as the API server does. c may be nil.
func (c *cached) isUsable() bool { return c != nil && c.isSynced.Load() && !c.transforms.Load() }

// awaitSync reports whether the informer has synced in the time that a read gives it.
func (c *cached) awaitSync(ctx context.Context) bool {
	age := time.Since(c.startedAt)
	wait := syncWait - age
	mayBeLoading := age < kube.RequestTimeout && !c.informer.HasSynced()
	// An informer that may not watch all namespaces may never sync, so reads do not go on waiting for that.
	if wait < loadingWait && mayBeLoading && c.kind.checkClusterWideAccess(ctx) == nil {
		wait = loadingWait
	}
	for deadline := time.Now().Add(wait); !c.informer.HasSynced(); {
		if !time.Now().Before(deadline) || !sleep(ctx, syncPollInterval) {
			return false
		}
	}
	return true
}

// openCache starts the cached source if it must. It returns nil for a kind that is not cached.
func (k *kind) openCache(ctx context.Context, within feed.Scope) (*cached, error) {
	c := k.cached.Load()
	if !k.isUncached.Load() && (c == nil || c.informer.IsStopped()) {
		err := k.cacheStartLock.do(ctx, func(ctx context.Context) error { return k.startCache(ctx, within) })
		if err != nil {
			return nil, err
		}
		c = k.cached.Load()
	}
	if c == nil || c.isSynced.Load() || !c.awaitSync(ctx) {
		return c, nil
	}
	return c, k.cacheStartLock.do(ctx, func(ctx context.Context) error {
		if !c.isSynced.Load() {
			c.startVersion = c.compareFirstPage(ctx, within.Namespace)
			c.isSynced.Store(true)
		}
		return nil
	})
}

// startCache starts the kind's informer and adds our handler, or notes that the kind is not cached. It does nothing
// if another read has done so.
func (k *kind) startCache(ctx context.Context, within feed.Scope) error {
	if c := k.cached.Load(); c != nil && c.informer.IsStopped() {
		c.close()
	}
	if k.cached.Load() != nil || k.isUncached.Load() {
		return nil
	}
	// An informer that may not list and watch never syncs, hides why, and holds up every
	// source that starts later. So access is checked first.
	coverage, err := k.accessFeeds.Cover(ctx, within, false)
	if err != nil {
		return err
	}
	if !k.clientCaches(ctx) {
		k.isUncached.Store(true)
		return nil
	}
	c := &cached{kind: k, store: k.client.Cluster().GetCache(), access: coverage.Scope, startedAt: time.Now()}
	if c.informer, err = c.store.GetInformer(ctx, kube.Blank(k.blank), cache.BlockUntilSynced(false)); err != nil {
		return err
	}
	if c.informer.IsStopped() {
		return errors.New("the cluster has been stopped: pass one that is running")
	}
	handler := Handler(c.changed)
	add := handler.AddFunc
	handler.AddFunc = func(obj any, isInitial bool) {
		if !isInitial { // Nobody reads the cache before it has these.
			add(obj, isInitial)
		}
	}
	registration, err := c.informer.AddEventHandler(handler)
	if err != nil {
		return err
	}
	var running context.Context
	running, c.stop = context.WithCancel(k.lifetime)
	context.AfterFunc(running, func() { _ = c.informer.RemoveEventHandler(registration) })
	k.cached.Store(c)
	return nil
}

// changed wakes the owners for an informer's event. It has the object compared with the API server's if the event
// could hide a Transform.
func (c *cached) changed(old, current client.Object) {
	if isRead, isNew := c.kind.cacheChanged(old, current); isNew || isRead && looksUnchanged(old, current) {
		c.compareLater(client.ObjectKeyFromObject(current))
	}
}

// get returns a copy of the cached object, or nil if the cache lacks it.
func (c *cached) get(ctx context.Context, key client.ObjectKey, opts ...client.GetOption) (client.Object, error) {
	obj := kube.Blank(c.kind.blank)
	if err := c.store.Get(ctx, key, obj, opts...); err != nil {
		return nil, explainCache(client.IgnoreNotFound(err), key.Namespace)
	}
	return c.withKind(obj), nil
}

// peek returns the cache's own object, which must not be changed, or nil.
func (c *cached) peek(ctx context.Context, key client.ObjectKey) client.Object {
	obj, _ := c.get(ctx, key, client.UnsafeDisableDeepCopy)
	return obj
}

// list returns objects that share their content with the cache, and must not be changed.
func (c *cached) list(ctx context.Context, options client.ListOptions) ([]client.Object, error) {
	list := kube.Blank(c.kind.blankList)
	if err := c.store.List(ctx, list, &options, client.UnsafeDisableDeepCopy); err != nil {
		return nil, explainCache(err, options.Namespace)
	}
	items, err := kube.Items(list)
	for _, obj := range items {
		c.withKind(obj)
	}
	return items, err
}

// lacksIndexFor reports whether the cache, which must have synced, cannot evaluate the field selector.
func (c *cached) lacksIndexFor(ctx context.Context, options client.ListOptions) bool {
	options.Limit = 1
	_, err := c.list(ctx, options)
	return err != nil && isUnindexed(err)
}

// withKind fills in the object's kind, which conditions need. A cache leaves it out if it makes no deep copies.
func (c *cached) withKind(obj client.Object) client.Object {
	if _, isUnstructured := obj.(runtime.Unstructured); isUnstructured {
		return obj
	}
	return kube.WithKind(obj, c.kind.gvk)
}

func (c *cached) dropUnused() {
	c.confirmed.expire()
	if c.informer.IsStopped() {
		c.close()
	}
}

// close gives up an informer that has been stopped. The owners are woken, and their reads start a new one.
func (c *cached) close() {
	if c.kind.cached.CompareAndSwap(c, nil) {
		c.stop()
		c.kind.index.wakeAllOfKind(c.kind)
	}
}
