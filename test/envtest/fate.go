package envtest

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Fate is what becomes of a Pod. See Options.PodFate.
type Fate int

const (
	// PodDefault is PodSucceeded for a Job's Pod and PodReady for any other.
	PodDefault Fate = iota
	// PodPending leaves the Pod as it is. A new one stays in phase Pending.
	PodPending
	// PodReady runs the Pod with all its containers ready.
	PodReady
	// PodUnready runs the Pod with its readiness probes failing.
	PodUnready
	// PodSucceeded ends the Pod with exit code 0, for good.
	PodSucceeded
	// PodFailed ends the Pod with exit code 1, for good. A ReplicaSet replaces
	// such a Pod at once, so use PodUnready for a rollout that is stuck.
	PodFailed
)

func defaultFate(pod *corev1.Pod) Fate {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.APIVersion == "batch/v1" && owner.Kind == "Job" {
		return PodSucceeded
	}
	return PodReady
}

// apply gives the Pod the status that a kubelet would report, and says whether
// that changed anything.
func (f Fate) apply(pod *corev1.Pod) bool {
	if f == PodDefault {
		f = defaultFate(pod)
	}
	now := metav1.Now()
	phase, reason := corev1.PodRunning, ""
	state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
	switch f {
	case PodReady:
	case PodUnready:
		reason = "ContainersNotReady"
	case PodSucceeded:
		phase, reason, state = corev1.PodSucceeded, "PodCompleted", exited(0, "Completed", now)
	case PodFailed:
		phase, reason, state = corev1.PodFailed, "PodFailed", exited(1, "Error", now)
	default:
		return false
	}
	ready := f == PodReady
	readinessChanged := setCondition(pod, corev1.PodReady, ready, reason, now)
	if !readinessChanged && pod.Status.Phase == phase {
		return false
	}

	setCondition(pod, corev1.PodScheduled, true, "", now)
	setCondition(pod, corev1.PodInitialized, true, "", now)
	setCondition(pod, corev1.ContainersReady, ready, reason, now)
	pod.Status.Phase = phase
	if pod.Status.StartTime == nil {
		pod.Status.StartTime = &now
	}
	pod.Status.ContainerStatuses = nil
	for _, c := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, Ready: ready, Started: new(state.Running != nil), State: state,
		})
	}
	return true
}

func exited(code int32, reason string, now metav1.Time) corev1.ContainerState {
	return corev1.ContainerState{
		Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, StartedAt: now, FinishedAt: now},
	}
}

// setCondition reports whether the condition's status changed.
func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, holds bool, reason string, now metav1.Time) bool {
	want := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, LastTransitionTime: now}
	if holds {
		want.Status = corev1.ConditionTrue
	}
	for i := range pod.Status.Conditions {
		have := &pod.Status.Conditions[i]
		if have.Type != kind {
			continue
		}
		if have.Status == want.Status {
			have.Reason = reason
			return false
		}
		*have = want
		return true
	}
	pod.Status.Conditions = append(pod.Status.Conditions, want)
	return true
}
