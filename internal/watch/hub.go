package watch

import (
	"context"
	"reflect"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
)

// UnseenRecheck stands in for the events of an object that exists but is not in
// the cache, as happens when the cache has a selector.
const UnseenRecheck = 10 * time.Second

// Hub reads from a cluster's cache on behalf of owners, and wakes each when
// what it has read changes.
type Hub struct {
	*Index
	lifetime context.Context
	cluster  cluster.Cluster
	live     Live
	wake     func(client.ObjectKey, time.Duration)

	mu    sync.RWMutex
	kinds map[KindKey]*Kind
}

// NewHub returns a Hub whose handlers stay until lifetime ends. wake enqueues an
// owner after a delay, and must not block.
func NewHub(lifetime context.Context, c cluster.Cluster, wake func(client.ObjectKey, time.Duration)) *Hub {
	return &Hub{
		Index:    NewIndex(func(owner client.ObjectKey) { wake(owner, 0) }),
		lifetime: lifetime,
		cluster:  c,
		live:     Live{Reader: c.GetAPIReader(), Client: c.GetClient()},
		wake:     wake,
		kinds:    map[KindKey]*Kind{},
	}
}

// Get registers s for the next change to the object, then reads it. What s sees
// never goes back in time: the resourceVersion that obj comes in with is kept as
// a floor, and the API server is asked until the cache has reached it. With
// uncached set, the API server is asked in any case.
func (h *Hub) Get(ctx context.Context, s *Subscriber, key client.ObjectKey, obj client.Object, uncached bool, opts ...client.GetOption) error {
	kind, feed, err := h.kindOf(ctx, obj, key.Namespace)
	if err != nil {
		return err
	}
	if !feed.namespaced {
		key.Namespace = ""
	} else if key.Namespace == "" {
		return noNamespace(kind.gvk, key)
	}
	synced := feed.ready(ctx)
	floor := h.WatchName(s, kind, key, obj.GetResourceVersion())
	if !synced {
		if err := h.standIn(s, feed); err != nil {
			return err
		}
		if err := h.live.Get(ctx, key, obj); err != nil {
			return err
		}
		// A cache of several namespaces syncs with the last, when the first may be behind.
		h.SetFloor(s, kind, key, obj.GetResourceVersion())
		return nil
	}
	if floor == "" && !uncached {
		return explainCache(h.cluster.GetCache().Get(ctx, key, obj, opts...), key.Namespace)
	}

	cached := Blank(obj)
	err = h.cluster.GetCache().Get(ctx, key, cached, opts...)
	unseen := apierrors.IsNotFound(err)
	if err != nil && !unseen {
		return explainCache(err, key.Namespace)
	}
	if !unseen && !uncached && AtLeast(cached.GetResourceVersion(), floor) {
		h.SetFloor(s, kind, key, "")
		assign(obj, cached)
		return nil
	}
	err = h.live.Get(ctx, key, obj)
	switch {
	case err == nil:
		h.SetFloor(s, kind, key, obj.GetResourceVersion())
		if unseen {
			h.wake(s.Key, UnseenRecheck)
		}
	case apierrors.IsNotFound(err) && unseen:
		h.SetFloor(s, kind, key, "")
	case apierrors.IsNotFound(err):
		h.SetFloor(s, kind, key, after(cached.GetResourceVersion()))
	}
	return err
}

// List registers s for the next change to what the options select, then lists it.
func (h *Hub) List(ctx context.Context, s *Subscriber, list client.ObjectList, uncached bool, opts ...client.ListOption) error {
	item, err := itemOf(list, h.cluster.GetScheme())
	if err != nil {
		return err
	}
	options := (&client.ListOptions{}).ApplyOptions(opts)
	kind, feed, err := h.kindOf(ctx, item, options.Namespace)
	if err != nil {
		return err
	}
	if !feed.namespaced {
		options.Namespace = ""
	}
	selector := options.LabelSelector
	if selector == nil {
		selector = labels.Everything()
	}
	synced := feed.ready(ctx)
	h.WatchSelector(s, kind, options.Namespace, selector)
	if !synced {
		if err := h.standIn(s, feed); err != nil {
			return err
		}
	}
	if !synced || uncached {
		return h.live.List(ctx, list, options)
	}
	return explainCache(h.cluster.GetCache().List(ctx, list, options), options.Namespace)
}

// standIn arms a timer while an informer has not synced, since an object that is
// deleted before then causes no event.
func (h *Hub) standIn(s *Subscriber, f *feed) error {
	h.wake(s.Key, recheckIn(f.started))
	return f.narrow
}

func itemOf(list client.ObjectList, scheme *runtime.Scheme) (client.Object, error) {
	gvk, err := GVK(list, scheme)
	if err != nil {
		return nil, err
	}
	var item client.Object
	switch list.(type) {
	case runtime.Unstructured:
		item = &unstructured.Unstructured{}
	case *metav1.PartialObjectMetadataList:
		item = &metav1.PartialObjectMetadata{}
	default:
		return typedItem(gvk, scheme)
	}
	item.GetObjectKind().SetGroupVersionKind(gvk)
	return item, nil
}

func typedItem(gvk schema.GroupVersionKind, scheme *runtime.Scheme) (client.Object, error) {
	item, err := scheme.New(gvk)
	if err != nil {
		return nil, &SetupError{err}
	}
	obj, ok := item.(client.Object)
	if !ok {
		return nil, &SetupError{runtime.NewNotRegisteredErrForKind(scheme.Name(), gvk)}
	}
	return obj, nil
}

func assign(to, from client.Object) {
	reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem())
}
