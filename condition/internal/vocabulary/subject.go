package vocabulary

import "strings"

// IsAboutWhole reports whether a condition type of several words speaks of a whole
// object of this kind, as ClusterReady and ReconcileSucceeded do for a RedisCluster,
// and not of a part, as StorageReady and ClusterNetworkReady do.
func IsAboutWhole(conditionType, kind string) bool {
	subject := strings.TrimSuffix(withoutDomain(conditionType), "ToDate")
	if first, _ := nextWord(subject); first == "All" { // AllReplicasReady
		return true
	}
	for word, rest := range words(subject) {
		// The last word says how things stand. Those before it say what is spoken of.
		if hasAnyWord(rest) && !wholeObjectWords.has(word) && !containsWord(kind, word) {
			return false
		}
	}
	return true
}

func containsWord(text, want string) bool {
	for word := range words(text) {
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
	repeats := containsWord(kind, "Cron") || containsWord(kind, "Scheduled") || containsWord(kind, "Recurring") ||
		containsWord(kind, "Scaled")
	return IsTask(kind) && !repeats
}

// IsFailedRun reports whether a phase says that a task has ended without success. It leaves out the phases
// that are Fatal for any kind.
func IsFailedRun(phase string) bool { return failedRunPhases.has(phase) }

// ContradictsReady reports whether a reason shows that a Ready condition is wrong to be True. It accepts few
// reasons as such, because a healthy object's reason often names work ("WatchingResources") or a fault that
// is absent ("NoErrors").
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
	for word := range words(text) {
		if negations.has(word) {
			return true
		}
	}
	return false
}
