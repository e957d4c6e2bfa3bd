package testbed

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// History has each stored version of the objects of one kind in a namespace. With it a
// test can assert what was never stored, whichever requests were made.
type History[T client.Object] struct {
	t testing.TB

	mu       sync.Mutex
	versions []T
	// err says why versions may be incomplete.
	err error
}

// RecordHistory follows the objects until the test ends. list is an empty list of T.
func RecordHistory[T client.Object](t testing.TB, list client.ObjectList, namespace string) *History[T] {
	t.Helper()
	// The watch cache serves this list. A watch from a newer version can fail while it waits for that cache.
	cached := &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	require.NoError(t, Client().List(t.Context(), list, cached))
	h := &History[T]{t: t}
	require.NoError(t, meta.EachListItem(list, func(obj runtime.Object) error {
		h.add(obj)
		return nil
	}))

	source := &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, from metav1.ListOptions) (watch.Interface, error) {
			return Client().Watch(ctx, list, &client.ListOptions{Namespace: namespace, Raw: &from})
		},
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(t.Context(), list.GetResourceVersion(), source)
	require.NoError(t, err)
	go func() {
		for event := range watcher.ResultChan() {
			h.add(event.Object)
		}
	}()
	return h
}

func (h *History[T]) add(obj runtime.Object) {
	h.mu.Lock()
	defer h.mu.Unlock()
	version, ok := obj.(T)
	if !ok {
		h.err = fmt.Errorf("the watch failed: %v", obj)
		return
	}
	h.versions = append(h.versions, version)
}

// UpTo returns the versions that have had last's name, from the oldest to last.
func (h *History[T]) UpTo(last T) (versions []T) {
	h.t.Helper()
	isLast := func(version T) bool { return version.GetResourceVersion() == last.GetResourceVersion() }
	Eventually(h.t, func(c *assert.CollectT) {
		h.mu.Lock()
		defer h.mu.Unlock()
		require.NoError(c, h.err)
		i := slices.IndexFunc(h.versions, isLast)
		require.GreaterOrEqual(c, i, 0, "the watch has not shown version %s", last.GetResourceVersion())
		versions = slices.Clone(h.versions[:i+1])
	})
	return slices.DeleteFunc(versions, func(version T) bool { return version.GetName() != last.GetName() })
}
