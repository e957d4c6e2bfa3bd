package condition

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubewait/kubewait/condition/internal/view"
	"github.com/kubewait/kubewait/condition/internal/vocabulary"
)

// role is what a field of a status tells, going by its name.
type role uint8

const (
	noRole    role = iota
	phaseRole      // phase, state, health
	partRole       // the same for one aspect: syncStatus
	flagRole       // ready
	errorRole      // failureMessage
	countRole      // readyReplicas
)

func roleOf(name string) role {
	switch name {
	case "phase", "state", "status", "health", "result", "overallStatus", "printableStatus", "currentState", "currentStatus",
		"Phase", "State", "Status":
		return phaseRole
	case "ready", "readyToUse", "isReady", "available", "healthy", "succeeded", "synced", "reconciled", "provisioned":
		return flagRole
	case "error", "errors", "errorMessage", "errorMsg", "errMsg", "failureMessage", "failureReason", "validationErrors":
		return errorRole
	case "replicas", "readyReplicas", "availableReplicas", "readyInstances", "numberReady", "desiredNumberScheduled":
		return countRole
	case "conditions", "observedGeneration":
		return noRole
	}
	for _, suffix := range [...]string{"Phase", "State", "Status", "Health"} {
		if strings.HasSuffix(name, suffix) {
			// These tell of the past or of a wish.
			for _, prefix := range [...]string{"last", "prev", "desired", "target"} {
				if strings.HasPrefix(name, prefix) {
					return noRole
				}
			}
			return partRole
		}
	}
	return noRole
}

// found says which further signs a status has.
type found struct{ counts bool }

// readFields reads phase, state, health, ready and error fields, in an order
// that depends on their names alone, so that the message is stable.
func (e *evidence) readFields(status view.Value, depth int) (f found) {
	type named struct {
		role role
		name string
	}
	fields := make([]named, 0, 8)
	for name := range status.Names {
		switch role := roleOf(name); role {
		case noRole:
		case countRole:
			f.counts = true
		default:
			fields = append(fields, named{role, name})
		}
	}
	slices.SortFunc(fields, func(a, b named) int { return cmp.Or(cmp.Compare(a.role, b.role), cmp.Compare(a.name, b.name)) })
	for _, field := range fields {
		switch value := status.Get(field.name); {
		case !value.Exists():
		case field.role == errorRole:
			e.readError(field.name, value)
		case value.IsObject() && depth == 0 && field.role != flagRole:
			e.readFields(value, depth+1)
		case field.role == flagRole:
			e.readFlag(field.name, value.Text())
		default:
			e.readPhase(status, field.name, value.Text(), field.role == phaseRole)
		}
	}
	return f
}

func (e *evidence) readPhase(status view.Value, name, text string, whole bool) {
	if text == "" {
		return
	}
	say := func(state State) Verdict {
		return Verdict{state, clip(text), explain(name+" is "+clip(text), status.Str("reason"), status.Str("message"))}
	}
	switch tone := e.settle(vocabulary.OfPhase(text)); {
	case tone == vocabulary.Good && whole:
		e.favour(stated)
	case tone == vocabulary.Good:
		e.favour(hinted)
	case tone == vocabulary.Fatal && whole:
		e.oppose(say(Failed))
	case tone >= vocabulary.Busy && whole:
		e.oppose(say(Pending))
	case tone >= vocabulary.Busy && e.doubts(declared):
		e.doubt, e.doubtBelow = say(Pending), declared
	case tone < vocabulary.Busy && whole && e.doubts(stated):
		e.doubt, e.doubtBelow = say(Unknown), stated
		e.doubt.Message += "; if that means ready, wait with condition.Field"
	}
}

func (e *evidence) readFlag(name, text string) {
	have, want, isFraction := strings.Cut(text, "/") // "2/3"
	switch {
	case isOneOf(text, "true"), isFraction && have == want && have != "0":
		e.favour(stated)
	case isOneOf(text, "false"), isFraction:
		e.oppose(Verdict{Pending, "NotReady", name + " is " + clip(text)})
	}
}

func (e *evidence) readError(name string, value view.Value) {
	if value.Len() > 0 {
		value = value.At(0)
	}
	if text := cmp.Or(value.Text(), value.Str("message")); text != "" && text != "false" && e.doubts(declared) {
		e.doubt, e.doubtBelow = Verdict{Pending, "Error", explain(name, text)}, declared
	}
}
