package readiness

import (
	"fmt"
	"strconv"

	"github.com/kubewait/kubewait/condition/internal/view"
	"github.com/kubewait/kubewait/condition/internal/vocabulary"
)

// firstNumber returns the number in the first of the named fields that has one.
func firstNumber(v view.Value, names ...string) (int64, bool) {
	for _, name := range names {
		if n, ok := v.NumberAt(name); ok {
			return n, true
		}
	}
	return 0, false
}

// isPartitioned reports whether the spec asks for only some of the replicas to be updated.
func isPartitioned(spec view.Value) bool {
	strategy := spec.Get("updateStrategy")
	return strategy.Int("partition") > 0 || strategy.Get("rollingUpdate").Int("partition") > 0
}

// readReplicaCounts gathers the evidence in counters that are modelled on those of the built-in workloads.
func (e *evidence) readReplicaCounts(spec, status view.Value) {
	want, ok := firstNumber(spec, "replicas", "instances", "size")
	if !ok {
		want, _ = firstNumber(status, "desiredReplicas", "desiredNumberScheduled", "replicas")
		if want == 0 && !selectsNothing(status) {
			e.readCountsWithoutTotal(status)
			return
		}
	}
	counted, highest := false, int64(0)
	for _, name := range [...]string{"readyReplicas", "availableReplicas", "readyInstances", "numberReady",
		"numberAvailable", "updatedReadyReplicas"} {
		if n, ok := status.NumberAt(name); ok {
			counted, highest = true, max(highest, n)
			if n < want {
				e.addObjection(tooFew("ReplicasNotReady", n, want, "replicas ready"))
				return
			}
		}
	}
	total, hasTotal := status.NumberAt("replicas")
	updated, ok := firstNumber(status, "updatedReplicas", "upToDateReplicas", "updatedNumberScheduled")
	switch {
	case ok && updated < want && !isPartitioned(spec):
		e.addObjection(tooFew("RollingOut", updated, want, "replicas updated"))
	case total > want && e.keepsDoubt(readyIsTrue):
		e.addDoubt(readyIsTrue, tooMany(total, want))
	case hasTotal && highest > total && e.keepsDoubt(readyIsTrue):
		e.addDoubt(readyIsTrue, counterAboveTotal("the number of ready replicas", highest, total))
	case highest > want && e.keepsDoubt(readyIsTrue):
		e.addDoubt(readyIsTrue, tooMany(highest, want))
	case counted && want > 0, want == 0 && status.Int("observedGeneration") > 0:
		e.addSupport(weak)
	case hasTotal && want > 0 && e.keepsDoubt(weak): // a zero counter is usually left out
		e.addDoubt(weak, tooFew("ReplicasNotReady", 0, want, "replicas ready"))
	}
}

// selectsNothing reports whether the controller has looked, and found no node or Pod to act on. As for a
// DaemonSet, nothing is then left to wait for.
func selectsNothing(status view.Value) bool {
	selected, ok := firstNumber(status, "desiredNumberScheduled", "matchedPods")
	return ok && selected == 0 && status.Int("observedGeneration") > 0
}

// readCountsWithoutTotal compares the ready replicas with the other counters, where nothing says how many are
// wanted. The ready count alone is no evidence, as it could be any share of the total.
func (e *evidence) readCountsWithoutTotal(status view.Value) {
	ready, _ := firstNumber(status, "readyReplicas", "availableReplicas")
	for _, name := range [...]string{"updatedReplicas", "upToDateReplicas", "currentReplicas", "replicas"} {
		switch other, ok := status.NumberAt(name); {
		case !ok:
		case other != ready && e.keepsDoubt(strong):
			e.addDoubt(strong, Verdict{Pending, "CountersDiffer",
				fmt.Sprintf("%d replicas are ready, but %s is %d", ready, name, other)})
		case other == ready && ready > 0:
			e.addSupport(weak)
		}
	}
}

func counterAboveTotal(counter string, have, total int64) Verdict {
	return Verdict{Pending, "CountersDiffer", fmt.Sprintf("%s is %d, but the total is %d", counter, have, total)}
}

// totalOf returns how many of a unit a status says there should be, or zero.
// sameUnit is false if the total is one of replicas, each of which may be several units.
func totalOf(status view.Value, unit string) (want int64, sameUnit bool) {
	for name := range status.Names {
		if vocabulary.IsTotal(name, unit) {
			want = max(want, status.Int(name))
		}
	}
	if want == 0 && (unit == "" || vocabulary.IsReplica(unit)) {
		want, _ = firstNumber(status, "replicas", "size")
		return want, false
	}
	return want, want > 0
}

// highestCount returns the highest of the counters of a unit, and how many there are.
func highestCount(status view.Value, unit string) (highest int64, counters int) {
	for name := range status.Names {
		measure, counted := vocabulary.OfCounter(name)
		if measure == vocabulary.Uncounted || measure == vocabulary.Lacking || counted != unit {
			continue
		}
		if n, ok := status.NumberAt(name); ok {
			highest, counters = max(highest, n), counters+1
		}
	}
	return highest, counters
}

// readCounter compares a counter such as healthyMembers with desiredMembers or members.
func (e *evidence) readCounter(status view.Value, name string) {
	have, ok := status.NumberAt(name)
	if !ok {
		return
	}
	measure, unit := vocabulary.OfCounter(name)
	if measure == vocabulary.Lacking {
		if have > 0 && e.keepsDoubt(readyIsTrue) {
			e.addDoubt(readyIsTrue, Verdict{Pending, "NotReady", name + " is " + strconv.FormatInt(have, 10)})
		}
		return
	}
	want, sameUnit := totalOf(status, unit)
	if want == 0 { // with no total, the counters must agree with each other
		highest, counters := highestCount(status, unit)
		if counters > 1 {
			want = highest
		}
	}
	switch {
	case have > want && sameUnit && e.keepsDoubt(readyIsTrue):
		e.addDoubt(readyIsTrue, counterAboveTotal(name, have, want))
	case have < want && measure == vocabulary.Updated:
		e.addObjection(counterBelowTotal("RollingOut", name, have, want))
	case have < want && e.keepsDoubt(readyIsTrue):
		e.addDoubt(readyIsTrue, counterBelowTotal("NotReady", name, have, want))
	case have >= want && measure == vocabulary.Working && (want > 0 || selectsNothing(status)):
		e.addSupport(weak)
	}
}

func counterBelowTotal(reason, name string, have, want int64) Verdict {
	return Verdict{Pending, reason, name + " is " + strconv.FormatInt(have, 10) + " of " + strconv.FormatInt(want, 10)}
}
