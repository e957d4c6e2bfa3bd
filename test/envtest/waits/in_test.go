package waits

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

// workload is an operator's connection to a second API server.
type workload struct {
	cluster.Cluster
	t        *testing.T
	requests *testbed.Recorder
	stop     context.CancelFunc
	// These count what the operator has open there, and has put on that cache's informers.
	openWatches, handlers atomic.Int64
}

func (w *workload) GetCache() cache.Cache { return countingCache{w.Cluster.GetCache(), &w.handlers} }

type countingCache struct {
	cache.Cache
	handlers *atomic.Int64
}

func (c countingCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := c.Cache.GetInformer(ctx, obj, opts...)
	return countingInformer{informer, c.handlers}, err
}

type countingInformer struct {
	cache.Informer
	handlers *atomic.Int64
}

func (i countingInformer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	i.handlers.Add(1)
	return i.Informer.AddEventHandler(h)
}

func (i countingInformer) RemoveEventHandler(r toolscache.ResourceEventHandlerRegistration) error {
	i.handlers.Add(-1)
	return i.Informer.RemoveEventHandler(r)
}

type countedBody struct {
	io.ReadCloser
	closed func()
}

func (b countedBody) Close() error {
	b.closed()
	return b.ReadCloser.Close()
}

func connect(t *testing.T, plane *envtest.ControlPlane) *workload {
	w := &workload{t: t, requests: &testbed.Recorder{}}
	w.requests.Intercept(testbed.Match{Verb: "watch"}, func(_ context.Context, _ testbed.Request, send testbed.Send) (*http.Response, error) {
		response, err := send()
		if err == nil {
			w.openWatches.Add(1)
			response.Body = countedBody{response.Body, sync.OnceFunc(func() { w.openWatches.Add(-1) })}
		}
		return response, err
	})
	var err error
	w.Cluster, err = cluster.New(w.requests.Wrap(plane.Config()))
	require.NoError(t, err)
	var ctx context.Context
	ctx, w.stop = context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- w.Start(ctx) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
	require.True(t, w.GetCache().WaitForCacheSync(ctx))
	return w
}

// configMap is in the namespace that every cluster has, and is named for the test's own.
func (*workload) configMap(s space) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: s.ns}}
}

func (w *workload) onConfigMap(s space, c condition.Condition, wait waitfor.Wait) func(*ownerv1.Owner) waitfor.Wait {
	return on(func() waitfor.Subject { return waitfor.In(w, waitfor.Object(w.configMap(s), c)) }, wait)
}

func (w *workload) awaitCount(count *atomic.Int64, want int64) {
	w.t.Helper()
	testbed.Eventually(w.t, func(c *assert.CollectT) { assert.Equal(c, want, count.Load()) })
}

func TestWaitsInAnotherCluster(t *testing.T) {
	t.Parallel()
	plane, err := envtest.Start(t.Context(), envtest.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	admin, err := client.New(plane.Config(), client.Options{})
	require.NoError(t, err)

	for _, mode := range []waitfor.Mode{waitfor.Await(), waitfor.Reschedule(reschedule.Every(time.Second)), waitfor.Poll(time.Second)} {
		t.Run(mode.String()+" reads there and not here", func(t *testing.T) {
			s := newSpace(t)
			w := connect(t, plane)
			s.create(w.configMap(s))
			s.start(setup{wait: w.onConfigMap(s, condition.Exists(), waitfor.Wait{Mode: mode, Timeout: time.Hour}), filtered: true})
			s.createOwner("a")
			s.awaitReason("a", waitfor.ReasonWaiting)
			require.NoError(t, admin.Create(t.Context(), w.configMap(s)))
			s.awaitReason("a", waitfor.ReasonMet)
			if mode == waitfor.Await() {
				require.NoError(t, admin.Delete(t.Context(), w.configMap(s)))
				s.awaitReason("a", waitfor.ReasonWaiting)
			}
		})
	}

	t.Run("out of reach is a failed check", func(t *testing.T) {
		s := newSpace(t)
		w := connect(t, plane)
		s.start(setup{wait: w.onConfigMap(s, condition.Deleted(), waitfor.Wait{})})
		owner := s.createOwner("a")
		s.awaitReason("a", waitfor.ReasonMet)
		reconnect := w.requests.Intercept(testbed.Match{}, testbed.Drop())
		s.touch(owner)
		s.awaitReason("a", waitfor.ReasonCheckFailed)
		reconnect()
		s.awaitReason("a", waitfor.ReasonMet)
	})

	watching := func(t *testing.T, options []waitfor.Option) (space, *workload, *ownerv1.Owner) {
		s := newSpace(t)
		w := connect(t, plane)
		op := s.start(setup{wait: w.onConfigMap(s, condition.Exists(), waitfor.Wait{}), options: options})
		owner := s.createOwner("a")
		s.awaitReason("a", waitfor.ReasonWaiting)
		op.settle()
		assert.Positive(t, w.openWatches.Load())
		return s, w, owner
	}
	t.Run("watches end with the cluster", func(t *testing.T) {
		s, w, _ := watching(t, nil)
		w.stop()
		assert.Contains(t, s.awaitReason("a", waitfor.ReasonCheckFailed).Message, "has been stopped")
		w.awaitCount(&w.openWatches, 0)
		w.awaitCount(&w.handlers, 0)
	})
	t.Run("the handler goes with the last wait", func(t *testing.T) {
		s, w, owner := watching(t, nil)
		w.awaitCount(&w.handlers, 1)
		s.remove(owner)
		w.awaitCount(&w.handlers, 0)
		w.awaitCount(&w.openWatches, 1) // The informer is the cluster's.
	})
	t.Run("without cache, the watch goes with the last wait", func(t *testing.T) {
		s, w, owner := watching(t, []waitfor.Option{waitfor.WithoutCache(&corev1.ConfigMap{})})
		s.remove(owner)
		w.awaitCount(&w.openWatches, 0)
	})
}

func TestAClusterThatNeverAnswersFreesTheWorker(t *testing.T) {
	s := newSpace(t)
	w := connect(t, testbed.Plane())
	released := make(chan struct{})
	defer close(released)
	w.requests.Intercept(testbed.Match{}, func(ctx context.Context, _ testbed.Request, _ testbed.Send) (*http.Response, error) {
		select {
		case <-ctx.Done():
		case <-released:
		}
		return nil, testbed.ErrDropped
	})
	s.start(setup{wait: w.onConfigMap(s, condition.Exists(), waitfor.Wait{})})
	s.createOwner("a")
	assert.Contains(t, s.awaitReason("a", waitfor.ReasonCheckFailed).Message, "did not answer")
}
