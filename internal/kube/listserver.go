package kube

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file asks the API server for what a cached list means. That is not what the same
// options mean there: "all namespaces" are the cache's, and a field may be an index.

// serverFields are selectors that the API server knows, whatever a cache's index is called.
var serverFields = []string{"metadata.name", "metadata.namespace", "spec.nodeName", "status.phase"}

// needsIndex reports whether only the cache can evaluate the field selector.
func (l *ListRead) needsIndex() bool {
	if !l.SelectsByField() || l.source.ownWatch {
		return false
	}
	isBuiltIn := l.source.gvk.Group == ""
	return slices.ContainsFunc(l.Options.FieldSelector.Requirements(), func(r fields.Requirement) bool {
		return !isBuiltIn || !slices.Contains(serverFields, r.Field)
	})
}

// spansNamespaces reports whether the selection covers whichever namespaces the cache holds.
func (l *ListRead) spansNamespaces() bool {
	return l.feed.namespaced && l.Options.Namespace == "" && !l.source.ownWatch
}

// listServer fills in list, and returns its items.
func (l *ListRead) listServer(ctx context.Context, list client.ObjectList) ([]client.Object, error) {
	options := l.Options
	if options.Raw != nil { // A request writes its selectors there.
		options.Raw = options.Raw.DeepCopy()
	}
	if l.needsIndex() {
		options.FieldSelector = nil
	}
	namespaces := []string{options.Namespace}
	if l.spansNamespaces() && l.feed.partial != nil {
		var err error
		if namespaces, err = l.cachedNamespaces(ctx); err != nil {
			return nil, err
		}
	}
	var items []client.Object
	for _, options.Namespace = range namespaces {
		part := Blank(list)
		if err := l.Reader.Client.List(ctx, part, new(options)); err != nil {
			return nil, err
		}
		found, err := Items(part)
		if err != nil {
			return nil, err
		}
		if len(items) == 0 {
			assign(list, part)
		}
		items = append(items, found...)
	}
	if l.spansNamespaces() {
		items = l.withinCachedNamespaces(ctx, items)
	}
	if l.needsIndex() {
		var err error
		if items, err = l.selectedByIndex(ctx, items); err != nil {
			return nil, err
		}
	}
	objects := make([]runtime.Object, len(items))
	for i, obj := range items {
		objects[i] = obj
	}
	return items, meta.SetList(list, objects)
}

func (l *ListRead) cacheHolds(ctx context.Context, namespace string) bool {
	return !isOutsideCache(l.Reader.Client.cluster.GetCache().Get(ctx, client.ObjectKey{Namespace: namespace, Name: "-"}, Blank(l.item)))
}

// cachedNamespaces returns those that have an object of the kind, and the owner's. A
// cache cannot be asked for the full list.
func (l *ListRead) cachedNamespaces(ctx context.Context) ([]string, error) {
	all, err := l.listCache(ctx, Blank(l.Into), client.ListOptions{UnsafeDisableDeepCopy: new(true)})
	if err != nil {
		return nil, err
	}
	namespaces := map[string]bool{}
	for _, obj := range all {
		namespaces[obj.GetNamespace()] = true
	}
	if own := l.Reader.Subscriber.Key.Namespace; own != "" && l.cacheHolds(ctx, own) {
		namespaces[own] = true
	}
	return slices.Sorted(maps.Keys(namespaces)), nil
}

func (l *ListRead) withinCachedNamespaces(ctx context.Context, items []client.Object) []client.Object {
	holds := map[string]bool{}
	return slices.DeleteFunc(items, func(obj client.Object) bool {
		namespace := obj.GetNamespace()
		if _, asked := holds[namespace]; !asked {
			holds[namespace] = l.cacheHolds(ctx, namespace)
		}
		return !holds[namespace]
	})
}

// selectedByIndex keeps the items that the cache's index selects, and counts in Unindexed
// the new ones that have not reached the cache. An older one that the cache lacks is
// left out by its selector, and so is in no index.
func (l *ListRead) selectedByIndex(ctx context.Context, items []client.Object) ([]client.Object, error) {
	options := l.Options
	options.UnsafeDisableDeepCopy = new(true)
	unindexed := options
	unindexed.FieldSelector = nil
	cached, err := l.listCache(ctx, Blank(l.Into), unindexed)
	if err != nil {
		return nil, err
	}
	selected, err := l.listCache(ctx, Blank(l.Into), options)
	if err != nil {
		return nil, err
	}
	cachedByUID, selectedByUID := byUID(cached), byUID(selected)
	l.Unindexed = 0
	return slices.DeleteFunc(items, func(obj client.Object) bool {
		isNew := time.Since(obj.GetCreationTimestamp().Time).Abs() < UnseenRecheck
		if isNew && cachedByUID[obj.GetUID()] == nil && selectedByUID[obj.GetUID()] == nil {
			l.Unindexed++
		}
		return selectedByUID[obj.GetUID()] == nil
	}), nil
}
