package dependent

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/kubewait/kubewait/waitfor"
)

// StepState is what became of a step in one pass.
type StepState string

// The states of a step.
const (
	StepReady    StepState = "Ready"
	StepReleased StepState = "Released" // not ready, but let go by the Proceed policy
	StepWaiting  StepState = "Waiting"
	StepErrored  StepState = "Errored" // it could not be applied, checked or deleted, and is tried again
	StepTimedOut StepState = "TimedOut"
	StepFailed   StepState = "Failed"
	StepBlocked  StepState = "Blocked"  // left as it is until another step is ready, or gone
	StepInactive StepState = "Inactive" // ActiveWhen reported false
	StepExcluded StepState = "Excluded" // switched off, by IncludeWhen or a step that it Requires, and gone unless kept
	StepDeleting StepState = "Deleting"
	StepDeleted  StepState = "Deleted"  // gone, as the owner is being deleted
	StepKept     StepState = "Kept"     // retained, orphaned or left to the garbage collector
	StepSkipped  StepState = "Skipped"  // the pass ended before any step, as for an owner from a stale cache
	StepDeferred StepState = "Deferred" // an OnDelete step, while its owner is not being deleted
	StepPaused   StepState = "Paused"   // the owner is paused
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
	workflow     *workflow
	runs         []stepRun
	changes      []Change
	proceed, met bool
}

// Proceed reports whether every included step proceeds and every other is gone,
// and the conditions are saved. For an owner that is being deleted, it reports
// whether this workflow is done with it.
func (r Report) Proceed() bool { return r.proceed }

// Met is like Proceed, but false if a step was only released by its policy.
func (r Report) Met() bool { return r.met }

// Steps returns each step's result, prerequisites first.
func (r Report) Steps() []StepResult {
	steps := make([]StepResult, len(r.runs))
	for i := range r.runs {
		run := &r.runs[i]
		steps[i] = StepResult{Name: run.step.name, State: run.state, Message: run.text(), Reason: run.reason, Err: run.err}
	}
	return steps
}

// Changes returns what the pass did, in the order of the steps.
func (r Report) Changes() []Change { return slices.Clone(r.changes) }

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

// oneLine keeps text from starting a row or a column, or from steering a terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "\uFFFD"), func(r rune) bool {
		return unicode.IsSpace(r) || !unicode.IsGraphic(r)
	}), " ")
}
