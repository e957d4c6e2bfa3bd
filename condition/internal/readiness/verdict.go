package readiness

import (
	"strconv"
	"strings"

	"github.com/kubewait/kubewait/condition/internal/view"
)

// State is condition.State, which this package cannot import. The values are the same.
type State int

// The states of a [Verdict].
const (
	Unknown State = iota
	Pending
	Met
	Failed
)

// Verdict is condition.Verdict.
type Verdict struct {
	State           State
	Reason, Message string
}

var (
	present     = Verdict{Met, "Exists", "exists"}
	isReady     = met("is ready")
	notObserved = Verdict{Unknown, "NotObserved", "its controller has not reported on it yet"}
)

func met(message string) Verdict { return Verdict{Met, "Ready", message} }

// tooFew returns the verdict on a count that is below its target: "1 of 3 replicas ready".
func tooFew(reason string, have, want int64, what string) Verdict {
	return Verdict{Pending, reason, strconv.FormatInt(have, 10) + " of " + strconv.FormatInt(want, 10) + " " + what}
}

// tooMany returns the verdict on a workload that has yet to scale down.
func tooMany(have, want int64) Verdict {
	return Verdict{Pending, "ScalingDown", strconv.FormatInt(have, 10) + " replicas exist, want " +
		strconv.FormatInt(want, 10)}
}

// phaseIs returns a verdict that quotes a phase field, with the reason and message that are beside it in
// status.
func phaseIs(state State, status view.Value, name, text string) Verdict {
	return Verdict{state, Clip(text), Explain(name+" is "+Clip(text), status.Str("reason"), status.Str("message"))}
}

// inPart starts v's message with the part of the object that it is about: "listener https: ...".
func inPart(part, name string, v Verdict) Verdict {
	v.Message = part + " " + name + ": " + v.Message
	return v
}

// Explain joins the parts that are not empty, most general first.
func Explain(parts ...string) string {
	size := 0
	for _, part := range parts {
		size += len(part) + len(": ")
	}
	var b strings.Builder
	b.Grow(size)
	for _, part := range parts {
		if part == "" {
			continue
		}
		if b.Len() > 0 {
			b.WriteString(": ")
		}
		b.WriteString(part)
	}
	return b.String()
}

// Clip shortens an object's text for a message.
func Clip(text string) string {
	const limit = 200
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
