package condition

import (
	"strings"

	"github.com/kubewait/kubewait/condition/internal/view"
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
	want, ok := firstNumber(spec, "replicas", "instances")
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

// readTally compares a counter such as readyMembers with desiredMembers or members.
func (e *evidence) readTally(status view.Value, name string) {
	ready, ok := status.NumberAt(name)
	if !ok {
		return
	}
	suffix := strings.TrimPrefix(name, "ready")
	unit := strings.ToLower(suffix[:1]) + suffix[1:]
	switch want, _ := firstNumber(status, "desired"+suffix, "total"+suffix, unit); {
	case ready < want && e.doubts(declared):
		e.doubt(declared, short("NotReady", ready, want, unit+" ready"))
	case ready >= want && want > 0:
		e.favour(hinted)
	}
}
