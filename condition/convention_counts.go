package condition

import (
	"strconv"

	"github.com/kubewait/kubewait/condition/internal/view"
	"github.com/kubewait/kubewait/condition/internal/vocabulary"
)

func firstNumber(v view.Value, names ...string) (int64, bool) {
	for _, name := range names {
		if n, ok := v.NumberAt(name); ok {
			return n, true
		}
	}
	return 0, false
}

func isPartitioned(spec view.Value) bool {
	strategy := spec.Get("updateStrategy")
	return strategy.Int("partition") > 0 || strategy.Get("rollingUpdate").Int("partition") > 0
}

// readCounts reads counters modelled on those of the built-in workloads.
func (e *evidence) readCounts(spec, status view.Value) {
	want, ok := firstNumber(spec, "replicas", "instances", "size")
	if !ok {
		if want, ok = firstNumber(status, "desiredReplicas", "desiredNumberScheduled", "replicas"); !ok || want == 0 {
			return
		}
	}
	counted := false
	for _, name := range [...]string{"readyReplicas", "availableReplicas", "readyInstances", "numberReady", "numberAvailable", "updatedReadyReplicas"} {
		if n, ok := status.NumberAt(name); ok {
			counted = true
			if n < want {
				e.oppose(short("ReplicasNotReady", n, want, "replicas ready"))
				return
			}
		}
	}
	total, totalled := status.NumberAt("replicas")
	updated, ok := firstNumber(status, "updatedReplicas", "upToDateReplicas", "updatedNumberScheduled")
	switch {
	case ok && updated < want && !isPartitioned(spec):
		e.oppose(short("RollingOut", updated, want, "replicas updated"))
	case total > want && e.doubts(declared):
		e.doubt(declared, surplus(total, want))
	case counted && want > 0, want == 0 && status.Int("observedGeneration") > 0:
		e.favour(hinted)
	case totalled && want > 0 && e.doubts(hinted): // a zero counter is usually left out
		e.doubt(hinted, short("ReplicasNotReady", 0, want, "replicas ready"))
	}
}

// totalOf returns how many of a unit a status says there should be, or zero.
func totalOf(status view.Value, unit string) (want int64) {
	for name := range status.Names {
		if vocabulary.IsTotal(name, unit) {
			want = max(want, status.Int(name))
		}
	}
	if want == 0 && (unit == "" || vocabulary.IsReplica(unit)) {
		want, _ = firstNumber(status, "replicas", "size")
	}
	return want
}

// readTally compares a counter such as healthyMembers with desiredMembers or members.
func (e *evidence) readTally(status view.Value, name string) {
	have, ok := status.NumberAt(name)
	measure, unit := vocabulary.OfCounter(name)
	if !ok || measure == vocabulary.Uncounted {
		return
	}
	if measure == vocabulary.Lacking {
		if have > 0 && e.doubts(declared) {
			e.doubt(declared, Verdict{Pending, "NotReady", name + " is " + strconv.FormatInt(have, 10)})
		}
		return
	}
	switch want := totalOf(status, unit); {
	case have < want && measure == vocabulary.Updated:
		e.oppose(tallyIs("RollingOut", name, have, want))
	case have < want && e.doubts(declared):
		e.doubt(declared, tallyIs("NotReady", name, have, want))
	case have >= want && want > 0 && measure == vocabulary.Working:
		e.favour(hinted)
	}
}

func tallyIs(reason, name string, have, want int64) Verdict {
	return Verdict{Pending, reason, name + " is " + strconv.FormatInt(have, 10) + " of " + strconv.FormatInt(want, 10)}
}
