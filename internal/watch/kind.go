package watch

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// syncPatience is how long reads wait for a new informer before they go to the
// API server instead.
const syncPatience = 2 * time.Second

// Kind is one kind in one representation. Typed, unstructured and metadata-only
// objects have separate informers, and only the one that is read can be trusted
// to have stored a change by the time it reports it.
type Kind struct {
	gvk  schema.GroupVersionKind
	feed atomic.Pointer[feed]

	// starting is a lock that can be waited for under a context. It guards the
	// fields below.
	starting     chan struct{}
	missingSince time.Time
	missing      *NotInstalledError
	lookedAt     time.Time
}

// A feed is a kind's informer with our handler on it.
type feed struct {
	informer   cache.Informer
	handler    toolscache.ResourceEventHandlerRegistration
	namespaced bool
	started    time.Time
	// narrow is set if only a namespace could be listed. That is enough if the
	// cache is limited to namespaces too; otherwise the informer never syncs.
	narrow error
	synced atomic.Bool
}

// KindKey tells kinds and their representations apart.
type KindKey struct {
	goType reflect.Type
	gvk    schema.GroupVersionKind
}

// KeyOf returns the KindKey of obj, without a look-up in a scheme.
func KeyOf(obj runtime.Object) KindKey {
	key := KindKey{goType: reflect.TypeOf(obj)}
	switch obj.(type) {
	case runtime.Unstructured, *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		key.gvk = obj.GetObjectKind().GroupVersionKind()
	}
	return key
}

// Blank returns an empty object of the same kind and representation as obj.
func Blank(obj client.Object) client.Object {
	key := KeyOf(obj)
	blank := reflect.New(key.goType.Elem()).Interface().(client.Object)
	if !key.gvk.Empty() {
		blank.GetObjectKind().SetGroupVersionKind(key.gvk)
	}
	return blank
}

// kindOf returns the Kind of obj with a handler on its informer. The namespace
// is where access is tried if it is denied across the cluster.
func (h *Hub) kindOf(ctx context.Context, obj client.Object, namespace string) (*Kind, *feed, error) {
	key := KeyOf(obj)
	h.mu.RLock()
	kind := h.kinds[key]
	h.mu.RUnlock()
	if kind == nil {
		gvk, err := GVK(obj, h.cluster.GetScheme())
		if err != nil {
			return nil, nil, err
		}
		h.mu.Lock()
		if kind = h.kinds[key]; kind == nil {
			kind = &Kind{gvk: gvk, starting: make(chan struct{}, 1)}
			h.kinds[key] = kind
		}
		h.mu.Unlock()
	}
	if f := kind.running(); f != nil {
		return kind, f, nil
	}
	select {
	case kind.starting <- struct{}{}:
		defer func() { <-kind.starting }()
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
	if f := kind.running(); f != nil {
		return kind, f, nil
	}
	f, err := h.start(ctx, kind, Blank(obj), namespace)
	if err != nil {
		return nil, nil, err
	}
	kind.feed.Store(f)
	return kind, f, nil
}

func (k *Kind) running() *feed {
	if f := k.feed.Load(); f != nil && !f.informer.IsStopped() {
		return f
	}
	return nil
}

func (h *Hub) start(ctx context.Context, kind *Kind, obj client.Object, namespace string) (*feed, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	mapping, err := kind.mapping(h.cluster.GetRESTMapper())
	if err != nil {
		return nil, err
	}
	f := &feed{namespaced: mapping.Scope.Name() == meta.RESTScopeNameNamespace}

	// An informer that may not list never syncs, hides why, and holds up every
	// source that starts later. So try its requests before creating it.
	err = h.tryAccess(ctx, mapping.Resource, "")
	if apierrors.IsForbidden(err) && f.namespaced && namespace != "" {
		f.narrow = fmt.Errorf("%w; if it is granted only in some namespaces, limit the manager's cache to them", forbidden(kind.gvk, watchVerbs, err))
		err = h.tryAccess(ctx, mapping.Resource, namespace)
	}
	switch {
	case apierrors.IsForbidden(err):
		return nil, forbidden(kind.gvk, watchVerbs, err)
	case apierrors.IsNotFound(err): // The mapper remembers a CRD that has been removed.
		return nil, notInstalled(kind.gvk, time.Now())
	case err != nil:
		return nil, err
	}

	if f.informer, err = h.cluster.GetCache().GetInformer(ctx, obj, cache.BlockUntilSynced(false)); err != nil {
		return nil, err
	}
	f.started = time.Now()
	f.handler, err = f.informer.AddEventHandler(Handler(func(old, current client.Object) {
		if current != nil {
			h.Changed(kind, current)
		}
		if current == nil || old != nil && !maps.Equal(old.GetLabels(), current.GetLabels()) {
			h.Changed(kind, old)
		}
	}))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(h.lifetime, func() { _ = f.informer.RemoveEventHandler(f.handler) })
	return f, nil
}

// mapping asks the mapper at most twice a second about a kind that is missing,
// because every miss repeats discovery.
func (k *Kind) mapping(mapper meta.RESTMapper) (*meta.RESTMapping, error) {
	now := time.Now()
	if k.missing != nil && now.Sub(k.lookedAt) < minRecheck/2 {
		return nil, k.missing
	}
	mapping, err := mapper.RESTMapping(k.gvk.GroupKind(), k.gvk.Version)
	if !meta.IsNoMatchError(err) {
		k.missing = nil
		return mapping, err
	}
	if k.missing == nil {
		k.missingSince = now
	}
	k.missing, k.lookedAt = notInstalled(k.gvk, k.missingSince), now
	return nil, k.missing
}

func (h *Hub) tryAccess(ctx context.Context, resource schema.GroupVersionResource, namespace string) error {
	api, err := metadata.NewForConfigAndClient(h.cluster.GetConfig(), h.cluster.GetHTTPClient())
	if err != nil {
		return err
	}
	objects := api.Resource(resource).Namespace(namespace)
	list, err := objects.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	stream, err := objects.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	if apierrors.IsMethodNotSupported(err) {
		return &SetupError{fmt.Errorf("%s cannot be watched: use Reschedule or Poll: %w", resource.GroupResource(), err)}
	}
	if err == nil {
		stream.Stop()
	}
	return err
}

// ready waits, at first, until the handler has been shown the informer's
// initial objects, so that they are not taken for changes.
func (f *feed) ready(ctx context.Context) bool {
	if f.synced.Load() {
		return true
	}
	ctx, cancel := context.WithDeadline(ctx, f.started.Add(syncPatience))
	defer cancel()
	toolscache.WaitForCacheSync(ctx.Done(), f.handler.HasSynced)
	if f.handler.HasSynced() {
		f.synced.Store(true)
	}
	return f.synced.Load()
}

// Handler adapts changed to an informer. old is nil for a creation and current
// for a deletion. Resyncs are dropped and tombstones unwrapped.
func Handler(changed func(old, current client.Object)) toolscache.ResourceEventHandler {
	report := func(before, after any) {
		if tombstone, ok := before.(toolscache.DeletedFinalStateUnknown); ok {
			before = tombstone.Obj
		}
		old, _ := before.(client.Object)
		current, _ := after.(client.Object)
		if old == nil && current == nil || old != nil && current != nil && old.GetResourceVersion() == current.GetResourceVersion() {
			return
		}
		changed(old, current)
	}
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { report(nil, obj) },
		UpdateFunc: report,
		DeleteFunc: func(obj any) { report(obj, nil) },
	}
}
