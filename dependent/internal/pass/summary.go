package pass

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/waitfor"
)

// A holdingStep is what keeps a workflow from being done. Its reason is the summary's, and is empty if nothing does.
type holdingStep struct{ reason, step, text string }

// holdingStates lists the states in which a step holds the workflow, most severe first.
var holdingStates = []struct {
	state  State
	reason string
}{
	{Failed, waitfor.ReasonFailed},
	{TimedOut, waitfor.ReasonTimedOut},
	{Errored, waitfor.ReasonCheckFailed},
	{Waiting, waitfor.ReasonWaiting},
	{Deleting, record.ReasonDeleting},
	// Only the deletion of a step is ever blocked with no other step in a state above.
	{Blocked, record.ReasonDeleting},
}

// holdingStepOf returns the most severe among the declared steps.
func holdingStepOf(steps []*Step, results []Result) holdingStep {
	for _, holding := range holdingStates {
		for i, step := range steps {
			if stateForSummary(step, &results[i]) == holding.state {
				return holdingStep{holding.reason, step.Name, MessageOf(step, &results[i])}
			}
		}
	}
	return holdingStep{}
}

// stateForSummary counts a deletion that is being retried as under way. The waiter spaces
// out flips between Waiting and CheckFailed, but would write each one from Deleting.
func stateForSummary(step *Step, result *Result) State {
	isRetried := result.isOff() && result.State == Errored
	isLastAction := step.Type == OnDelete && result.State == Waiting
	if isRetried || isLastAction {
		return Deleting
	}
	return result.State
}

// MessageOf returns the step's message, for where its name is shown already.
func MessageOf(step *Step, result *Result) string {
	return strings.TrimPrefix(result.Message, step.Name+": ")
}

// releasedOf names the steps that only their Proceed policy has let go.
func releasedOf(steps []*Step, results []Result) (names []string) {
	for i, step := range steps {
		if results[i].State == Released {
			names = append(names, step.Name)
		}
	}
	return names
}

// summaryOf returns the reason and the message of the condition that speaks for all steps.
func summaryOf(held holdingStep, released []string, isTeardown bool) (reason, message string) {
	if held.reason != "" {
		return held.reason, strings.TrimSuffix(record.HeldBy+held.step+": "+held.text, ": ")
	}
	reason, done := waitfor.ReasonMet, "ready"
	if isTeardown {
		reason, done = record.ReasonDeleting, "done"
	}
	if len(released) == 0 {
		return reason, "every step is " + done
	}
	return reason, fmt.Sprintf("released without being %s: %s; every other step is %s",
		done, strings.Join(released, ", "), done)
}

// setSummary adds the conditions that speak for all steps to the status write.
func setSummary(p *pass, reason, message string) {
	if p.workflow.config.NoSummary || isHeldByOtherWorkflow(p) {
		return
	}
	config, status := &p.workflow.config, metav1.ConditionFalse
	isReady, isPaused := reason == waitfor.ReasonMet, reason == waitfor.ReasonPaused
	switch {
	case isReady:
		status = metav1.ConditionTrue
	case !isPaused: // Workflows that share the condition are paused together, and must agree on its text.
		message = config.Name + ": " + message
	}
	p.waits.Set(metav1.Condition{Type: config.Condition, Status: status, Reason: reason, Message: message})
	if config.Condition != record.ConditionReady {
		p.waits.Summary(config.Condition)
		return
	}
	p.waits.Summary(record.ConditionReady, record.ConditionReconciling, record.ConditionStalled)
	p.waits.Observe()
	// These two are there only while they are true.
	setIf := func(conditionType string, isTrue bool) {
		if isTrue {
			p.waits.Set(metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, Message: message})
		} else {
			p.waits.Remove(conditionType)
		}
	}
	isStalled := reason == waitfor.ReasonFailed || reason == waitfor.ReasonTimedOut
	setIf(record.ConditionReconciling, !isReady && !isStalled && !isPaused)
	setIf(record.ConditionStalled, isStalled)
}

// isHeldByOtherWorkflow keeps two workflows that share a summary condition from overwriting
// each other without end: the one that made it false keeps it.
func isHeldByOtherWorkflow(p *pass) bool {
	summary := &p.priorSummary
	if summary.Status != metav1.ConditionFalse || summary.Generation != p.shared.Generation {
		return false
	}
	writer, _, found := strings.Cut(summary.Text, ": "+record.HeldBy)
	return found && writer != p.workflow.config.Name && record.IsWorkflowName(writer)
}
