package readiness

import (
	"slices"
	"strings"

	"github.com/kubewait/kubewait/condition/internal/view"
	"github.com/kubewait/kubewait/condition/internal/vocabulary"
)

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

// readConditions reads Ready first: it gives the best message, and settles how
// much the other entries matter.
func (e *evidence) readConditions(list view.Value) {
	var current bool // Ready names the current generation
	others := 0
	for item := range list.Items {
		kind := item.Str("type")
		if !isOneOf(kind, "Ready") {
			others++
			continue
		}
		c := entry{item, kind, item.Str("status")}
		switch observed, behind := c.Behind(e.generation); {
		case behind:
			e.oppose(stale("condition "+kind, observed, e.generation))
		case c.isTrue() && !vocabulary.ContradictsReady(c.reason()):
			e.favour(declared)
			current = observed > 0
		case c.isFalse() && isOneOf(c.reason(), "Failed", "Denied") && vocabulary.RunsOnce(e.kind):
			e.opposeBy(c, Failed)
		default:
			e.opposeBy(c, Pending)
		}
	}
	if others == 0 {
		return
	}
	for item := range list.Items {
		if kind := item.Str("type"); !isOneOf(kind, "Ready") {
			e.readCondition(entry{item, kind, item.Str("status")}, current)
		}
	}
}

func (e *evidence) readCondition(c entry, readyIsCurrent bool) {
	tone, whole := vocabulary.OfType(c.kind)
	// Cluster API says by its severity that a False entry is an error, whatever its type.
	if c.isFalse() && tone < vocabulary.Bad && isOneOf(c.Str("severity"), "Error") {
		if _, behind := c.Behind(e.generation); !behind {
			e.opposeBy(c, Pending)
		}
	}
	if isAdvice(c.kind) {
		return
	}
	if !isOneOf(c.status, "True", "False", "Unknown") && vocabulary.OfPhase(c.status) >= vocabulary.Busy &&
		e.doubts(declared) {
		e.doubt(declared, c.verdict(Pending)) // some write a phase, such as InProgress, for the status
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
		if !readyIsCurrent && (whole || tone >= vocabulary.Busy || e.support != declared) || whole && tracksSpec(c.kind) {
			e.oppose(stale("condition "+c.kind, observed, e.generation))
		}
		return
	}
	switch {
	case tone >= vocabulary.Busy:
		e.readFault(c, tone, whole)
	case !c.isTrue():
		e.readShortfall(c, tone, whole)
	case tone == vocabulary.Step:
	case tone == vocabulary.Live:
		// Ansible operators keep Running True, and tell the outcome by its reason.
		if reason := vocabulary.OfPhase(c.reason()); reason != vocabulary.Good && e.settle(tone) == vocabulary.Busy {
			e.opposeBy(c, Pending)
		} else if reason != vocabulary.Live && (whole || vocabulary.IsAboutWhole(c.kind, e.kind)) {
			e.favour(hinted)
		}
	case isOneOf(c.kind, "Complete", "Completed", "Finished") && e.isFinalFailure(c.reason()):
		e.opposeBy(c, Failed)
	case strings.HasSuffix(c.kind, "Created"): // what has been created need not work yet
	case isOneOf(c.kind, "Synced") && c.reason() == "ReconcileSuccess": // Crossplane's, which comes before Ready
	case whole && !tracksSpec(c.kind) && !isOneOf(c.kind, "Admitted", "Installed", "Deployed", "Configured", "Valid"):
		e.favour(stated)
	case vocabulary.IsTask(e.kind): // a task is accepted, and its parts are ready, long before its end
		if vocabulary.IsAboutWhole(c.kind, e.kind) &&
			endsIn(c.kind, "Complete", "Completed", "Succeeded", "Successful", "Finished", "Ready") {
			e.favour(hinted)
		}
	case whole, vocabulary.IsAboutWhole(c.kind, e.kind):
		e.favour(hinted)
	case e.readyPart == "":
		e.readyPart = c.kind
	}
}

// isFinalFailure reports whether a phase or reason says that waiting will not
// help. A service may recover from Error, but what runs once has ended in it.
func (e *evidence) isFinalFailure(text string) bool {
	return vocabulary.OfPhase(text) == vocabulary.Fatal || vocabulary.EndsRunBadly(text) && vocabulary.RunsOnce(e.kind)
}

// isAdvice reports types such as Warning and NoWarnings, which block nothing.
func isAdvice(kind string) bool {
	kind = strings.TrimSuffix(kind, "s")
	return isOneOf(kind[max(len(kind)-len("warning"), 0):], "warning")
}

// readReason reads an entry whose type is not known, and so whose polarity is not.
// Its reason can raise a doubt, but success in it may be that of any small part.
func (e *evidence) readReason(c entry) {
	if _, behind := c.Behind(e.generation); behind || e.support == declared {
		return
	}
	tone := vocabulary.OfPhase(c.reason())
	hasFailed := tone == vocabulary.Fatal || blamesError(c.reason())
	isUnderWay := tone == vocabulary.Busy && !c.isTrue()
	if (hasFailed || isUnderWay) && e.doubts(stated) {
		e.doubt(stated, c.verdict(Pending))
	}
}

// blamesError reports reasons such as ReconcileError, but not NoError.
func blamesError(reason string) bool {
	return strings.Contains(reason, "Error") && vocabulary.OfPhase(reason) >= vocabulary.Bad
}

// tracksSpec reports the types that can contradict a True Ready: the old state
// works, but the current spec is not applied.
func tracksSpec(kind string) bool {
	return isOneOf(kind, "Synced", "Reconciled", "UpToDate", "Applied", "Programmed", "Accepted", "ResolvedRefs")
}

// partTracksSpec is tracksSpec for a part: ConfigApplied, MachinesUpToDate.
func partTracksSpec(kind string) bool {
	return endsIn(kind, "Synced", "Reconciled", "UpToDate", "Applied") && !vocabulary.IsRecord(kind)
}

// readFault reads an entry, such as Degraded or Reconciling, that is not False.
func (e *evidence) readFault(c entry, tone vocabulary.Tone, whole bool) {
	switch {
	case !c.isTrue() && (c.status != "" || tone < vocabulary.Bad): // some list a fault only while it holds
		if (whole && tone >= vocabulary.Bad || isOneOf(c.kind, "Progressing", "Reconciling")) &&
			isOneOf(c.status, "Unknown") && e.doubts(declared) {
			e.doubt(declared, c.verdict(Pending))
		}
	case isOneOf(c.kind, "Progressing") && e.isSettled(c.reason()):
	case tone == vocabulary.Fatal && c.isTrue() && (whole || strings.HasPrefix(c.kind, "Invalid")):
		e.stalled = e.stalled || isOneOf(c.kind, "Stalled")
		e.opposeBy(c, Failed)
	case whole || tone != vocabulary.Held:
		e.opposeBy(c, Pending)
	case e.doubts(declared):
		e.doubt(declared, c.verdict(Pending))
	}
}

// isSettled spots controllers that, like Deployment's, keep Progressing True when done.
func (e *evidence) isSettled(reason string) bool {
	return e.settle(vocabulary.OfPhase(reason)) == vocabulary.Good && !endsIn(reason, "Created", "Updated")
}

// readAbsentFault reads an entry of negative polarity that is False.
func (e *evidence) readAbsentFault(c entry) {
	if !isOneOf(c.kind, "Progressing") {
		return
	}
	switch _, behind := c.Behind(e.generation); {
	case behind:
	case c.reason() == "ProgressDeadlineExceeded":
		e.opposeBy(c, Failed)
	case vocabulary.OfPhase(c.reason()) == vocabulary.Fatal:
		e.opposeBy(c, Pending)
	}
}

// isOptedOut reports the reasons that say that a part is not wanted.
func isOptedOut(reason string) bool {
	return endsIn(reason, "Disabled", "NotEnabled", "NotRequired", "NotApplicable", "Skipped")
}

// readShortfall reads an entry of positive polarity that is not True.
func (e *evidence) readShortfall(c entry, tone vocabulary.Tone, whole bool) {
	below, reason := stated, vocabulary.OfPhase(c.reason())
	switch {
	case isOneOf(c.kind, "Succeeded") && c.isFalse() && reason >= vocabulary.Bad:
		e.opposeBy(c, Failed)
		return
	case !whole && isOptedOut(c.reason()):
		return
	case whole && (tracksSpec(c.kind) || isOneOf(c.kind, "Available", "Healthy")),
		c.isFalse() && partTracksSpec(c.kind),
		// Ready often tells of the old spec while the new one is in the works, or has failed.
		whole && tone == vocabulary.Good && reason >= vocabulary.Busy &&
			(reason != vocabulary.Bad || blamesError(c.reason())):
		e.opposeBy(c, Pending)
		return
	case tone == vocabulary.Live:
	case whole && tone == vocabulary.Good, e.support < declared && reason >= vocabulary.Busy:
		below = declared
	}
	if e.doubts(below) {
		e.doubt(below, c.verdict(Pending))
	}
}
