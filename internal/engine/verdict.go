package engine

import (
	"cmp"
	"strings"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
)

// ownVerdict returns the verdict of a check as the subject gave it, without the text that the wait adds.
func ownVerdict(seen *decide.Observation, subject Subject) condition.Verdict {
	if seen.Err != nil {
		return condition.Verdict{State: condition.Unknown, Reason: decide.CheckFailed, Message: seen.Err.Error()}
	}
	if seen.OwnMessage != "" {
		return condition.Verdict{State: seen.State, Reason: seen.Reason, Message: seen.OwnMessage}
	}
	return withoutName(condition.Verdict{State: seen.State, Reason: seen.Reason, Message: seen.Message}, subject.checker)
}

// storedVerdict recovers the subject's verdict from a stored state, for a step that makes no check.
func storedVerdict(state *decide.State, subject Subject) condition.Verdict {
	if state.Reason == decide.CheckFailed {
		return state.LastVerdict()
	}
	return withoutName(state.LastVerdict(), subject.checker)
}

// withoutName restores a verdict's own message. A single subject has put its name before that, and has filled in
// one that was empty. The message of any other subject is left as it is.
func withoutName(v condition.Verdict, c checker) condition.Verdict {
	switch c := c.(type) {
	case *stepSubject:
		return withoutName(v, c.checker)
	case *remote:
		return withoutName(v, c.subject.checker)
	case *probe:
		if rest, isNamed := strings.CutPrefix(v.Message, c.name); isNamed {
			v.Message = strings.TrimPrefix(rest, ": ")
		}
	case *object:
		if _, own, isNamed := strings.Cut(v.Message, ": "); isNamed {
			v.Message = own
		}
	default:
		return v
	}
	if v.Message == verdictText(condition.Verdict{State: v.State, Reason: v.Reason}) {
		v.Message = ""
	}
	return v
}

// verdictText returns a verdict's text for a message: its Message, or else its Reason, or else its state.
func verdictText(v condition.Verdict) string { return cmp.Or(v.Message, v.Reason, v.State.String()) }

// severity ranks verdicts from Met, the lowest, to Failed. Unknown ranks with Pending, as a wait treats them
// alike.
func severity(s condition.State) int {
	switch s {
	case condition.Met:
		return 0
	case condition.Failed:
		return 2
	default:
		return 1
	}
}
