package condition

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubewait/kubewait/condition/internal/view"
	"github.com/kubewait/kubewait/condition/internal/vocabulary"
)

// depth keeps the reading of a status to one level of nesting.
type depth bool

const top, inner depth = true, false

// readFields reads the fields of a status other than its conditions, in an order
// that depends on their names alone, so that the message is stable.
func (e *evidence) readFields(status view.Value, d depth) (hasCounts, hasReports bool) {
	type named struct {
		role vocabulary.Role
		name string
	}
	fields := make([]named, 0, 16)
	for name := range status.Names {
		switch role := vocabulary.RoleOf(name); {
		case role == vocabulary.Count:
			hasCounts = true
		case role == vocabulary.Reports:
			hasReports = true
		case role == vocabulary.Other && (d == inner || e.opposed || !isNested(status.Nested(name))):
		case role != vocabulary.Ignored:
			fields = append(fields, named{role, name})
		}
	}
	slices.SortFunc(fields, func(a, b named) int { return cmp.Or(cmp.Compare(a.role, b.role), cmp.Compare(a.name, b.name)) })
	for _, field := range fields {
		if e.opposed && field.role != vocabulary.Phase && field.role != vocabulary.Aspect && field.role != vocabulary.Generation {
			continue // it can change neither the state nor the message
		}
		switch value := status.Get(field.name); {
		case !value.Exists():
		case field.role == vocabulary.Generation:
			if observed, ok := value.Number(); ok && observed < e.generation {
				e.against, e.opposed = stale("status", observed, e.generation), true
			}
		case field.role == vocabulary.Error:
			e.readError(field.name, value)
		case field.role == vocabulary.Flag, field.role == vocabulary.AspectFlag:
			e.readFlag(field.name, value.Text(), field.role == vocabulary.Flag)
		case field.role == vocabulary.FaultFlag:
			if value.IsTrue() && e.doubts(declared) {
				e.doubt(declared, Verdict{Pending, "NotReady", field.name + " is true"})
			}
		case field.role == vocabulary.Tally:
			e.readTally(status, field.name)
		case !isNested(value):
			e.readPhase(status, field.name, phaseText(status, value), field.role == vocabulary.Phase)
		case d == inner:
		case field.role == vocabulary.Other, !value.IsObject():
			e.readParts(field.name, value)
		case field.name == "operationState" && isOneOf(value.Str("phase"), "Running"): // a task within a service
			e.oppose(phaseIs(Pending, value, "operationState.phase", "Running"))
		default:
			e.readFields(value, inner)
		}
	}
	return hasCounts, hasReports
}

func isNested(v view.Value) bool { return v.IsObject() || v.Len() > 0 }

// phaseText decodes the one widely used phase that is a number: Gloo's.
func phaseText(status, value view.Value) string {
	states := [...]string{"Pending", "Accepted", "Rejected", "Warning"}
	if n, ok := value.Number(); ok && n >= 0 && n < int64(len(states)) && status.Str("reportedBy") != "" {
		return states[n]
	}
	return value.Text()
}

func phaseIs(state State, status view.Value, name, text string) Verdict {
	return Verdict{state, clip(text), explain(name+" is "+clip(text), status.Str("reason"), status.Str("message"))}
}

func (e *evidence) readPhase(status view.Value, name, text string, whole bool) {
	if text == "" {
		return
	}
	switch tone := e.settle(vocabulary.OfPhase(text)); {
	case tone == vocabulary.Good && whole:
		e.favour(stated)
	case tone == vocabulary.Good:
		e.favour(hinted)
	case tone == vocabulary.Fatal && whole:
		e.oppose(phaseIs(Failed, status, name, text))
	case tone >= vocabulary.Busy && whole, tone == vocabulary.Fatal:
		e.oppose(phaseIs(Pending, status, name, text))
	case tone >= vocabulary.Busy && e.doubts(declared):
		e.doubt(declared, phaseIs(Pending, status, name, text))
	case tone < vocabulary.Busy && whole && e.doubts(stated):
		e.doubt(stated, phaseIs(Unknown, status, name, text))
		e.doubted.Message += "; if that means ready, wait with condition.Field"
	}
}

// readParts reads a component, or a list of them, that has a phase of its own.
func (e *evidence) readParts(name string, parts view.Value) {
	// A task may succeed with steps that failed.
	if vocabulary.IsRecord(name) || vocabulary.IsTask(e.kind) {
		return
	}
	if parts.IsObject() {
		e.readPart(name, parts, true)
	}
	for part := range parts.Items {
		e.readPart(name, part, false)
	}
}

func (e *evidence) readPart(name string, part view.Value, single bool) {
	if ready, ok := part.NumberAt("readyReplicas"); ok && e.doubts(declared) {
		if want, _ := firstNumber(part, "desiredReplicas", "replicas"); ready < want {
			e.doubt(declared, short("ReplicasNotReady", ready, want, "replicas ready in "+name))
		}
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
			e.favour(hinted)
		case tone >= vocabulary.Held && (field == "phase" || field == "health"):
			e.oppose(phaseIs(Pending, part, name+"."+field, text))
		case tone >= vocabulary.Held && single && e.doubts(declared):
			e.doubt(declared, phaseIs(Pending, part, name+"."+field, text))
		case tone >= vocabulary.Busy && e.doubts(stated):
			e.doubt(stated, phaseIs(Pending, part, name+"."+field, text))
		}
	}
}

func (e *evidence) readFlag(name, text string, whole bool) {
	have, want, isFraction := strings.Cut(text, "/") // "2/3"
	switch {
	case isOneOf(text, "true"), isFraction && have == want && have != "0":
		if whole {
			e.favour(stated)
		}
	case !isOneOf(text, "false") && !isFraction:
	case whole:
		e.oppose(Verdict{Pending, "NotReady", name + " is " + clip(text)})
	case e.doubts(stated):
		e.doubt(stated, Verdict{Pending, "NotReady", name + " is " + clip(text)})
	}
}

func (e *evidence) readError(name string, value view.Value) {
	if value.Len() > 0 {
		value = value.At(0)
	}
	if text := cmp.Or(value.Text(), value.Str("message")); text != "" && text != "false" && e.doubts(declared) {
		e.doubt(declared, Verdict{Pending, "Error", explain(name, text)})
	}
}
