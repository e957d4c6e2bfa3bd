package readiness

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/test/envtest"
)

func TestMain(m *testing.M) { testbed.Main(m, envtest.Options{ControllerManager: true}) }

// audit drives one workload and judges every watch event of it. Each Met is
// checked against the Pods as they were at that event's revision of etcd.
type audit[T client.Object] struct {
	t      *testing.T
	obj    T
	events <-chan watch.Event
	// realised asserts that the Pods are as the workload's spec asks.
	realised func(T, []corev1.Pod)

	mu   sync.Mutex
	fate envtest.Fate // of Pods that are not ready yet
}

// start creates obj with its Pods held back.
func start[T client.Object](t *testing.T, obj T, list client.ObjectList, realised func(T, []corev1.Pod)) *audit[T] {
	t.Helper()
	testbed.RequireWorkloads(t)
	obj.SetNamespace(testbed.Namespace(t))
	obj.SetName("app")
	a := &audit[T]{t: t, obj: obj, realised: realised, fate: envtest.PodPending}
	testbed.SetPodFate(t, obj.GetNamespace(), func(pod *corev1.Pod) envtest.Fate {
		a.mu.Lock()
		defer a.mu.Unlock()
		if isReady(*pod) {
			return envtest.PodReady
		}
		return a.fate
	})
	// Without a version, the watch waits for a cache that an idle kind never advances.
	w, err := testbed.Client().Watch(t.Context(), list, client.InNamespace(obj.GetNamespace()),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	require.NoError(t, err)
	t.Cleanup(w.Stop)
	a.events = w.ResultChan()
	require.NoError(t, testbed.Client().Create(t.Context(), obj))
	return a
}

func (a *audit[T]) let(fate envtest.Fate) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fate = fate
}

// change holds new Pods back, and merges JSON into the spec.
func (a *audit[T]) change(spec string) {
	a.t.Helper()
	a.let(envtest.PodPending)
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{`+spec+`}}`))
	require.NoError(a.t, testbed.Client().Patch(a.t.Context(), a.obj, patch))
}

// until judges events up to the first, of the latest spec, with this state.
func (a *audit[T]) until(want condition.State) condition.Verdict {
	a.t.Helper()
	deadline := time.After(testbed.Patience)
	var v condition.Verdict
	var last T
	for {
		select {
		case <-deadline:
			require.FailNow(a.t, "no event was "+want.String(), "the last was %+v, of %v", v, last)
		case event := <-a.events:
			obj, ok := event.Object.(T)
			require.True(a.t, ok, "the watch ended: %v", event)
			last = obj
			if v = a.judge(obj); obj.GetGeneration() != a.obj.GetGeneration() {
				continue
			}
			if v.State == want {
				return v
			}
			assert.NotEqual(a.t, condition.Failed, v.State, "Failed on the way to %v: %s", want, v.Message)
		}
	}
}

// settle sees the workload wait for its held Pods, and then releases them.
func (a *audit[T]) settle() {
	a.t.Helper()
	a.until(condition.Pending)
	a.let(envtest.PodDefault)
	a.until(condition.Met)
}

// stall lets new Pods run but fail their probes, until one does.
func (a *audit[T]) stall() {
	a.t.Helper()
	a.let(envtest.PodUnready)
	testbed.Eventually(a.t, func(c *assert.CollectT) {
		var pods corev1.PodList
		require.NoError(c, testbed.Client().List(a.t.Context(), &pods, client.InNamespace(a.obj.GetNamespace())))
		assert.True(c, slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
			return pod.Status.Phase == corev1.PodRunning && !isReady(pod)
		}), "no Pod runs with failing probes")
	})
}

func (a *audit[T]) judge(obj T) condition.Verdict {
	v := condition.Ready().Evaluate(obj)
	a.t.Logf("generation %d: %v: %s", obj.GetGeneration(), v.State, v.Message)

	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	require.NoError(a.t, err)
	u := &unstructured.Unstructured{Object: content}
	gvk, err := testbed.Client().GroupVersionKindFor(obj)
	require.NoError(a.t, err)
	u.SetGroupVersionKind(gvk)
	assert.Equal(a.t, v, condition.Ready().Evaluate(u), "unstructured")

	if v.State == condition.Met {
		var pods corev1.PodList
		then := &metav1.ListOptions{ResourceVersion: obj.GetResourceVersion(), ResourceVersionMatch: metav1.ResourceVersionMatchExact}
		require.NoError(a.t, testbed.Client().List(a.t.Context(), &pods, &client.ListOptions{Namespace: obj.GetNamespace(), Raw: then}))
		require.Equal(a.t, obj.GetResourceVersion(), pods.ResourceVersion)
		a.realised(obj, pods.Items)
	}
	return v
}

func isReady(pod corev1.Pod) bool {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status == corev1.ConditionTrue
		}
	}
	return false
}
