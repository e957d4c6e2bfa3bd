package vocabulary

import "strings"

// Measure is what a counter in a status counts.
type Measure uint8

// The measures.
const (
	Uncounted Measure = iota
	Working           // readyMembers, healthyInstances
	Updated           // upToDateNodes
	Present           // currentPods
	Lacking           // unavailableReplicas
)

var measures = [...]struct {
	prefix  string
	measure Measure
}{
	{"ready", Working}, {"available", Working}, {"healthy", Working}, {"online", Working},
	{"updated", Updated}, {"upToDate", Updated},
	{"current", Present}, {"running", Present},
	{"unavailable", Lacking}, {"unready", Lacking}, {"notReady", Lacking}, {"unhealthy", Lacking},
}

// OfCounter splits a name such as healthyNodes into its measure and its unit, and returns Uncounted for any
// other name. The unit must be a word for replicas, except after "ready": availableAddresses tells of room,
// not of health.
func OfCounter(name string) (Measure, string) {
	for _, m := range &measures {
		if name == "" || name[0] != m.prefix[0] { // every unknown field comes through here
			continue
		}
		unit, ok := strings.CutPrefix(name, m.prefix)
		if ok && (IsReplica(unit) || m.prefix == "ready" && (unit == "" || isUpper(unit[0]))) {
			return m.measure, unit
		}
	}
	return Uncounted, ""
}

// IsReplica reports whether a unit is another word for replicas.
func IsReplica(unit string) bool {
	switch unit {
	case "Replicas", "Pods", "Nodes", "Members", "Instances", "Machines", "Workers", "Brokers", "Servers", "Agents",
		"WorkerReplicas", "ReplicaCount", "PodCount", "NodeCount", "MachineCount":
		return true
	}
	return false
}

// IsTotal reports whether a field says how many of a unit there should be.
func IsTotal(name, unit string) bool {
	if len(name) < len(unit) || !strings.EqualFold(name[len(name)-len(unit):], unit) {
		return false
	}
	switch name[:len(name)-len(unit)] {
	case "", "desired", "expected", "total", "matched":
		return true
	}
	return false
}
