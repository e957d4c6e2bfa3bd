package dependent

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/kubewait/kubewait/dependent/internal/pass"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/waitfor"
)

// StepState is what became of a step in one pass.
type StepState string

// The states of a step. Each value is the name without "Step".
const (
	StepReady = StepState(pass.Ready)
	// StepReleased is not ready, but let go by the Proceed policy.
	StepReleased = StepState(pass.Released)
	StepWaiting  = StepState(pass.Waiting)
	// StepErrored could not be applied, checked or deleted, and is tried again.
	StepErrored  = StepState(pass.Errored)
	StepTimedOut = StepState(pass.TimedOut)
	StepFailed   = StepState(pass.Failed)
	// StepBlocked is left as it is until another step is ready, or gone.
	StepBlocked = StepState(pass.Blocked)
	// StepInactive has an ActiveWhen that reported false.
	StepInactive = StepState(pass.Inactive)
	// StepExcluded is switched off, by IncludeWhen or a step that it Requires, and gone unless kept.
	StepExcluded = StepState(pass.Excluded)
	StepDeleting = StepState(pass.Deleting)
	// StepDeleted is gone, as the owner is being deleted.
	StepDeleted = StepState(pass.Deleted)
	// StepKept is retained, orphaned or left to the garbage collector.
	StepKept = StepState(pass.Kept)
	// StepSkipped is in a pass that ended before any step, as for an owner from a stale cache.
	StepSkipped = StepState(pass.Skipped)
	// StepDeferred is an OnDelete step, while its owner is not being deleted.
	StepDeferred = StepState(pass.Deferred)
	// StepPaused has an owner that is paused.
	StepPaused = StepState(pass.Paused)
)

// The reasons that a workflow writes, besides those of package waitfor. Each value is the name without "Reason".
const (
	// ReasonBlocked is on a step that waits for another to be ready, or to be gone.
	ReasonBlocked = record.ReasonBlocked
	// ReasonDeleted is on a step that is gone while its owner is still being deleted.
	ReasonDeleted = record.ReasonDeleted
	// ReasonDeleting is on Ready and Reconciling while steps are being deleted.
	ReasonDeleting = record.ReasonDeleting
)

// StepResult is one step's part in a [Report].
type StepResult struct {
	Name    string
	State   StepState
	Message string
	// Reason is that of the step's own verdict, such as "CrashLoopBackOff". It may be empty, or an
	// object's own text, so check it before you store it in a condition.
	Reason string
	// Err is the step's error in this pass, even where its mode or policy keeps that
	// out of the report's Result.
	Err error
}

// Report is what one pass came to. Its Outcome merges those of all steps.
type Report struct {
	waitfor.Outcome
	pass *pass.Report
}

func newReport(r *pass.Report) Report { return Report{Outcome: r.Outcome, pass: r} }

// Proceed reports whether every included step proceeds and every other is gone,
// and the conditions are saved. For an owner that is being deleted, it reports
// whether this workflow is done with it.
func (r Report) Proceed() bool { return r.pass != nil && r.pass.Proceed }

// Met is like Proceed, but false if a step was only released by its policy.
func (r Report) Met() bool { return r.pass != nil && r.pass.Met }

// Steps returns each step's result, prerequisites first.
func (r Report) Steps() []StepResult {
	steps := make([]StepResult, len(r.pass.Steps()))
	for i, step := range r.pass.Steps() {
		result := &r.pass.Results[i]
		steps[i] = StepResult{
			Name: step.Name, State: cmp.Or(StepState(result.State), StepSkipped),
			Message: pass.MessageOf(step, result), Reason: result.Reason, Err: result.Err,
		}
	}
	return steps
}

// Changes returns what the pass did, in the order of the steps.
func (r Report) Changes() []Change {
	if r.pass == nil {
		return nil
	}
	return publicChanges(r.pass.Changes)
}

// String returns a table with one line for each step.
func (r Report) String() string {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "STEP\tSTATE\tMESSAGE")
	for _, step := range r.Steps() {
		fmt.Fprintf(columns, "%s\t%s\t%s\n", step.Name, step.State, cell(step.Message))
	}
	columns.Flush()
	return table.String()
}

// Mermaid draws the workflow as [Workflow.Mermaid] does, with each step's state.
func (r Report) Mermaid() string {
	var states []pass.State
	for _, result := range r.Steps() {
		states = append(states, pass.State(result.State))
	}
	return draw(r.pass.Steps(), states)
}
