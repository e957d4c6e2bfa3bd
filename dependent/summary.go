package dependent

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/waitfor"
)

// The conditions that kstatus reads.
const (
	conditionReady       = "Ready"
	conditionReconciling = "Reconciling"
	conditionStalled     = "Stalled"
)

// The reasons that a workflow writes, besides those of package waitfor.
const (
	// ReasonBlocked is on a step that waits for another to be ready, or to be gone.
	ReasonBlocked = "Blocked"
	// ReasonDeleted is on a step that is gone while its owner is still being deleted.
	ReasonDeleted = "Deleted"
	// ReasonDeleting is on Ready and Reconciling while steps are being deleted.
	ReasonDeleting = "Deleting"
)

// heldBy follows the workflow's name in the summary's message, where other workflows read it.
const heldBy = "held by step "

// holding lists the states in which a step holds the workflow, gravest first.
var holding = []struct {
	state   StepState
	reason  string
	stalled bool
}{
	{StepFailed, waitfor.ReasonFailed, true},
	{StepTimedOut, waitfor.ReasonTimedOut, true},
	{StepErrored, waitfor.ReasonCheckFailed, false},
	{StepWaiting, waitfor.ReasonWaiting, false},
	{StepDeleting, ReasonDeleting, false},
}

// summarize sets the conditions that speak for all steps, and reports whether
// none of them holds the workflow.
func (r *run) summarize() bool {
	for _, hold := range holding {
		for i := range r.turns {
			if t := &r.turns[i]; t.summaryState() == hold.state {
				r.setSummary(hold.reason, prefixed(heldBy+t.name, t.text()), hold.stalled)
				return false
			}
		}
	}
	if r.teardown {
		r.setSummary(ReasonDeleting, "every step is done", false)
	} else {
		r.setSummary(waitfor.ReasonMet, "every step is ready", false)
	}
	return true
}

// summaryState counts a deletion that is being retried as under way. The waiter spaces
// out flips between Waiting and CheckFailed, but would write each one from Deleting.
func (t *turn) summaryState() StepState {
	if t.doomed && t.state == StepErrored {
		return StepDeleting
	}
	return t.state
}

func (r *run) setSummary(reason, message string, stalled bool) {
	if r.otherWorkflowHolds() {
		return
	}
	ready, status := reason == waitfor.ReasonMet, metav1.ConditionTrue
	if !ready {
		status, message = metav1.ConditionFalse, prefixed(r.flow.marks.manager, message)
	}
	r.pass.Set(metav1.Condition{Type: r.flow.summary, Status: status, Reason: reason, Message: message})
	if r.flow.summary != conditionReady {
		return
	}
	r.pass.Observe()
	// These two are there only while they are true.
	flag := func(conditionType string, on bool) {
		if on {
			r.pass.Set(metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, Message: message})
		} else {
			r.pass.Remove(conditionType)
		}
	}
	flag(conditionReconciling, !ready && !stalled)
	flag(conditionStalled, stalled)
}

// otherWorkflowHolds keeps two workflows that share a summary condition from
// overwriting each other without end: the one that made it false keeps it.
func (r *run) otherWorkflowHolds() bool {
	c, ok := r.pass.Condition(r.flow.summary)
	if !ok || c.Status != metav1.ConditionFalse || c.ObservedGeneration != r.owner.GetGeneration() {
		return false
	}
	writer, _, found := strings.Cut(c.Message, ": "+heldBy)
	return found && writer != r.flow.marks.manager && isWorkflowName(writer)
}
