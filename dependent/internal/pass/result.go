package pass

import (
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/events"
	"github.com/kubewait/kubewait/dependent/internal/mistake"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/waitfor"
)

// State is dependent.StepState, which documents the values.
type State string

// The states of a step.
const (
	Ready    State = "Ready"
	Released State = "Released"
	Waiting  State = "Waiting"
	Errored  State = "Errored"
	TimedOut State = "TimedOut"
	Failed   State = "Failed"
	Blocked  State = "Blocked"
	Inactive State = "Inactive"
	Excluded State = "Excluded"
	Deleting State = "Deleting"
	Deleted  State = "Deleted"
	Kept     State = "Kept"
	Skipped  State = "Skipped"
	Deferred State = "Deferred"
	Paused   State = "Paused"
)

// Progress is how far a step has come in one pass.
type Progress struct {
	// State is empty if the pass has not come to the step.
	State State
	// Reason is that of the step's own verdict.
	Message, Reason string
	Err             error
	// proceeds lets the next steps go: later ones, or earlier ones if it is being removed.
	proceeds bool
	// isChecked is set if its wait has had a verdict in this pass.
	isChecked bool
}

// An inclusion says whether a step is part of the workflow in this pass.
type inclusion int

const (
	// included is also that of a step whose switches have not been asked, or have failed.
	included inclusion = iota
	// excluded is that of a step that is to be deleted: by IncludeWhen, with a step that it requires, or in teardown.
	excluded
	// inactive is that of a step that is left as it is.
	inactive
)

// switches is what IncludeWhen, ActiveWhen and IfInstalled have said of a step in one pass.
type switches struct {
	inclusion inclusion
	// switchedOffBy names the earlier step that took this one with it, if any.
	switchedOffBy string
	// isActiveAsked is set once ActiveWhen and IfInstalled have been asked, and activeErr if that has failed.
	isActiveAsked bool
	activeErr     error
	// isKindGone is set if the step may have had objects, and their kind is no longer served.
	isKindGone bool
}

func (s switches) isOff() bool { return s.inclusion != included }

// A Result is all that has come of one step in one pass.
type Result struct {
	Progress
	switches
	// value is for later steps. latest is for the report, if it is known.
	value, latest value
	// isDesiredKnown is set once it is known which objects the step wants in this pass, and
	// isApplied once its resources are as it wants them, ready or not.
	isDesiredKnown, isApplied bool
	// unappliedStep names this step or a later one, if that must be applied before earlier steps' resources can go.
	unappliedStep string
	effects       effects
}

// fail adds an error from outside the step's wait. Nil is ignored.
func (r *Result) fail(step string, err error) {
	if err == nil {
		return
	}
	r.effects.errs = append(r.effects.errs, fmt.Errorf("step %q: %w", step, err))
	if r.proceeds && !errors.Is(err, record.ErrStaleOwner) {
		r.State, r.Message, r.Err = Errored, err.Error(), err
		if mistake.Is(err) {
			r.State = Failed
		}
	}
	r.proceeds = false
}

// effects are what the report stage does or tells for a step.
type effects struct {
	apply.Effects
	// errs are for the outcome of the pass.
	errs []error
	// wakeAfter is when to reconcile the owner again, on the real clock. Zero means never.
	wakeAfter time.Duration
	events    events.Unsent
}

const (
	// shortly is the delay of a pass that only has to follow this one's writes.
	shortly = 100 * time.Millisecond
	// recheckUnwatched stands in for the events of objects that nothing watches.
	recheckUnwatched = 5 * time.Second
)

func (e *effects) add(other *effects) {
	e.Add(other.Effects)
	e.errs, e.wakeAfter = append(e.errs, other.errs...), decide.Sooner(e.wakeAfter, other.wakeAfter)
	e.events.Add(&other.events)
}

// addRemoval adds what has come of a step's objects.
func (e *effects) addRemoval(step *removal.SurveyedStep, result removal.Result) {
	e.Changes = append(e.Changes, result.Changes...)
	for _, d := range result.Kept {
		e.events.AddKept(step.Name, step.Kind, client.ObjectKeyFromObject(d.Object), d.Reason)
	}
}

// Report is what one pass has come to. Package dependent documents its parts. A nil one has no steps.
type Report struct {
	Outcome      waitfor.Outcome
	Proceed, Met bool
	steps        *stepList
	// Results has one for each step.
	Results []Result
	Changes []apply.Change
	// readStored is set only while the author's OnReport runs.
	readStored func(*Step) (any, error)
}

// Steps returns the step of each of the Results.
func (r *Report) Steps() []*Step {
	if r == nil {
		return nil
	}
	return r.steps.steps
}

// Value serves dependent.Step.From, as the function Value does for a later step.
func (r *Report) Value(origin *Declaration) (content any, err error) {
	if r == nil || r.steps.byOrigin[origin] == nil {
		return nil, fmt.Errorf("step %q is not part of the reported workflow", origin.Name)
	}
	source := r.steps.byOrigin[origin]
	source.isReadFromReport.Store(true)
	switch given, latest := r.Results[source.Node.Index].value, r.Results[source.Node.Index].latest; {
	case latest.isKnown:
		content = latest.content
	case given.isKnown:
		content = given.content
	case given.lazy != nil && given.lazy.isDone:
		content, err = given.lazy.content, given.lazy.err
	case r.readStored != nil:
		content, err = r.readStored(source)
	default:
		err = ErrNoValue
	}
	return forAuthor(source, content), explainValueError(source, err)
}

// OnReport is the author's function of that name.
type OnReport func(client.Object, *Report)
