package envtest

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
)

const nodeName = "envtest"

// kubelet stands in for the scheduler and for the kubelet of the only Node.
type kubelet struct {
	core   corev1client.CoreV1Interface
	fate   func(*corev1.Pod) Fate
	claims cache.Store
}

func readyNode() *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   nodeName,
			Labels: map[string]string{corev1.LabelHostname: nodeName, corev1.LabelOSStable: "linux"},
		},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady"},
		}},
	}
}

// advance takes a Pod one step on.
func (k kubelet) advance(ctx context.Context, pod *corev1.Pod) error {
	pods := k.core.Pods(pod.Namespace)
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	var fate Fate
	switch {
	case pod.DeletionTimestamp != nil && finished:
		if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
			return nil // only finalizers hold it
		}
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		})
	case finished:
		return nil
	case pod.DeletionTimestamp != nil:
		fate = PodFailed // its containers are killed
	case pod.Spec.NodeName == "":
		if len(pod.Spec.SchedulingGates) > 0 || !k.claimsAreBound(pod) {
			return nil
		}
		return pods.Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: nodeName},
		}, metav1.CreateOptions{})
	default:
		fate = k.fate(pod.DeepCopy())
	}
	if !fate.apply(pod) {
		return nil
	}
	_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// claimsAreBound reports whether the scheduler would find all of the Pod's claims usable.
func (k kubelet) claimsAreBound(pod *corev1.Pod) bool {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		stored, _, _ := k.claims.GetByKey(pod.Namespace + "/" + volume.PersistentVolumeClaim.ClaimName)
		claim, exists := stored.(*corev1.PersistentVolumeClaim)
		if !exists || claim.Status.Phase != corev1.ClaimBound || claim.DeletionTimestamp != nil {
			return false
		}
	}
	return true
}
