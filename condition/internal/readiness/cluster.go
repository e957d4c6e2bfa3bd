package readiness

import (
	"encoding/json"

	"github.com/kubewait/kubewait/condition/internal/view"
)

func namespaceReady(r resource) Verdict {
	if r.status.Str("phase") == "Active" {
		return met("is active")
	}
	return phaseVerdict(r, Pending)
}

func nodeReady(r resource) Verdict {
	if e := r.entry("NetworkUnavailable"); e.isTrue() {
		return e.verdict(Pending)
	}
	return r.require(r.status.Get("conditions"), "Ready")
}

// quotaReady judges a ResourceQuota. It waits for the usage to be computed, because until then admission
// refuses what the quota covers.
func quotaReady(r resource) Verdict {
	hard := r.Get("spec").Get("hard")
	for name := range hard.Names {
		if r.status.Get("hard").Str(name) != hard.Str(name) || !r.status.Get("used").Get(name).Exists() {
			return Verdict{Pending, "NotObserved", "its usage has not been computed for the current limits yet"}
		}
	}
	return met("is enforced")
}

// crdReady judges a CustomResourceDefinition, which is Met once it is established.
func crdReady(r resource) Verdict {
	if e := r.entry("NamesAccepted"); e.isFalse() {
		if observed, behind := e.Behind(r.Generation); behind {
			return stale("condition NamesAccepted", observed, r.Generation)
		}
		return e.verdict(Failed)
	}
	if e := r.entry("Terminating"); e.isTrue() {
		return e.verdict(Pending)
	}
	// Established is set once, so its own observedGeneration may lag for good.
	switch e := r.entry("Established"); {
	case e.isTrue():
		return met("is established")
	case e.Exists():
		return e.verdict(Pending)
	}
	return unreported("Established")
}

func apiServiceReady(r resource) Verdict { return r.require(r.status.Get("conditions"), "Available") }

// disruptionBudgetReady judges a PodDisruptionBudget. It is Met once its controller has synced it, even if it
// allows no disruption.
func disruptionBudgetReady(r resource) Verdict {
	if e := r.entry("DisruptionAllowed"); e.isFalse() && e.reason() == "SyncFailed" {
		return e.verdict(Pending)
	}
	if !r.hasObservedGeneration {
		return notObserved
	}
	return met("is in force")
}

// autoscalerReady judges a HorizontalPodAutoscaler of any version.
func autoscalerReady(r resource) Verdict {
	conditions := r.status.Get("conditions")
	if conditions.Len() == 0 { // autoscaling/v1 has no such field
		var list []any
		text := r.Get("metadata").Get("annotations").Str("autoscaling.alpha.kubernetes.io/conditions")
		if text == "" || json.Unmarshal([]byte(text), &list) != nil {
			return notObserved
		}
		conditions = view.Of(list)
	}
	if v := r.require(conditions, "AbleToScale"); v.State != Met {
		return v
	}
	v := r.require(conditions, "ScalingActive")
	if v.Reason == "ScalingDisabled" {
		return met("is idle: its target is scaled to zero")
	}
	return v
}

func signingRequestReady(r resource) Verdict {
	for _, conditionType := range [...]string{"Denied", "Failed"} {
		if e := r.entry(conditionType); e.isTrue() {
			return e.verdict(Failed)
		}
	}
	switch {
	case r.status.Str("certificate") != "":
		return met("is issued")
	case r.entry("Approved").isTrue():
		return Verdict{Pending, "NotIssued", "is approved, but not issued yet"}
	}
	return Verdict{Pending, "NotApproved", "is not approved yet"}
}

func resourceClaimReady(r resource) Verdict {
	if !r.status.Get("allocation").Exists() {
		return Verdict{Pending, "NotAllocated", "is not allocated yet: that happens when a Pod that uses it is scheduled"}
	}
	for device := range r.status.Get("devices").Items {
		if e := findEntry(device.Get("conditions"), "Ready"); e.Exists() && !e.isTrue() {
			return inPart("device", device.Str("device"), e.verdict(Pending))
		}
	}
	return met("is allocated")
}
