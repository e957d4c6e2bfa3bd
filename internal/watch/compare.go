package watch

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/kube"
)

// This file compares the cache with the API server. A cache does not tell of its Transform,
// but the same resourceVersion with other content proves one.

// firstPageSize is how many objects are compared when a cache starts.
const firstPageSize = 100

// comparisons is what has come of comparing one kind's cache with the API server.
type comparisons struct {
	// transforms is set once a Transform is proven. All reads go to the direct source from then on.
	transforms atomic.Bool
	requests   singleflight.Group
	// confirmed has the versions that the API server has agreed with.
	confirmed recentVersions

	mu sync.Mutex
	// queued has the objects that compareLater has left to a goroutine. It is nil while none is running.
	queued map[client.ObjectKey]bool
}

// agrees reports whether the cached object, which may be nil, equals the API server's. The same version with other
// content proves a Transform, and wakes all owners of the kind.
func (c *cached) agrees(ctx context.Context, inCache, live client.Object) bool {
	if inCache == nil || inCache.GetResourceVersion() != live.GetResourceVersion() {
		return false
	}
	if equality.Semantic.DeepEqual(contentOf(inCache), contentOf(live)) {
		return true
	}
	if !c.transforms.Swap(true) {
		log.FromContext(ctx).Info("The manager's cache transforms this kind, so awaited objects are read from "+
			"the API server after each change", "kind", c.kind.gvk.GroupKind().String())
		c.kind.index.wakeAllOfKind(c.kind)
	}
	return false
}

// holdsSame reports whether the cache now holds the object just as the API server gave it.
func (c *cached) holdsSame(ctx context.Context, live client.Object) bool {
	return c.agrees(ctx, c.peek(ctx, client.ObjectKeyFromObject(live)), live)
}

// confirm asks the API server whether the cached object equals its own. Unless the read needs a request of its own,
// owners share the request and its result.
func (c *cached) confirm(ctx context.Context, inCache client.Object, need confirmation) (bool, error) {
	key, version := client.ObjectKeyFromObject(inCache), inCache.GetResourceVersion()
	ask := func() (any, error) {
		live, err := getOrNil(ctx, c.kind.client, key, inCache)
		agrees := live != nil && c.agrees(ctx, inCache, live)
		c.noteComparison(inCache, agrees)
		return agrees, err
	}
	if need == ownRead {
		agrees, err := ask()
		return agrees.(bool), err
	}
	if c.confirmed.of(key) == version {
		return true, nil
	}
	agrees, err, _ := c.requests.Do(key.String()+" "+version, ask)
	return agrees.(bool), err
}

func (c *cached) noteComparison(obj client.Object, agrees bool) {
	version := obj.GetResourceVersion()
	if !agrees {
		version = ""
	}
	c.confirmed.note(client.ObjectKeyFromObject(obj), version)
}

// compareFirstPage looks for a Transform in the kind's first objects. That one list replaces a request for each
// wait that an earlier process began. It returns the API server's resourceVersion, or "" if the list fails.
func (c *cached) compareFirstPage(ctx context.Context, namespace string) string {
	items, version, _ := c.kind.list(ctx, client.ListOptions{
		Namespace: namespace, FieldSelector: c.access.Fields(), Limit: firstPageSize,
	})
	for _, live := range items {
		c.noteComparison(live, c.holdsSame(ctx, live))
	}
	return version
}

// compareLater compares an object off the informer's goroutine, and wakes nobody if it agrees.
func (c *cached) compareLater(key client.ObjectKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.queued == nil {
		c.queued = map[client.ObjectKey]bool{}
		go c.compareQueued(c.kind.lifetime)
	}
	c.queued[key] = true
}

// compareQueued compares objects until the queue is empty.
func (c *cached) compareQueued(ctx context.Context) {
	for {
		c.mu.Lock()
		queued := c.queued
		if len(queued) == 0 {
			c.queued = nil
			c.mu.Unlock()
			return
		}
		c.queued = map[client.ObjectKey]bool{}
		c.mu.Unlock()
		for key := range queued {
			if !c.tryCompare(ctx, key) && sleep(ctx, cleanupInterval) {
				c.compareLater(key)
			}
		}
	}
}

// tryCompare compares one object with the API server's. It reports false if that failed and is worth another try.
func (c *cached) tryCompare(ctx context.Context, key client.ObjectKey) bool {
	inCache := c.peek(ctx, key)
	if inCache == nil || c.transforms.Load() {
		return true
	}
	agrees, err := c.confirm(ctx, inCache, comparison)
	if err != nil {
		_, isSetup := errors.AsType[*kube.SetupError](err)
		return isSetup || kube.IsMissingKind(err)
	}
	// The object has changed meanwhile. That is compared if the cache has it by now.
	if now := c.peek(ctx, key); !agrees && now != nil && now.GetResourceVersion() != inCache.GetResourceVersion() {
		c.compareLater(key)
	}
	return true
}

// looksUnchanged reports whether an update shows no change, as when a Transform has removed it.
func looksUnchanged(old, current client.Object) bool {
	return reflect.DeepEqual(contentOf(old), contentOf(current))
}

// contentOf returns a shallow copy of obj without its kind, its versions, and the two records of
// past writes, which caches often strip and no built-in condition looks at.
func contentOf(obj client.Object) client.Object {
	obj = shallowCopy(obj)
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	obj.SetResourceVersion("")
	obj.SetGeneration(0)
	obj.SetManagedFields(nil)
	annotations := maps.Clone(obj.GetAnnotations())
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	if len(annotations) == 0 {
		annotations = nil
	}
	obj.SetAnnotations(annotations)
	return obj
}

// shallowCopy returns an object whose kind and metadata can be set without changing obj's.
func shallowCopy(obj client.Object) client.Object {
	copied := kube.Blank(obj)
	kube.Assign(copied, obj)
	if u, ok := copied.(runtime.Unstructured); ok {
		content := maps.Clone(u.UnstructuredContent())
		if metadata, ok := content["metadata"].(map[string]any); ok {
			content["metadata"] = maps.Clone(metadata)
		}
		u.SetUnstructuredContent(content)
	}
	return copied
}
