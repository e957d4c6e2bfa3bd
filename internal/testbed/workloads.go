package testbed

import (
	"errors"
	"os"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/test/envtest"
)

type fateFunc = func(*corev1.Pod) envtest.Fate

var fates sync.Map // namespace → fateFunc

// RequireWorkloads skips the test if kube-controller-manager is not installed.
// With CI=true it fails instead.
func RequireWorkloads(t testing.TB) {
	t.Helper()
	switch err := suite.noWorkloads; {
	case err == nil:
	case errors.Is(err, envtest.ErrNoControllerManager) && os.Getenv("CI") != "true":
		t.Skipf("this test needs the real workload controllers: %v", err)
	default:
		t.Fatalf("this test needs the real workload controllers: %v", err)
	}
}

// SetPodFate decides what becomes of the namespace's Pods, until the next call
// for that namespace. It implies [RequireWorkloads].
func SetPodFate(t testing.TB, namespace string, fate func(*corev1.Pod) envtest.Fate) {
	t.Helper()
	RequireWorkloads(t)
	fates.Store(namespace, fate)
	// Holding the Pods keeps a finished test's workloads from using the CPU.
	t.Cleanup(func() { fates.Store(namespace, func(*corev1.Pod) envtest.Fate { return envtest.PodPending }) })
}

func podFate(pod *corev1.Pod) envtest.Fate {
	if fate, ok := fates.Load(pod.Namespace); ok {
		return fate.(fateFunc)(pod)
	}
	return envtest.PodDefault
}
