package readiness

import (
	"cmp"
	"strconv"
)

var replicasReady = met("all replicas are ready")

// withCause adds the reason and message of an entry such as ReplicaFailure to v, if the entry is True.
func withCause(v Verdict, cause entry) Verdict {
	if cause.isTrue() {
		v.Message = Explain(v.Message, cause.reason(), cause.Str("message"))
		if v.State == Pending {
			v.Reason = cmp.Or(cause.reason(), v.Reason)
		}
	}
	return v
}

// replicaCounts judges the counters that Deployments and ReplicaSets share.
func (r *resource) replicaCounts(want int64) Verdict {
	if n := r.status.Int("readyReplicas"); n < want {
		return tooFew("ReplicasNotReady", n, want, "replicas ready")
	}
	if n := r.status.Int("availableReplicas"); n < want {
		return tooFew("ReplicasNotAvailable", n, want, "replicas available")
	}
	if n := r.status.Int("replicas"); n > want {
		return tooMany(n, want)
	}
	return replicasReady
}

func replicaSetReady(r resource) Verdict {
	if r.unobserved() {
		return notObserved
	}
	v := r.replicaCounts(r.Get("spec").IntOr("replicas", 1))
	if v.State == Met {
		return v
	}
	return withCause(v, r.entry("ReplicaFailure"))
}

// deploymentReady judges a Deployment by its counters. Its conditions will not do: Available is True in the
// middle of a rollout, and Progressing does not change during a scale.
func deploymentReady(r resource) Verdict {
	if r.unobserved() {
		return notObserved
	}
	spec := r.Get("spec")
	want := spec.IntOr("replicas", 1)
	total, updated := r.status.Int("replicas"), r.status.Int("updatedReplicas")
	var v Verdict
	switch {
	case updated < want && total > updated:
		v = tooFew("RollingOut", updated, want, "replicas updated")
	case total > updated:
		v = tooFew("RollingOut", total-updated, total, "replicas are old and still running")
	default:
		v = r.replicaCounts(want)
	}
	if v.State == Met {
		if updated >= want {
			return v
		}
		v = tooFew("RollingOut", updated, want, "replicas updated")
	}
	// A rollback inherits the missed deadline until it first makes progress. With
	// Recreate, that is only after the old Pods have gone, which can take minutes.
	failure := r.entry("ReplicaFailure")
	recreating := updated == 0 && !failure.isTrue() && spec.Get("strategy").Str("type") == "Recreate"
	if spec.Get("paused").IsTrue() {
		v = Verdict{Pending, "Paused", Explain(v.Message, "the rollout is paused")}
	} else if e := r.entry("Progressing"); e.isFalse() && e.reason() == "ProgressDeadlineExceeded" && !recreating {
		v = Verdict{Failed, e.reason(), Explain(v.Message, e.reason(), e.Str("message"))}
	}
	return withCause(v, failure)
}

const orderedReadyHint = "OrderedReady replaces no Pod while one is not ready, so a Pod of an earlier " +
	"revision that cannot start may have to be deleted"

const onDeleteHint = "the update strategy is OnDelete, so old Pods stay until they are deleted"

func statefulSetReady(r resource) Verdict {
	if r.unobserved() {
		return notObserved
	}
	spec := r.Get("spec")
	want, strategy := spec.IntOr("replicas", 1), spec.Get("updateStrategy")
	onDelete := strategy.Str("type") == "OnDelete"
	current, update := r.status.Str("currentRevision"), r.status.Str("updateRevision")
	partition := strategy.Get("rollingUpdate").Int("partition")
	// When a partitioned update is reverted, the Pods below the partition count
	// as updated, and would hide those above it that are not.
	if onDelete || partition < 0 || current == update && update != "" {
		partition = 0
	}
	total, updated := r.status.Int("replicas"), r.status.Int("updatedReplicas")
	ready, available := r.status.Int("readyReplicas"), r.status.Int("availableReplicas")
	switch {
	case onDelete && updated < min(total, want):
		return tooFew("OnDelete", updated, want, "replicas updated: "+onDeleteHint)
	case ready < want && update != "" && updated < total-partition && spec.Str("podManagementPolicy") != "Parallel":
		return tooFew("ReplicasNotReady", ready, want, "replicas ready: "+orderedReadyHint)
	case ready < want:
		return tooFew("ReplicasNotReady", ready, want, "replicas ready")
	case total > want:
		return tooMany(total, want)
	case updated < want-partition:
		return tooFew("RollingOut", updated, want-partition, "replicas updated")
	case available < want && (available > 0 || spec.Int("minReadySeconds") > 0):
		return tooFew("ReplicasNotAvailable", available, want, "replicas available")
	case !onDelete && partition == 0 && want > 0 && current != update:
		return Verdict{Pending, "RollingOut", "revision " + update + " is not the current one yet"}
	}
	return replicasReady
}

// daemonSetReady judges a DaemonSet by its counters. It ignores numberMisscheduled, which a NoSchedule taint
// keeps above zero for good.
func daemonSetReady(r resource) Verdict {
	want := r.status.Int("desiredNumberScheduled")
	if !r.hasObservedGeneration && (r.Generation > 0 || want == 0) {
		return notObserved
	}
	if n := r.status.Int("currentNumberScheduled"); n < want {
		return tooFew("PodsNotScheduled", n, want, "Pods scheduled")
	}
	if n := r.status.Int("updatedNumberScheduled"); n < want {
		if r.Get("spec").Get("updateStrategy").Str("type") == "OnDelete" {
			return tooFew("OnDelete", n, want, "Pods updated: "+onDeleteHint)
		}
		return tooFew("RollingOut", n, want, "Pods updated")
	}
	if n := r.status.Int("numberReady"); n < want {
		return tooFew("PodsNotReady", n, want, "Pods ready")
	}
	if n := r.status.Int("numberAvailable"); n < want {
		return tooFew("PodsNotAvailable", n, want, "Pods available")
	}
	return met("all Pods are ready")
}

func jobReady(r resource) Verdict {
	complete := false
	for item := range r.status.Get("conditions").Items {
		switch e := entryOf(item); {
		case !e.isTrue():
		case e.conditionType == "Failed", e.conditionType == "FailureTarget":
			return e.verdict(Failed)
		case e.conditionType == "Complete":
			complete = true
		}
	}
	if complete {
		return met("is complete")
	}
	spec := r.Get("spec")
	v := tooFew("Running", r.status.Int("succeeded"), spec.IntOr("completions", 1), "completions")
	v.Message += ", " + strconv.FormatInt(r.status.Int("active"), 10) + " Pods active"
	if failed := r.status.Int("failed"); failed > 0 {
		v.Message += ", " + strconv.FormatInt(failed, 10) + " failed"
	}
	if spec.Get("suspend").IsTrue() {
		return Verdict{Pending, "Suspended", Explain("is suspended", v.Message)}
	}
	return v
}
