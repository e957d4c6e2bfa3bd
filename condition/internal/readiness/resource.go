package readiness

import "github.com/kubewait/kubewait/condition/internal/view"

// resource is what a rule judges: an object that is not terminating, and whose status is not for an older
// generation.
type resource struct {
	view.Object
	status                view.Value
	hasObservedGeneration bool
}

// entry returns the entry of this type in status.conditions.
func (r *resource) entry(conditionType string) entry {
	return findEntry(r.status.Get("conditions"), conditionType)
}

// unobserved reports whether the controller has yet to write a status, for kinds whose controller always sets
// observedGeneration. Until it does, their zero counters are defaults and not findings.
func (r *resource) unobserved() bool { return r.Generation > 0 && !r.hasObservedGeneration }

// require is Met if list has an entry of this type that is current and True.
func (r *resource) require(list view.Value, conditionType string) Verdict {
	e := findEntry(list, conditionType)
	if !e.Exists() {
		return unreported(conditionType)
	}
	if observed, behind := e.Behind(r.Generation); behind {
		return stale("condition "+conditionType, observed, r.Generation)
	}
	if !e.isTrue() {
		return e.verdict(Pending)
	}
	return isReady
}

// phaseVerdict reports status.phase in the object's own words.
func phaseVerdict(r resource, state State) Verdict {
	phase := r.status.Str("phase")
	if phase == "" {
		return notObserved
	}
	return Verdict{state, phase, Explain("phase is "+phase, r.status.Str("reason"), r.status.Str("message"))}
}
