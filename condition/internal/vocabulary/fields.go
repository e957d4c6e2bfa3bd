package vocabulary

import "strings"

// Role is what a field of a status tells, going by its name.
type Role uint8

// The roles, in the order in which they are best read.
const (
	Ignored       Role = iota
	Phase              // phase, state, health
	PartPhase          // the phase of a part of the object: syncStatus
	Flag               // ready
	PartFlag           // infrastructureReady
	FaultFlag          // paused, restartRequired
	Error              // failureMessage
	Counter            // readyMembers, to be compared with members
	TargetVersion      // targetVersion, to be compared with currentVersion
	Other              // perhaps a component with a phase of its own
	Reports            // one status for each controller or parent
	ReplicaCount       // readyReplicas
	Generation         // observedGeneration under another name
)

// RoleOf returns the role of a status field.
func RoleOf(name string) Role {
	switch name {
	case "phase", "state", "status", "health", "result", "compliant", "overallStatus", "printableStatus",
		"currentState", "currentStatus", "currentPhase", "lastObservedState", "Phase", "State", "Status":
		return Phase
	case "ready", "readyToUse", "isReady", "available", "healthy", "succeeded", "success", "pass", "passed",
		"synced", "reconciled", "provisioned", "applied", "valid", "deployed", "installed", "accepted":
		return Flag
	case "stage", "validation", "readiness", "availability":
		return PartPhase
	case "error", "errors", "errorMessage", "errorMsg", "errMsg", "errorReason", "failure", "failureMessage",
		"failureReason", "problems":
		return Error
	case "replicas", "readyReplicas", "availableReplicas", "readyInstances", "numberReady", "desiredNumberScheduled":
		return ReplicaCount
	case "updatedReplicas", "upToDateReplicas", "currentReplicas": // they mean little without the spec's partition
		return Ignored
	case "desiredVersion", "targetVersion":
		return TargetVersion
	case "ancestors", "parents", "ingress", "bindings", "statuses":
		return Reports
	case "conditions", "observedGeneration":
		return Ignored
	}
	if verb, ok := strings.CutSuffix(name, "Generation"); ok && generationVerbs.has(strings.TrimPrefix(verb, "last")) {
		return Generation
	}
	for _, prefix := range [...]string{"last", "prev", "desired", "target"} { // not the present state
		if strings.HasPrefix(name, prefix) {
			return Ignored
		}
	}
	for _, suffix := range [...]string{"Phase", "State", "Status", "Health", "Result"} {
		if strings.HasSuffix(name, suffix) {
			if strings.HasPrefix(name, "backup") { // a failed backup leaves the object ready
				return Ignored
			}
			return PartPhase
		}
	}
	if strings.HasSuffix(name, "Ready") {
		return PartFlag
	}
	if (strings.HasSuffix(name, "Error") || strings.HasSuffix(name, "Errors")) && !IsHistory(name) {
		return Error
	}
	if measure, _ := OfCounter(name); measure != Uncounted {
		return Counter
	}
	return Other
}

// RoleOfFlag returns the role of an Other field that holds true or false.
func RoleOfFlag(name string) Role {
	if first, rest := nextWord(name); first == "is" || first == "has" {
		name = rest
	}
	switch tone, whole := OfType(name); {
	case tone >= Busy && (whole || !IsHistory(name)):
		return FaultFlag
	case tone == Good && !strings.HasSuffix(name, "nabled"): // a setting, and not a finding
		return PartFlag
	}
	return Ignored
}

// IsHistory reports whether a field's name says that it tells of past events or
// side work, whose failures do not bear on the present.
func IsHistory(name string) bool {
	for word := range words(name) {
		if historyWords.has(strings.TrimSuffix(word, "s")) {
			return true
		}
	}
	return false
}
