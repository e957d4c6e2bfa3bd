package vocabulary

import "strings"

// wholes are the words that stand for all of an object, or for its controller's
// work on all of it, whatever its kind.
var wholes = index(map[Tone]string{
	Good: `all fully overall resource resources reconcile reconciliation sync remote condition is`,
})

// IsAboutWhole reports whether a condition type of several words speaks of a whole
// object of this kind, as ClusterReady and ReconcileSucceeded do for a RedisCluster,
// and not of a part, as StorageReady and ClusterNetworkReady do.
func IsAboutWhole(conditionType, kind string) bool {
	subject := conditionType[max(strings.LastIndexByte(conditionType, '/'), strings.LastIndexByte(conditionType, '.'))+1:]
	subject = strings.TrimSuffix(subject, "ToDate")
	if first, _ := nextWord(subject); first == "All" { // AllReplicasReady
		return true
	}
	for word, rest := nextWord(subject); hasWord(rest); word, rest = nextWord(rest) { // the last word is the verdict
		var b buffer
		if wholes[string(b.fold(word))] == Neutral && !hasThisWord(kind, word) {
			return false
		}
	}
	return true
}

func hasThisWord(text, want string) bool {
	for word, rest := nextWord(text); word != ""; word, rest = nextWord(rest) {
		if strings.EqualFold(word, want) {
			return true
		}
	}
	return false
}

// IsPhaseOfTask reports whether a field is named for the task itself, as jobStatus
// is in a RayJob, and so holds the phase of the whole object. A service's field of
// such a name, as clusterStatus, often tells of only one side of it.
func IsPhaseOfTask(field, kind string) bool {
	for _, suffix := range [...]string{"Phase", "State", "Status", "Result"} {
		if subject, ok := strings.CutSuffix(field, suffix); ok && len(subject) <= len(kind) {
			return strings.EqualFold(kind[len(kind)-len(subject):], subject) && IsTask(kind)
		}
	}
	return false
}

// RunsOnce reports whether a kind is a task that is not started again and again.
func RunsOnce(kind string) bool {
	repeats := hasThisWord(kind, "Cron") || hasThisWord(kind, "Scheduled") || hasThisWord(kind, "Recurring") ||
		hasThisWord(kind, "Scaled")
	return IsTask(kind) && !repeats
}

// EndsRunBadly reports the phases, short of Fatal, in which a task has ended without success.
func EndsRunBadly(phase string) bool {
	var b buffer
	switch string(b.fold(phase)) {
	case "error", "errored", "failure", "timeout", "timedout", "deadlineexceeded", "denied", "rejected", "terminated":
		return true
	}
	return false
}

// ContradictsReady reports the reasons that a True Ready condition cannot have
// if it is right. It is strict, as a healthy object's reason often names work
// ("WatchingResources") or a fault that is absent ("NoErrors").
func ContradictsReady(reason string) bool {
	switch reason {
	case "", "Ready", "Succeeded", "Available": // most are these
		return false
	case "Progressing", "ProgressingWithRetry", "InProgress", "Reconciling", "Creating", "Provisioning", "Initializing",
		"Updating", "Upgrading", "Deleting", "Pending", "Unavailable", "Unhealthy", "Degraded", "Stalled":
		return true
	}
	if strings.HasSuffix(reason, "NotReady") || strings.HasPrefix(reason, "FailedTo") {
		return true
	}
	namesFailure := strings.HasSuffix(reason, "Failed") || strings.HasSuffix(reason, "Failure") ||
		strings.HasSuffix(reason, "Error")
	return namesFailure && OfPhase(reason) >= Bad && !hasNegation(reason)
}

func hasNegation(text string) bool {
	for word, rest := nextWord(text); word != ""; word, rest = nextWord(rest) {
		if negates(word) {
			return true
		}
	}
	return false
}
