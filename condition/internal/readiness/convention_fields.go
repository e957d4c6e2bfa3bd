package readiness

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubewait/kubewait/condition/internal/view"
	"github.com/kubewait/kubewait/condition/internal/vocabulary"
)

// depth says whether the fields being read are the status's own or those of an object in it. Nothing deeper
// is read.
type depth bool

const topLevel, nested depth = true, false

// readFields gathers the evidence in the fields of a status other than its conditions. It reads them in order
// of role and name, so that the message is stable. Replica counts and reports are left to the caller, and the
// results say whether there are any.
func (e *evidence) readFields(status view.Value, d depth) (hasCounts, hasReports bool) {
	type named struct {
		role vocabulary.Role
		name string
	}
	fields := make([]named, 0, 16)
	for name := range status.Names {
		role := vocabulary.RoleOf(name)
		if role == vocabulary.Other {
			role = e.roleByValue(status, name, d)
		}
		if role == vocabulary.PartPhase && vocabulary.IsPhaseOfTask(name, e.kind) {
			role = vocabulary.Phase
		}
		switch {
		case role == vocabulary.ReplicaCount:
			hasCounts = true
		case role == vocabulary.Reports:
			hasReports = true
		case role != vocabulary.Ignored:
			fields = append(fields, named{role, name})
		}
	}
	slices.SortFunc(fields, func(a, b named) int {
		return cmp.Or(cmp.Compare(a.role, b.role), cmp.Compare(a.name, b.name))
	})
	for _, field := range fields {
		if e.hasObjection && field.role != vocabulary.Phase && field.role != vocabulary.PartPhase &&
			field.role != vocabulary.Generation {
			continue // it can change neither the state nor the message
		}
		switch value := status.Get(field.name); {
		case !value.Exists():
		case field.role == vocabulary.Generation:
			if observed, ok := value.Number(); ok && observed < e.generation {
				e.objection, e.hasObjection = stale("status", observed, e.generation), true
			}
		case field.role == vocabulary.Error:
			e.readError(field.name, value)
		case field.role == vocabulary.Flag, field.role == vocabulary.PartFlag:
			e.readFlag(field.name, value.Text(), field.role == vocabulary.Flag)
			if field.name == "ready" { // may be a number
				e.readCounter(status, field.name)
			}
		case field.role == vocabulary.TargetVersion:
			e.readTargetVersion(status, field.name, value.Text())
		case field.role == vocabulary.FaultFlag:
			if isOneOf(value.Text(), "true") && e.keepsDoubt(readyIsTrue) {
				e.addDoubt(readyIsTrue, Verdict{Pending, "NotReady", field.name + " is true"})
			}
		case field.role == vocabulary.Counter:
			e.readCounter(status, field.name)
		case !isNested(value):
			e.readPhase(status, field.name, phaseText(status, value), field.role == vocabulary.Phase)
		case d == nested:
		case field.role == vocabulary.Other, !value.IsObject():
			e.readParts(field.name, value)
		case field.name == "operationState" && isOneOf(value.Str("phase"), "Running"): // a task within a service
			e.addObjection(phaseIs(Pending, value, "operationState.phase", "Running"))
		case field.role == vocabulary.PartPhase:
			e.readNestedStatus(field.name, value)
		default:
			e.readFields(value, nested)
		}
	}
	return hasCounts, hasReports
}

// roleByValue finds the role of a field from its value, where its name alone does not give one. It returns
// Ignored for a field that can no longer change the verdict.
func (e *evidence) roleByValue(status view.Value, name string, d depth) vocabulary.Role {
	if e.hasObjection || d == nested && e.support == readyIsTrue {
		return vocabulary.Ignored
	}
	switch value := status.Nested(name); {
	case d == topLevel && isNested(value):
		return vocabulary.Other
	case e.support < readyIsTrue && isOneOf(value.Text(), "true", "false") && !isWarning(name):
		return vocabulary.RoleOfFlag(name)
	}
	return vocabulary.Ignored
}

func isNested(v view.Value) bool { return v.IsObject() || v.Len() > 0 }

// phaseText returns the text of a phase field. It also decodes Gloo's, the one widely used phase that is a
// number.
func phaseText(status, value view.Value) string {
	states := [...]string{"Pending", "Accepted", "Rejected", "Warning"}
	if n, ok := value.Number(); ok && n >= 0 && n < int64(len(states)) && status.Str("reportedBy") != "" {
		return states[n]
	}
	return value.Text()
}

// readPhase gathers the evidence in a field such as phase or syncStatus, whose value is text.
func (e *evidence) readPhase(status view.Value, name, text string, whole bool) {
	if text == "" {
		return
	}
	switch tone := e.resolveLive(vocabulary.OfPhase(text)); {
	case tone == vocabulary.Good && whole:
		e.addSupport(strong)
	case tone == vocabulary.Good:
		e.addSupport(weak)
	case tone >= vocabulary.Bad && whole && e.isFinalFailure(text):
		e.addObjection(phaseIs(Failed, status, name, text))
	case tone >= vocabulary.Busy && whole, tone == vocabulary.Fatal:
		e.addObjection(phaseIs(Pending, status, name, text))
	case tone >= vocabulary.Busy && e.keepsDoubt(readyIsTrue):
		e.addDoubt(readyIsTrue, phaseIs(Pending, status, name, text))
	case tone < vocabulary.Busy && whole && e.keepsDoubt(strong):
		e.addDoubt(strong, phaseIs(Unknown, status, name, text))
		e.doubt.Message += "; if that means ready, wait with condition.Field"
	}
}

// readFlag gathers the evidence in a field such as ready, whose value is true, false or a fraction.
func (e *evidence) readFlag(name, text string, whole bool) {
	have, want, isFraction := strings.Cut(text, "/") // "2/3"
	switch {
	case isOneOf(text, "true"), isFraction && have == want && have != "0":
		if whole {
			e.addSupport(strong)
		} else if isOneOf(name, "active", "connected", "online", "established") {
			e.addSupport(weak)
		}
	case !isOneOf(text, "false") && !isFraction:
	case whole:
		e.addObjection(Verdict{Pending, "NotReady", name + " is " + Clip(text)})
	case e.keepsDoubt(strong):
		e.addDoubt(strong, Verdict{Pending, "NotReady", name + " is " + Clip(text)})
	}
}

func (e *evidence) readError(name string, value view.Value) {
	if text := errorText(value); text != "" && e.keepsDoubt(readyIsTrue) {
		e.addDoubt(readyIsTrue, Verdict{Pending, "Error", Explain(name, text)})
	}
}

// errorText returns what an error field holds: text, a message, or the first of a list.
func errorText(value view.Value) string {
	if value.Len() > 0 {
		value = value.At(0)
	}
	if text := cmp.Or(value.Text(), value.Str("message")); !isOneOf(text, "false", "none", "0") {
		return text
	}
	return ""
}

// readTargetVersion objects if the current version is not yet the target, since an upgrade is then under way.
// A target of 8.0 is met by 8.0.32.
func (e *evidence) readTargetVersion(status view.Value, name, target string) {
	have := cmp.Or(status.Str("currentVersion"), status.Str("version"))
	if want := strings.TrimPrefix(target, "v"); have != "" && want != "" && '0' <= want[0] && want[0] <= '9' {
		rest, ok := strings.CutPrefix(strings.TrimPrefix(have, "v"), want)
		if !ok || rest != "" && '0' <= rest[0] && rest[0] <= '9' {
			e.addObjection(Verdict{Pending, "Upgrading", name + " is " + Clip(target) + ", but it is at " + Clip(have)})
		}
	}
}
