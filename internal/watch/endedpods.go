package watch

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/conditionkey"
)

// podReplacers are the controllers that start another Pod in the place of one that has ended.
var podReplacers = []string{
	"apps/v1 DaemonSet", "apps/v1 ReplicaSet", "apps/v1 StatefulSet", "v1 ReplicationController",
}

// isLeftOut reports whether obj is an ended Pod that a selection under c ignores. An evicted Pod lies beside its
// successor until it is collected, and says nothing of whether its workload is ready. A Job's Pod does.
func isLeftOut(obj client.Object, c condition.Condition) bool {
	var phase string
	switch pod := obj.(type) {
	case *corev1.Pod:
		phase = string(pod.Status.Phase)
	case *unstructured.Unstructured:
		if pod.GetKind() == "Pod" && pod.GetAPIVersion() == "v1" {
			phase, _, _ = unstructured.NestedString(pod.Object, "status", "phase")
		}
	}
	if phase != string(corev1.PodFailed) && phase != string(corev1.PodSucceeded) {
		return false
	}
	controller := metav1.GetControllerOfNoCopy(obj)
	return controller != nil && slices.Contains(podReplacers, controller.APIVersion+" "+controller.Kind) &&
		conditionkey.AsksForReadyPods(c)
}
