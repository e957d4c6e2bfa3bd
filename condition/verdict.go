package condition

import (
	"strconv"

	"github.com/kubewait/kubewait/condition/internal/readiness"
	"github.com/kubewait/kubewait/condition/internal/view"
)

// State is how far an object is from satisfying a condition.
type State int

const (
	// Unknown means that it is not possible to tell yet.
	Unknown State = iota
	// Pending means that the condition does not hold yet.
	Pending
	// Met means that the condition holds.
	Met
	// Failed means that waiting longer will not help.
	Failed
)

// String returns the name of the constant.
func (s State) String() string {
	switch s {
	case Unknown:
		return "Unknown"
	case Pending:
		return "Pending"
	case Met:
		return "Met"
	case Failed:
		return "Failed"
	}
	return "State(" + strconv.Itoa(int(s)) + ")"
}

// Verdict is the judgement of one object.
type Verdict struct {
	State State
	// Reason is a short cause, such as "CrashLoopBackOff". It may be the
	// object's own text, so check it before storing it in a metav1.Condition.
	Reason string
	// Message tells a person what is missing: "1 of 3 replicas ready".
	Message string
}

var (
	notFound     = Verdict{Unknown, "NotFound", view.NotFoundMessage}
	metadataOnly = Verdict{Unknown, "MetadataOnly", view.MetadataOnlyMessage}
)

// verdictOf converts a verdict of package readiness to the public type.
func verdictOf(v readiness.Verdict) Verdict { return Verdict{State(v.State), v.Reason, v.Message} }
