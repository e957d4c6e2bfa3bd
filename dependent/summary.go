package dependent

import (
	"fmt"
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

// heldBy follows the workflow's name in the summary's message. It is a stored format:
// other workflows, perhaps in other processes, read it there.
const heldBy = "held by step "

// holding lists the states in which a step holds the workflow, most severe first.
var holding = []struct {
	state  StepState
	reason string
}{
	{StepFailed, waitfor.ReasonFailed},
	{StepTimedOut, waitfor.ReasonTimedOut},
	{StepErrored, waitfor.ReasonCheckFailed},
	{StepWaiting, waitfor.ReasonWaiting},
	{StepDeleting, ReasonDeleting},
	// Only the deletion of a step is ever blocked with no other step in a state above.
	{StepBlocked, ReasonDeleting},
}

// summarize sets the conditions that speak for all steps, and reports whether none of
// them holds the workflow.
func (p *pass) summarize() bool {
	if p.owner.hasGoneStale() {
		return false
	}
	if h := p.hold(); h.reason != "" {
		p.setSummary(h.reason, strings.TrimSuffix(heldBy+h.step+": "+h.text, ": "))
		return false
	}
	reason, done := waitfor.ReasonMet, "ready"
	if p.teardown {
		reason, done = ReasonDeleting, "done"
	}
	message := "every step is " + done
	if released := p.released(); len(released) > 0 {
		message = fmt.Sprintf("released without being %s: %s; every other step is %s", done, strings.Join(released, ", "), done)
	}
	p.setSummary(reason, message)
	return true
}

// A hold is what keeps a workflow from being done. Its reason is the summary's, and is empty if nothing does.
type hold struct{ reason, step, text string }

// hold returns the most severe.
func (p *pass) hold() hold {
	for _, severity := range holding {
		for i := range p.runs {
			if r := &p.runs[i]; r.summaryState() == severity.state {
				return hold{severity.reason, r.step.name, r.text()}
			}
		}
	}
	return p.undeclaredHold
}

// released names the steps that only their Proceed policy has let go.
func (p *pass) released() []string {
	var names []string
	for i := range p.runs {
		if p.runs[i].state == StepReleased {
			names = append(names, p.runs[i].step.name)
		}
	}
	return names
}

// summaryState counts a deletion that is being retried as under way. The waiter spaces
// out flips between Waiting and CheckFailed, but would write each one from Deleting.
func (r *stepRun) summaryState() StepState {
	isRetried := r.isOff() && r.state == StepErrored
	isLastAction := r.step.runsOnDelete() && r.state == StepWaiting
	if isRetried || isLastAction {
		return StepDeleting
	}
	return r.state
}

func (p *pass) setSummary(reason, message string) {
	if p.otherWorkflowHolds() {
		return
	}
	ready, paused := reason == waitfor.ReasonMet, reason == waitfor.ReasonPaused
	status := metav1.ConditionFalse
	switch {
	case ready:
		status = metav1.ConditionTrue
	case !paused: // Workflows that share the condition are paused together, and must agree on its text.
		message = p.workflow.config.Name + ": " + message
	}
	p.waits.Set(metav1.Condition{Type: p.workflow.config.Condition, Status: status, Reason: reason, Message: message})
	if p.workflow.config.Condition != conditionReady {
		p.engine.Summary(p.workflow.config.Condition)
		return
	}
	p.engine.Summary(conditionReady, conditionReconciling, conditionStalled)
	p.waits.Observe()
	// These two are there only while they are true.
	flag := func(conditionType string, on bool) {
		if on {
			p.waits.Set(metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, Message: message})
		} else {
			p.waits.Remove(conditionType)
		}
	}
	stalled := reason == waitfor.ReasonFailed || reason == waitfor.ReasonTimedOut
	flag(conditionReconciling, !ready && !stalled && !paused)
	flag(conditionStalled, stalled)
}

// otherWorkflowHolds keeps two workflows that share a summary condition from overwriting
// each other without end: the one that made it false keeps it.
func (p *pass) otherWorkflowHolds() bool {
	summary := p.summaryBefore
	if summary.Status != metav1.ConditionFalse || summary.Generation != p.owner.Generation() {
		return false
	}
	writer, _, found := strings.Cut(summary.Text, ": "+heldBy)
	return found && writer != p.workflow.config.Name && isWorkflowName(writer)
}
