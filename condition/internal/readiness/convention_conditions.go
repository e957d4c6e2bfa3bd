package readiness

import (
	"slices"
	"strings"

	"github.com/kubewait/kubewait/condition/internal/view"
	"github.com/kubewait/kubewait/condition/internal/vocabulary"
)

// isOneOf reports whether text is one of the words, in any letter case.
func isOneOf(text string, words ...string) bool {
	for _, word := range words {
		if len(word) == len(text) && strings.EqualFold(text, word) {
			return true
		}
	}
	return false
}

func endsIn(text string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(text, suffix) })
}

// readConditions gathers the evidence in a list of conditions. It reads Ready first, because that gives the
// best message and decides how much the other entries matter.
func (e *evidence) readConditions(list view.Value) {
	var current bool // Ready names the current generation
	others := 0
	for item := range list.Items {
		conditionType := item.Str("type")
		if !isOneOf(conditionType, "Ready") {
			others++
			continue
		}
		c := entry{item, conditionType, item.Str("status")}
		switch observed, behind := c.Behind(e.generation); {
		case behind:
			e.addObjection(stale("condition "+conditionType, observed, e.generation))
		case c.isTrue() && !vocabulary.ContradictsReady(c.reason()):
			e.addSupport(readyIsTrue)
			current = observed > 0
		case c.isFalse() && isOneOf(c.reason(), "Failed", "Denied") && vocabulary.RunsOnce(e.kind):
			e.objectTo(c, Failed)
		default:
			e.objectTo(c, Pending)
		}
	}
	if others == 0 {
		return
	}
	for item := range list.Items {
		if conditionType := item.Str("type"); !isOneOf(conditionType, "Ready") {
			e.readCondition(entry{item, conditionType, item.Str("status")}, current)
		}
	}
}

// readCondition gathers the evidence in one entry other than Ready. readyIsCurrent says that Ready is True
// and names the current generation.
func (e *evidence) readCondition(c entry, readyIsCurrent bool) {
	tone, whole := vocabulary.OfType(c.conditionType)
	// Cluster API says by its severity that a False entry is an error, whatever its type.
	if c.isFalse() && tone < vocabulary.Bad && isOneOf(c.Str("severity"), "Error") {
		if _, behind := c.Behind(e.generation); !behind {
			e.objectTo(c, Pending)
		}
	}
	if isWarning(c.conditionType) {
		return
	}
	if !isOneOf(c.status, "True", "False", "Unknown") && vocabulary.OfPhase(c.status) >= vocabulary.Busy &&
		e.keepsDoubt(readyIsTrue) {
		e.addDoubt(readyIsTrue, c.verdict(Pending)) // some write a phase, such as InProgress, for the status
	}
	if tone == vocabulary.Neutral {
		e.readReason(c)
		return
	}
	if tone >= vocabulary.Busy && c.isFalse() {
		e.readAbsentFault(c)
		return
	}
	if observed, behind := c.Behind(e.generation); behind {
		// Controllers often leave an entry alone once it has served its purpose.
		if !readyIsCurrent && (whole || tone >= vocabulary.Busy || e.support != readyIsTrue) ||
			whole && tracksSpec(c.conditionType) {
			e.addObjection(stale("condition "+c.conditionType, observed, e.generation))
		}
		return
	}
	switch {
	case tone >= vocabulary.Busy:
		e.readFault(c, tone, whole)
	case !c.isTrue():
		e.readUnmet(c, tone, whole)
	case tone == vocabulary.Step:
	case tone == vocabulary.Live:
		// Ansible operators keep Running True, and tell the outcome by its reason.
		if reason := vocabulary.OfPhase(c.reason()); reason != vocabulary.Good && e.resolveLive(tone) == vocabulary.Busy {
			e.objectTo(c, Pending)
		} else if reason != vocabulary.Live && (whole || vocabulary.IsAboutWhole(c.conditionType, e.kind)) {
			e.addSupport(weak)
		}
	case isOneOf(c.conditionType, "Complete", "Completed", "Finished") && e.isFinalFailure(c.reason()):
		e.objectTo(c, Failed)
	case strings.HasSuffix(c.conditionType, "Created"): // what has been created need not work yet
	case isOneOf(c.conditionType, "Synced") && c.reason() == "ReconcileSuccess": // Crossplane's, which comes before Ready
	case whole && !tracksSpec(c.conditionType) &&
		!isOneOf(c.conditionType, "Admitted", "Installed", "Deployed", "Configured", "Valid"):
		e.addSupport(strong)
	case vocabulary.IsTask(e.kind): // a task is accepted, and its parts are ready, long before its end
		if vocabulary.IsAboutWhole(c.conditionType, e.kind) &&
			endsIn(c.conditionType, "Complete", "Completed", "Succeeded", "Successful", "Finished", "Ready") {
			e.addSupport(weak)
		}
	case whole, vocabulary.IsAboutWhole(c.conditionType, e.kind):
		e.addSupport(weak)
	case e.readyPart == "":
		e.readyPart = c.conditionType
	}
}

// isFinalFailure reports whether a phase or reason says that waiting will not
// help. A service may recover from Error, but what runs once has ended in it.
func (e *evidence) isFinalFailure(text string) bool {
	return vocabulary.OfPhase(text) == vocabulary.Fatal || vocabulary.IsFailedRun(text) && vocabulary.RunsOnce(e.kind)
}

// isWarning reports whether a condition's type or a field's name is one such as Warning or NoWarnings. Those
// never stand in the way of readiness.
func isWarning(conditionType string) bool {
	singular := strings.TrimSuffix(conditionType, "s")
	return isOneOf(singular[max(len(singular)-len("warning"), 0):], "warning")
}

// readReason judges an entry by its reason, because its type is not known and so True may be good or bad. The
// reason can raise a doubt. It gives no support, as the success may be that of any small part.
func (e *evidence) readReason(c entry) {
	if _, behind := c.Behind(e.generation); behind || e.support == readyIsTrue {
		return
	}
	tone := vocabulary.OfPhase(c.reason())
	hasFailed := tone == vocabulary.Fatal || namesError(c.reason())
	isUnderWay := tone == vocabulary.Busy && !c.isTrue()
	if (hasFailed || isUnderWay) && e.keepsDoubt(strong) {
		e.addDoubt(strong, c.verdict(Pending))
	}
}

// namesError reports whether a reason says that there was an error, as ReconcileError does and NoError does
// not.
func namesError(reason string) bool {
	return strings.Contains(reason, "Error") && vocabulary.OfPhase(reason) >= vocabulary.Bad
}

// tracksSpec reports whether a condition of this type says that the current spec is applied. Such a condition
// can contradict a True Ready, which may tell only that the old state still works.
func tracksSpec(conditionType string) bool {
	return isOneOf(conditionType, "Synced", "Reconciled", "UpToDate", "Applied", "Programmed", "Accepted", "ResolvedRefs")
}

// partTracksSpec is tracksSpec for a part: ConfigApplied, MachinesUpToDate.
func partTracksSpec(conditionType string) bool {
	return endsIn(conditionType, "Synced", "Reconciled", "UpToDate", "Applied") && !vocabulary.IsHistory(conditionType)
}

// readFault reads an entry that tells of trouble or work, such as Degraded or Reconciling, and is not False.
func (e *evidence) readFault(c entry, tone vocabulary.Tone, whole bool) {
	switch {
	case !c.isTrue() && (c.status != "" || tone < vocabulary.Bad): // some list a fault only while it holds
		if (whole && tone >= vocabulary.Bad || isOneOf(c.conditionType, "Progressing", "Reconciling")) &&
			isOneOf(c.status, "Unknown") && e.keepsDoubt(readyIsTrue) {
			e.addDoubt(readyIsTrue, c.verdict(Pending))
		}
	case isOneOf(c.conditionType, "Progressing") && e.isRolloutDone(c.reason()):
	case tone == vocabulary.Fatal && c.isTrue() && (whole || strings.HasPrefix(c.conditionType, "Invalid")):
		e.stalled = e.stalled || isOneOf(c.conditionType, "Stalled")
		e.objectTo(c, Failed)
	case whole || tone != vocabulary.Held:
		e.objectTo(c, Pending)
	case e.keepsDoubt(readyIsTrue):
		e.addDoubt(readyIsTrue, c.verdict(Pending))
	}
}

// isRolloutDone reports whether the reason of a True Progressing condition says that the work is done. Some
// controllers, like that of Deployments, keep the condition True afterwards.
func (e *evidence) isRolloutDone(reason string) bool {
	return e.resolveLive(vocabulary.OfPhase(reason)) == vocabulary.Good && !endsIn(reason, "Created", "Updated")
}

// readAbsentFault reads an entry that tells of trouble or work, and is False. That is normally good news, but
// Progressing is also False when a rollout has failed.
func (e *evidence) readAbsentFault(c entry) {
	if !isOneOf(c.conditionType, "Progressing") {
		return
	}
	switch _, behind := c.Behind(e.generation); {
	case behind:
	case c.reason() == "ProgressDeadlineExceeded":
		e.objectTo(c, Failed)
	case vocabulary.OfPhase(c.reason()) == vocabulary.Fatal:
		e.objectTo(c, Pending)
	}
}

// isOptedOut reports whether a reason says that a part is switched off or not needed.
func isOptedOut(reason string) bool {
	return endsIn(reason, "Disabled", "NotEnabled", "NotRequired", "NotApplicable", "Skipped")
}

// readUnmet reads an entry that should be True, such as Available, and is not. It is an objection or a doubt,
// depending on how much of the object it speaks for.
func (e *evidence) readUnmet(c entry, tone vocabulary.Tone, whole bool) {
	overruledBy, reason := strong, vocabulary.OfPhase(c.reason())
	switch {
	case isOneOf(c.conditionType, "Succeeded") && c.isFalse() && reason >= vocabulary.Bad:
		e.objectTo(c, Failed)
		return
	case !whole && isOptedOut(c.reason()):
		return
	case whole && (tracksSpec(c.conditionType) || isOneOf(c.conditionType, "Available", "Healthy")),
		c.isFalse() && partTracksSpec(c.conditionType),
		// Ready often tells of the old spec while the new one is in the works, or has failed.
		whole && tone == vocabulary.Good && reason >= vocabulary.Busy &&
			(reason != vocabulary.Bad || namesError(c.reason())):
		e.objectTo(c, Pending)
		return
	case tone == vocabulary.Live:
	case whole && tone == vocabulary.Good, e.support < readyIsTrue && reason >= vocabulary.Busy:
		overruledBy = readyIsTrue
	}
	if e.keepsDoubt(overruledBy) {
		e.addDoubt(overruledBy, c.verdict(Pending))
	}
}
