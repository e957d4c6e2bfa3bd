package watch

import (
	"context"
	"errors"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// The direct source answers until a new informer has synced.
const (
	// syncPatience is how long the first read waits for that.
	syncPatience = 2 * time.Second
	// loadingPause is how long each later one does, for as long as a list may take. A restart
	// would otherwise ask for thousands of objects that are about to arrive.
	loadingPause = 250 * time.Millisecond
)

// cached is the source that is an informer of the manager's cache.
type cached struct {
	kind     *kind
	store    cache.Cache
	informer cache.Informer
	stop     context.CancelFunc
	// access is the widest scope that the operator was found to have. refusal is the error for
	// the whole kind, if access is narrower.
	access  scope
	refusal error

	startedAt time.Time
	isSynced  atomic.Bool
	// startVersion is the API server's resourceVersion when the informer was found to have synced.
	startVersion string
	comparisons
}

// isWhole reports whether the cache has synced, and holds objects as the API server does. c may be nil.
func (c *cached) isWhole() bool { return c != nil && c.isSynced.Load() && !c.transforms.Load() }

// isLoading reports whether the informer can be expected to sync soon. With less than the whole
// kind granted, it may never. c may be nil.
func (c *cached) isLoading() bool {
	return c != nil && !c.isSynced.Load() && c.refusal == nil && time.Since(c.startedAt) < kube.RequestTimeout && !c.informer.HasSynced()
}

// openCache starts the cached source if it must. It returns nil for a kind that is not cached.
func (k *kind) openCache(ctx context.Context, within scope) (*cached, error) {
	c := k.cached.Load()
	if c.isLoading() {
		sleep(ctx, loadingPause)
	}
	if k.isUncached.Load() || c != nil && !c.informer.IsStopped() && (c.isSynced.Load() || !c.informer.HasSynced()) {
		return c, nil
	}
	err := k.index.inTurn(ctx, &k.startingCache, func(ctx context.Context) error {
		if c := k.cached.Load(); c != nil && c.informer.IsStopped() {
			c.close()
		}
		if k.cached.Load() == nil && !k.isUncached.Load() {
			if err := k.startCache(ctx, within); err != nil {
				return err
			}
		}
		if c = k.cached.Load(); c != nil && !c.isSynced.Load() && c.informer.HasSynced() {
			c.startVersion = c.compareFirstPage(ctx, within.namespace)
			c.isSynced.Store(true)
		}
		return nil
	})
	return c, err
}

func (k *kind) startCache(ctx context.Context, within scope) error {
	// An informer that may not list and watch never syncs, hides why, and holds up every
	// source that starts later. So the guard comes first.
	guard, err := k.openStream(ctx, within, true)
	if err != nil {
		return err
	}
	defer func() {
		k.index.mu.Lock()
		defer k.index.mu.Unlock()
		if k.cached.Load() == nil {
			guard.close()
		}
	}()
	if !k.clientCaches(ctx) {
		k.isUncached.Store(true)
		return nil
	}
	c := &cached{kind: k, store: k.client.Cluster().GetCache(), access: guard.scope, refusal: guard.refusal, startedAt: time.Now()}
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

// clientCaches observes whether the manager's client reads the kind from its cache, which it
// does not under DisableFor or ReaderFailOnMissingInformer. If so, it lets the informer sync.
func (k *kind) clientCaches(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, syncPatience)
	defer cancel()
	isNotCached := func(err error) bool { return errors.As(err, new(*cache.ErrResourceNotCached)) }
	cluster, list := k.client.Cluster(), kube.Blank(k.blankList)
	// A client caches no unstructured objects at all, unless it is told to. Their metadata shows DisableFor.
	if _, isUnstructured := list.(runtime.Unstructured); isUnstructured {
		list = kube.WithKind(&metav1.PartialObjectMetadataList{}, list.GetObjectKind().GroupVersionKind())
	}
	if k.client.Scheme().Recognizes(k.gvk) {
		var requested atomic.Bool
		traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) { requested.Store(true) }})
		err := cluster.GetClient().List(traced, list, client.Limit(1), kube.StartNoInformer{})
		isCachesAnswer := err == nil || apierrors.IsTimeout(err) || isNotCached(err)
		if requested.Load() || !isCachesAnswer {
			return false
		}
	}
	return !isNotCached(cluster.GetCache().List(ctx, kube.Blank(k.blankList), client.Limit(1)))
}

// guard makes sure that the owners are woken if the informer loses its kind, as when RBAC is
// revoked. An informer does not tell, and goes on showing what it last had.
func (c *cached) guard(ctx context.Context, within scope) error {
	_, err := c.kind.openStream(ctx, within, true)
	return err
}

func (c *cached) changed(old, current client.Object) {
	if isRead, isNew := c.kind.cacheChanged(old, current); isNew || isRead && looksUnchanged(old, current) {
		c.compareLater(client.ObjectKeyFromObject(current))
	}
}

// get returns nil if the cache lacks the object.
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

// withKind fills in the kind, which conditions go by. A cache leaves it out if it makes no deep copies.
func (c *cached) withKind(obj client.Object) client.Object {
	if _, isUnstructured := obj.(runtime.Unstructured); isUnstructured {
		return obj
	}
	return kube.WithKind(obj, c.kind.gvk)
}

func (c *cached) sweep() {
	if c.confirmed.sweep(); c.informer.IsStopped() {
		c.close()
	}
}

func (c *cached) close() {
	if c.kind.cached.CompareAndSwap(c, nil) {
		c.stop()
		c.kind.index.reset(c.kind)
	}
}

// withinCachedNamespaces leaves out the objects of namespaces that the manager's cache does not cover.
func (k *kind) withinCachedNamespaces(ctx context.Context, items []client.Object) []client.Object {
	if k.isUncached.Load() {
		return items
	}
	// Only a read shows what a cache covers, and it starts an informer. That need not sync.
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	probe := k.blank
	if k.isSecret {
		probe = kube.WithKind(&metav1.PartialObjectMetadata{}, k.gvk)
	}
	isOutside := map[string]bool{}
	return slices.DeleteFunc(items, func(obj client.Object) bool {
		namespace := obj.GetNamespace()
		if _, asked := isOutside[namespace]; !asked {
			isOutside[namespace] = isOutsideCache(k.client.Cluster().GetCache().Get(ctx, client.ObjectKeyFromObject(obj), kube.Blank(probe)))
		}
		return isOutside[namespace]
	})
}

// isOutsideCache recognises the refusal of a cache that is limited to other namespaces.
func isOutsideCache(err error) bool {
	return err != nil && strings.Contains(err.Error(), "unknown namespace")
}

// explainCache adds the fix to the cache's refusals, which have no type.
func explainCache(err error, namespace string) error {
	switch {
	case err == nil:
		return nil
	case isOutsideCache(err):
		return kube.Misconfigured("namespace %q is outside the manager's cache: add it to cache.Options.DefaultNamespaces, "+
			"name the kind in waitfor.WithoutCache, or use Reschedule or Poll, which read uncached: %w", namespace, err)
	case strings.Contains(err.Error(), "Index with name"), strings.Contains(err.Error(), "field matches are not supported"):
		return kube.Misconfigured("the cache cannot serve this field selector: add an index with the manager's FieldIndexer, "+
			"or select by label: %w", err)
	}
	return err
}
