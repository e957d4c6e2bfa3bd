package dependent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/waitfor"
)

// Workflow is a checked graph of steps for owners of type O, such as *App. It is safe for concurrent use.
type Workflow[O client.Object] struct{ workflow *workflow }

// workflow is a Workflow without its type parameter.
type workflow struct {
	config Config
	graph  graph
	waiter *waitfor.Waiter
	// engine is the same waiter, with the methods that its API hides.
	engine   *engine.Waiter
	services *engine.Services
	names    *objects.Names

	// views has one entry for each way in which steps read objects.
	views []viewKind
	// needsFinalizer is set if some step always has work to do in teardown.
	needsFinalizer bool
	onReport       atomic.Pointer[func(client.Object, Report)]

	memory    owner.Slot[ownerMemory]
	inventory inventory.Inventory
	installed installedKinds
}

type viewKind struct {
	kind      inventory.Kind
	isWatched bool
}

var errNoWorkflow = errors.New("there is no workflow: make one with dependent.NewWorkflow and keep it in the reconciler")

// NewWorkflow checks the steps and joins them into a workflow. Every step must be
// listed, in any order. Build it once, with the waiter of the controller that runs it.
func NewWorkflow[O client.Object](waiter *waitfor.Waiter, config Config, steps ...Node[O]) (*Workflow[O], error) {
	w, err := newWorkflow(waiter, config.withDefaults(), declarationsOf(steps))
	if err != nil {
		return nil, fmt.Errorf("workflow %q: %w", config.Name, err)
	}
	return &Workflow[O]{w}, nil
}

func newWorkflow(waiter *waitfor.Waiter, config Config, declarations []*declaration) (*workflow, error) {
	if waiter == nil || waiter.Client() == nil {
		return nil, errors.New("the waiter is nil or has no client: make one with waitfor.New")
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	g, err := newGraph(declarations)
	if err != nil {
		return nil, err
	}
	w := &workflow{config: config, graph: g, waiter: waiter, engine: (*engine.Waiter)(waiter), names: objects.NamesOf(config.Name)}
	w.services = w.engine.Services()
	w.inventory = inventory.Inventory{
		Kube: w.services.Kube, Labels: inventory.Labels{Owner: w.names.OwnerUIDLabel, Step: w.names.StepLabel},
		Lifetime: w.services.Owners.Lifetime, Changed: w.objectChanged, Interrupted: w.watchEnded,
	}
	var mistakes []error
	for _, n := range g.nodes {
		err := n.validate(config)
		if err == nil {
			err = w.completeObjectSettings(n)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("step %q: %w", n.name, err))
		}
	}
	if len(mistakes) > 0 {
		return nil, errors.Join(mistakes...)
	}
	for _, n := range g.nodes {
		n.recorded, n.duration = n.recordedAs(), stepDuration.WithLabelValues(waiter.Name(), config.Name, n.name)
		w.needsFinalizer = w.needsFinalizer || n.hasResources() && n.cleanup == InOrder || n.runsOnDelete() || n.objects.IsGuarded
	}
	return w, nil
}

// completeObjectSettings adds to an Object or Objects step what its builders cannot know.
func (w *workflow) completeObjectSettings(n *node) error {
	action, ok := n.action.(objectsAction)
	if !ok {
		return nil
	}
	kind, err := objects.KindOf(w.services.Kube.Scheme(), action.prototype, action.desiredType)
	if err != nil {
		return err
	}
	settings := &n.objects
	settings.Step, settings.FormerSteps, settings.Kind, settings.Names = n.name, n.formerly, kind, w.names
	settings.Retain, settings.DefaultReadyWhen = n.cleanup == Retain, w.config.ReadyWhen
	settings.IsGuarded = !settings.Retain && slices.ContainsFunc(w.graph.nodes, func(other *node) bool {
		mayKeepSomething := other.cleanup == Retain || other.runsOnDelete()
		return other.runsOnDelete() && other.follows(n) || mayKeepSomething && removal.HoldsObjects(kind.GVK.GroupKind())
	})
	if w.config.Former != nil {
		settings.FormerManagers = w.config.Former.FieldManagers
	}
	view := viewKind{kind, n.watches()}
	if n.view = slices.Index(w.views, view); n.view < 0 {
		n.view, w.views = len(w.views), append(w.views, view)
	}
	return n.validateInputs()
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
		w.workflow.onReport.Store(nil)
	default:
		w.workflow.onReport.Store(new(func(owner client.Object, report Report) { f(owner.(O), report) }))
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
		var pass waitfor.Pass
		pass.Fail(reconcile.TerminalError(errNoWorkflow))
		return Report{Outcome: pass.Commit(ctx)}
	}
	return w.workflow.reconcile(ctx, owner)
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
	return w.workflow.plan(ctx, owner)
}
