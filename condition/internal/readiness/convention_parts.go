package readiness

import (
	"slices"

	"github.com/kubewait/kubewait/condition/internal/view"
	"github.com/kubewait/kubewait/condition/internal/vocabulary"
)

// readParts gathers the evidence in a field that holds the status of a component, or a list or map of those.
func (e *evidence) readParts(name string, parts view.Value) {
	// A task may succeed with steps that failed.
	if vocabulary.IsHistory(name) || vocabulary.IsTask(e.kind) {
		return
	}
	if parts.IsObject() {
		e.readPart(name, parts, true)
		if e.support < strong { // listing a typed map's keys allocates
			e.readKeyedParts(name, parts)
		}
	}
	for part := range parts.Items {
		e.readPart(name, part, false)
	}
}

// readNestedStatus reads the status of something that the object runs, such as podStatus.
func (e *evidence) readNestedStatus(name string, status view.Value) {
	before := e.support
	e.readFields(status, nested)
	if vocabulary.IsTask(e.kind) {
		e.support = before // what a task runs on is ready long before the task ends
		return
	}
	for item := range status.Get("conditions").Items {
		if c := entryOf(item); c.isFalse() && endsIn(c.conditionType, "Ready") && e.keepsDoubt(readyIsTrue) {
			e.addDoubt(readyIsTrue, Verdict{Pending, "NotReady", Explain(name, c.describe())})
		}
	}
}

// readKeyedParts reads a map of components, in the order of their keys so that the message is stable.
func (e *evidence) readKeyedParts(name string, parts view.Value) {
	keys := make([]string, 0, 16)
	for key := range parts.Names {
		if parts.Nested(key).IsObject() && !vocabulary.IsHistory(key) && vocabulary.RoleOf(key) != vocabulary.Ignored {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		e.readPart(name, parts.Get(key), false)
	}
}

// readPartReadiness raises a doubt if a component's replica counts, ready flag or Ready condition say that it
// is not ready. The caller must have asked keepsDoubt.
func (e *evidence) readPartReadiness(name string, part view.Value) {
	if ready, ok := firstNumber(part, "readyReplicas", "ready"); ok {
		if want, _ := firstNumber(part, "desiredReplicas", "replicas", "desired", "size", "total"); ready < want {
			e.addDoubt(readyIsTrue, tooFew("ReplicasNotReady", ready, want, "replicas ready in "+name))
		} else if want > 0 && name == "instances" { // these sets are the object's own replicas
			e.addSupport(weak)
		}
	} else if isOneOf(part.Str("ready"), "false") {
		e.addDoubt(readyIsTrue, Verdict{Pending, "NotReady", name + ".ready is false"})
	} else if c := findEntry(part.Get("conditions"), "Ready"); c.Exists() && !c.isTrue() {
		e.addDoubt(readyIsTrue, Verdict{Pending, "NotReady", Explain(name, c.describe())})
	}
}

// readPart gathers the evidence in the status of one component. single is false for an item of a list or map,
// whose phase counts for less.
func (e *evidence) readPart(name string, part view.Value, single bool) {
	if e.keepsDoubt(readyIsTrue) {
		e.readPartReadiness(name, part)
	}
	if name == "scale" { // OpenTelemetry's operator reports nothing else
		e.readFlag("scale.statusReplicas", part.Str("statusReplicas"), true)
	}
	for _, field := range [...]string{"phase", "health", "state", "status"} {
		text := part.Str(field)
		if text == "" {
			continue
		}
		switch tone := vocabulary.OfPhase(text); {
		case tone == vocabulary.Good && single:
			e.addSupport(weak)
		case tone >= vocabulary.Busy && (field == "phase" || field == "health"):
			e.addObjection(phaseIs(Pending, part, name+"."+field, text))
		case tone >= vocabulary.Busy && single && e.keepsDoubt(readyIsTrue):
			e.addDoubt(readyIsTrue, phaseIs(Pending, part, name+"."+field, text))
		case tone >= vocabulary.Busy && e.keepsDoubt(strong):
			e.addDoubt(strong, phaseIs(Pending, part, name+"."+field, text))
		}
	}
}
