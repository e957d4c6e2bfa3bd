package readiness

import (
	"cmp"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/condition/internal/view"
)

// isFinishedPod reports whether the object is a Pod that has succeeded or failed. That phase is final
// whatever the generation, because no kubelet comes back to observe a later one.
func isFinishedPod(kind schema.GroupKind, status view.Value) bool {
	phase := status.Str("phase")
	return kind == schema.GroupKind{Kind: "Pod"} && (phase == "Succeeded" || phase == "Failed")
}

func podReady(r resource) Verdict {
	phase := r.status.Str("phase")
	switch phase {
	case "Succeeded":
		return met("has succeeded")
	case "Failed":
		reason, message := containerProblem(r.status)
		own := r.status.Str("reason")
		return Verdict{Failed, cmp.Or(own, reason, "PodFailed"), Explain("has failed", own, r.status.Str("message"), message)}
	}
	conditions := r.status.Get("conditions")
	v := r.require(conditions, "Ready")
	if v.State == Met && phase == "Running" || v.Reason == reasonStale {
		return v
	}
	if e := findEntry(conditions, "PodScheduled"); e.isFalse() {
		return e.verdict(Pending)
	}
	if reason, message := containerProblem(r.status); message != "" {
		return Verdict{Pending, reason, message}
	}
	if v.State == Pending {
		return v
	}
	return phaseVerdict(r, Pending)
}

// containerProblem describes a container that is waiting or has failed, and returns empty strings if there is
// none. It prefers a container with a fault to one that is merely starting.
func containerProblem(status view.Value) (reason, message string) {
	for _, list := range [...]string{"initContainerStatuses", "containerStatuses"} {
		for container := range status.Get(list).Items {
			state := container.Get("state")
			detail, code := state.Get("waiting"), state.Get("terminated").Int("exitCode")
			if code != 0 {
				detail = state.Get("terminated")
			}
			cause := detail.Str("reason")
			starting := cause == "ContainerCreating" || cause == "PodInitializing"
			if !detail.Exists() || starting && message != "" {
				continue
			}
			what := " is waiting"
			if code != 0 {
				what = " exited with code " + strconv.FormatInt(code, 10)
			}
			reason = cmp.Or(cause, "ContainersNotReady")
			message = Explain("container "+container.Str("name")+what, cause, Clip(detail.Str("message")))
			if !starting {
				return reason, message
			}
		}
	}
	return reason, message
}
