package dependent

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/dependent/internal/pass"
	"github.com/kubewait/kubewait/waitfor"
)

// Workflow is a checked graph of steps for owners of type O, such as *App. It is safe for concurrent use.
type Workflow[O client.Object] struct {
	// workflow is nil unless it is from NewWorkflow.
	workflow *pass.Workflow
}

var errNoWorkflow = errors.New("there is no workflow: " +
	"make one with dependent.NewWorkflow and keep it in the reconciler")

// NewWorkflow checks the steps and joins them into a workflow. Every step must be
// listed, in any order. Build it once, with the waiter of the controller that runs it.
func NewWorkflow[O client.Object](waiter *waitfor.Waiter, config Config, steps ...Node[O]) (*Workflow[O], error) {
	w, err := newWorkflow(waiter, config.withDefaults(), declarationsOf(steps), blankOwner[O]())
	if err != nil {
		return nil, fmt.Errorf("workflow %q: %w", config.Name, err)
	}
	return &Workflow[O]{w}, nil
}

// blankOwner returns nil if O is an interface.
func blankOwner[O client.Object]() client.Object {
	if t := reflect.TypeFor[O](); t.Kind() == reflect.Pointer {
		return reflect.New(t.Elem()).Interface().(client.Object)
	}
	return nil
}

func newWorkflow(
	waiter *waitfor.Waiter, config Config, declarations []*declaration, blankOwner client.Object,
) (*pass.Workflow, error) {
	if waiter == nil || waiter.Client() == nil {
		return nil, errors.New("the waiter is nil or has no client: make one with waitfor.New")
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	ordered, err := orderSteps(declarations)
	if err != nil {
		return nil, err
	}
	var mistakes []error
	for i, d := range ordered.declarations {
		err := validateStep(d, config)
		if err == nil && d.HasObjects() {
			ordered.steps[i].Settings.Kind, err = validKind(d, waiter.Client().Scheme())
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("step %q: %w", d.Name, err))
		}
	}
	if len(mistakes) > 0 {
		return nil, errors.Join(mistakes...)
	}
	return pass.NewWorkflow(waiter, config.forPass(), ordered.graph, ordered.steps, blankOwner), nil
}

// OnReport has f called at the end of each pass, to set status fields of your own on the
// owner. They are saved in the same write as the conditions. f must change nothing else,
// and should give the same fields for the same report. A later call replaces f.
//
// In f, [Step.From] gives what is stored in the cluster for an Object or Objects step
// that has no value in this pass, as when it is Blocked. The report's Outcome is not
// known yet: use its Steps, Changes, Proceed and Met.
func (w *Workflow[O]) OnReport(f func(O, Report)) {
	switch {
	case w == nil || w.workflow == nil: // Reconcile reports that.
	case f == nil:
		w.workflow.SetOnReport(nil)
	default:
		w.workflow.SetOnReport(func(owner client.Object, report *pass.Report) { f(owner.(O), newReport(report)) })
	}
}

// Reconcile makes one pass over the steps, or over their deletion if the owner is
// being deleted, and writes the owner's conditions once. Return the report's
// Result from your reconciler.
//
// It updates the owner's conditions, finalizers, annotations and resourceVersion
// to what it saved. Steps run side by side and share the owner, so their functions
// must not change it.
func (w *Workflow[O]) Reconcile(ctx context.Context, owner O) Report {
	if w == nil || w.workflow == nil {
		var refused waitfor.Pass
		refused.Fail(reconcile.TerminalError(errNoWorkflow))
		return Report{Outcome: refused.Commit(ctx)}
	}
	return newReport(pass.Reconcile(ctx, w.workflow, owner))
}

// Plan returns what passes would do to the owner's resources from here on, in the order of the steps.
// The owner may have an edited spec, or not exist yet. Print the result as [Changes].
//
// It only reads and makes dry runs. It calls desired, IncludeWhen and ActiveWhen, and checks a Wait step
// whose value is asked for. It never calls Ensure, Delete, or the function of a Do or OnDelete step. The
// waiter need not be running, and may be from [waitfor.NewForClient].
//
// It assumes that every step becomes ready. One that needs a value which only a pass can get is [Unknown].
// So is one that would fail, and the error then says why; the other changes are returned beside it. A paused
// owner has no changes.
func (w *Workflow[O]) Plan(ctx context.Context, owner O) ([]Change, error) {
	if w == nil || w.workflow == nil {
		return nil, errNoWorkflow
	}
	changes, err := pass.Plan(ctx, w.workflow, owner)
	return publicChanges(changes), err
}

// Mermaid draws the steps as a Mermaid flowchart, with an arrow from each step to
// those after it. Objects are boxes, External steps cylinders, Wait steps hexagons,
// and Do and OnDelete steps rounded. An optional step has a dashed border, and
// AfterIfIncluded a dotted arrow.
func (w *Workflow[O]) Mermaid() string {
	if w == nil || w.workflow == nil {
		return draw(nil, nil)
	}
	return draw(w.workflow.Steps(), nil)
}
