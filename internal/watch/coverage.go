package watch

import (
	"context"
	"errors"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// This file observes which kinds and namespaces the manager caches, since the manager does not tell.

// IsCached reports whether the manager's client reads objects like this one from its cache.
func IsCached(ctx context.Context, c *kube.Client, obj client.Object) bool {
	k, err := newKind(ctx, c, obj, nil)
	return err == nil && k.clientCaches(ctx)
}

// clientCaches observes whether the manager's client reads the kind from its cache, which it
// does not under DisableFor or ReaderFailOnMissingInformer.
func (k *kind) clientCaches(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, syncWait)
	defer cancel()
	cluster, list := k.client.Cluster(), kube.Blank(k.blankList)
	// A client caches no unstructured objects at all, unless it is told to. Their metadata shows DisableFor.
	if _, isUnstructured := list.(runtime.Unstructured); isUnstructured {
		list = kube.WithKind(&metav1.PartialObjectMetadataList{}, list.GetObjectKind().GroupVersionKind())
	}
	asksCache := func(ctx context.Context) bool {
		var requested atomic.Bool
		traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) { requested.Store(true) }})
		err := cluster.GetClient().List(traced, list, client.Limit(1), kube.StartNoInformer{})
		return !requested.Load() && (err == nil || apierrors.IsTimeout(err) || isNotCached(err))
	}
	// A user's wrapper around the client may refuse an ended context, whatever lies behind it.
	if k.client.Scheme().Recognizes(k.gvk) && !asksCache(ended(ctx)) && !asksCache(ctx) {
		return false
	}
	return !isNotCached(cluster.GetCache().List(ended(ctx), kube.Blank(k.blankList), client.Limit(1)))
}

// ended returns a context with which a read of the cache starts its informer, and does not wait for it.
func ended(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx
}

func isNotCached(err error) bool { return errors.As(err, new(*cache.ErrResourceNotCached)) }

// withinCachedNamespaces leaves out the objects of namespaces that the manager's cache does not cover.
func (k *kind) withinCachedNamespaces(ctx context.Context, items []client.Object) []client.Object {
	if k.isUncached.Load() {
		return items
	}
	// Only a read shows what a cache covers.
	probe := k.blank
	if k.isSecret {
		probe = kube.WithKind(&metav1.PartialObjectMetadata{}, k.gvk)
	}
	isOutside := map[string]bool{}
	return slices.DeleteFunc(items, func(obj client.Object) bool {
		namespace := obj.GetNamespace()
		if _, asked := isOutside[namespace]; !asked {
			isOutside[namespace] = isOutsideCache(k.client.Cluster().GetCache().Get(ended(ctx), client.ObjectKeyFromObject(obj),
				kube.Blank(probe)))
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
	case isUnindexed(err):
		return unservedSelector(err)
	}
	return err
}

// isUnindexed tells by its words that a cache cannot evaluate a field selector.
func isUnindexed(err error) bool {
	text := strings.ToLower(err.Error())
	return strings.Contains(text, "index with name") || strings.Contains(text, "field matches are not supported")
}

func unservedSelector(err error) error {
	return kube.Misconfigured("neither the cache nor the API server can serve this field selector: add an index with "+
		"the manager's FieldIndexer, or select by label: %w", err)
}
