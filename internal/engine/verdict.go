package engine

import (
	"cmp"
	"strings"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
)

// ownVerdict is what the subject has just said.
func ownVerdict(seen *decide.Observation, subject Subject) condition.Verdict {
	if seen.Err != nil {
		return condition.Verdict{State: condition.Unknown, Reason: decide.CheckFailed, Message: seen.Err.Error()}
	}
	if seen.OwnMessage != "" {
		return condition.Verdict{State: seen.State, Reason: seen.Reason, Message: seen.OwnMessage}
	}
	return withoutName(condition.Verdict{State: seen.State, Reason: seen.Reason, Message: seen.Message}, subject.checker)
}

// storedVerdict is what the subject said at the check that led to the state.
func storedVerdict(state *decide.State, subject Subject) condition.Verdict {
	if state.Reason == decide.CheckFailed {
		return state.LastVerdict()
	}
	return withoutName(state.LastVerdict(), subject.checker)
}

// withoutName undoes what a single subject has made of its verdict's message: it has put
// its own name before it, and filled in one that was empty.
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

// verdictText is the most telling text that a verdict has.
func verdictText(v condition.Verdict) string { return cmp.Or(v.Message, v.Reason, v.State.String()) }

// severity orders verdicts. A wait treats Unknown as it does Pending.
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
