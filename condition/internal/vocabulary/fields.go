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
	FaultFlag       // paused
	Error           // failureMessage
	Tally           // readyMembers, to be compared with members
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
	case "failed", "degraded", "stalled", "paused", "suspended", "progressing", "reconciling", "updating", "upgrading":
		return FaultFlag
	case "stage":
		return Aspect
	case "error", "errors", "errorMessage", "errorMsg", "errMsg", "failureMessage", "failureReason", "validationErrors":
		return Error
	case "replicas", "readyReplicas", "availableReplicas", "readyInstances", "numberReady", "desiredNumberScheduled":
		return Count
	case "lastObservedGeneration", "reconciledGeneration", "lastReconciledGeneration":
		return Generation
	case "ancestors", "parents", "ingress", "bindings", "statuses":
		return Reports
	case "conditions", "observedGeneration":
		return Ignored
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
	if unit, ok := strings.CutPrefix(name, "ready"); ok && isUpper(unit[0]) {
		return Tally
	}
	return Other
}

// IsRecord reports whether a field's name says that it tells of past events or
// side work, whose failures do not bear on the present.
func IsRecord(name string) bool {
	for word, rest := nextWord(name); word != ""; word, rest = nextWord(rest) {
		var b buffer
		if records[string(b.fold(strings.TrimSuffix(word, "s")))] != Neutral {
			return true
		}
	}
	return false
}
