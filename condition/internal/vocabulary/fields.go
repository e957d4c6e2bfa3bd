package vocabulary

import "strings"

// Role is what a field of a status tells, going by its name.
type Role uint8

// The roles, in the order in which they are best read.
const (
	Ignored    Role = iota
	Phase           // phase, state, health
	Aspect          // a phase for one side of the object: syncStatus
	Flag            // ready
	AspectFlag      // infrastructureReady
	FaultFlag       // paused, restartRequired
	Error           // failureMessage
	Tally           // readyMembers, to be compared with members
	Goal            // targetVersion, to be compared with currentVersion
	Other           // perhaps a component with a phase of its own
	Reports         // one status for each controller or parent
	Count           // readyReplicas
	Generation      // observedGeneration under another name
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
		return Aspect
	case "error", "errors", "errorMessage", "errorMsg", "errMsg", "errorReason", "failure", "failureMessage",
		"failureReason", "problems":
		return Error
	case "replicas", "readyReplicas", "availableReplicas", "readyInstances", "numberReady", "desiredNumberScheduled":
		return Count
	case "updatedReplicas", "upToDateReplicas", "currentReplicas": // they mean little without the spec's partition
		return Ignored
	case "desiredVersion", "targetVersion":
		return Goal
	case "ancestors", "parents", "ingress", "bindings", "statuses":
		return Reports
	case "conditions", "observedGeneration":
		return Ignored
	}
	if verb, ok := strings.CutSuffix(name, "Generation"); ok && generationVerbs.has(strings.TrimPrefix(verb, "last")) {
		return Generation
	}
	for _, prefix := range [...]string{"last", "prev", "desired", "target"} { // the past, or a wish
		if strings.HasPrefix(name, prefix) {
			return Ignored
		}
	}
	for _, suffix := range [...]string{"Phase", "State", "Status", "Health", "Result"} {
		if strings.HasSuffix(name, suffix) {
			if strings.HasPrefix(name, "backup") { // side work
				return Ignored
			}
			return Aspect
		}
	}
	if strings.HasSuffix(name, "Ready") {
		return AspectFlag
	}
	if (strings.HasSuffix(name, "Error") || strings.HasSuffix(name, "Errors")) && !IsRecord(name) {
		return Error
	}
	if measure, _ := OfCounter(name); measure != Uncounted {
		return Tally
	}
	return Other
}

// RoleOfFlag returns the role of an Other field that holds true or false.
func RoleOfFlag(name string) Role {
	if first, rest := nextWord(name); first == "is" || first == "has" {
		name = rest
	}
	switch tone, whole := OfType(name); {
	case tone >= Busy && (whole || !IsRecord(name)):
		return FaultFlag
	case tone == Good && !strings.HasSuffix(name, "nabled"): // a setting, and not a finding
		return AspectFlag
	}
	return Ignored
}

// IsRecord reports whether a field's name says that it tells of past events or
// side work, whose failures do not bear on the present.
func IsRecord(name string) bool {
	for word := range words(name) {
		if historyWords.has(strings.TrimSuffix(word, "s")) {
			return true
		}
	}
	return false
}
