package scenario

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
)

// A change is one state of an object, as a watch reported it.
type change struct {
	object client.Object
	gone   bool
	seen   time.Time
}

func (c change) String() string { return fmt.Sprintf("%T %s", c.object, c.object.GetName()) }

func (c change) isDeletion() bool { return c.gone || c.object.GetDeletionTimestamp() != nil }

func (c change) isOfBackup() bool {
	_, isJob := c.object.(*batchv1.Job)
	return isJob || c.object.GetLabels()["job-name"] != ""
}

// A history has every change in a namespace, so that no check depends on when it looks.
type history struct {
	mu sync.Mutex
	// changes is keyed by etcd's revision, which orders them across kinds.
	changes map[int]change
	broken  error
}

func record(t testing.TB, c client.WithWatch, namespace string) *history {
	h := &history{changes: map[int]change{}}
	for _, list := range []client.ObjectList{
		&v1.DatabaseList{}, &corev1.SecretList{}, &corev1.ServiceList{}, &policyv1.PodDisruptionBudgetList{},
		&appsv1.StatefulSetList{}, &corev1.PodList{}, &corev1.PersistentVolumeClaimList{}, &batchv1.JobList{},
	} {
		// The watch cache serves this list, so a watch from its version need not wait for that cache.
		require.NoError(t, c.List(t.Context(), list, &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}}))
		watcher, err := watchtools.NewRetryWatcherWithContext(t.Context(), list.GetResourceVersion(), &toolscache.ListWatch{
			WatchFuncWithContext: func(ctx context.Context, from metav1.ListOptions) (watch.Interface, error) {
				return c.Watch(ctx, list, &client.ListOptions{Namespace: namespace, Raw: &from})
			},
		})
		require.NoError(t, err)
		go func() {
			for event := range watcher.ResultChan() {
				h.add(event)
			}
		}()
	}
	return h
}

func (h *history) add(event watch.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	obj, ok := event.Object.(client.Object)
	if !ok {
		h.broken = fmt.Errorf("a watch failed: %v", event.Object)
		return
	}
	revision, err := strconv.Atoi(obj.GetResourceVersion())
	if err != nil {
		h.broken = err
	}
	h.changes[revision] = change{object: obj, gone: event.Type == watch.Deleted, seen: time.Now()}
}

func (h *history) inOrder() []change {
	h.mu.Lock()
	defer h.mu.Unlock()
	var changes []change
	for _, revision := range slices.Sorted(maps.Keys(h.changes)) {
		changes = append(changes, h.changes[revision])
	}
	return changes
}

// allIsGone is Met once the history has the end of every object but the backup's and the claims.
func (h *history) allIsGone(context.Context) (condition.Verdict, error) {
	last := map[types.UID]change{}
	for _, c := range h.inOrder() {
		last[c.object.GetUID()] = c
	}
	for _, c := range last {
		if _, isClaim := c.object.(*corev1.PersistentVolumeClaim); !c.gone && !c.isOfBackup() && !isClaim {
			return condition.Verdict{State: condition.Pending, Message: c.String() + " is left"}, h.err()
		}
	}
	return condition.Verdict{State: condition.Met}, h.err()
}

func (h *history) err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.broken
}
