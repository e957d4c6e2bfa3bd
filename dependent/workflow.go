package dependent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/waitfor"
)

// Workflow is a checked graph of steps. It is safe for concurrent use.
type Workflow[O client.Object] struct{ workflow *workflow }

// workflow is a Workflow without its type parameter.
type workflow struct {
	graph    graph
	waiter   *waitfor.Waiter
	services *engine.Waiter

	name        string
	names       *objects.Names
	summaryType string
	concurrency int
	former      *Former
	// needsFinalizer is set if some step always has work to do in teardown.
	needsFinalizer bool
	onReport       atomic.Pointer[func(client.Object, Report)]

	memory    owner.Slot[ownerMemory]
	lists     objects.SharedLists
	installed installedKinds
}

// NewWorkflow checks the steps and joins them into a workflow. Every step must be
// listed, in any order. Build it once, with the waiter of the controller that runs it.
func NewWorkflow[O client.Object](waiter *waitfor.Waiter, config Config, steps ...Node[O]) (*Workflow[O], error) {
	declarations := make([]*declaration, len(steps))
	for i, step := range steps {
		declarations[i] = declarationOf(step)
	}
	w, err := newWorkflow(waiter, config.withDefaults(), declarations)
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
	w := &workflow{
		graph: g, waiter: waiter, services: (*engine.Waiter)(waiter),
		name: config.Name, names: objects.NamesOf(config.Name), summaryType: config.Condition, concurrency: config.Concurrency, former: config.Former,
	}
	var mistakes []error
	for _, n := range g.nodes {
		err := n.validate(config)
		if err == nil {
			err = w.completeObjectSettings(n, config)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("step %q: %w", n.name, err))
		}
	}
	if len(mistakes) > 0 {
		return nil, errors.Join(mistakes...)
	}
	for _, n := range g.nodes {
		n.duration = stepDuration.WithLabelValues(waiter.Name(), config.Name, n.name)
		_, removes := n.action.(remover)
		w.needsFinalizer = w.needsFinalizer || removes && n.cleanup == InOrder || n.runsOnDelete()
	}
	return w, nil
}

// completeObjectSettings adds to an Object or Objects step what its builders cannot know.
func (w *workflow) completeObjectSettings(n *node, config Config) error {
	action, ok := n.action.(objectsAction)
	if !ok {
		return nil
	}
	kind, err := objects.KindOf(w.services.Kube.Scheme(), action.prototype, action.desiredType)
	if err != nil {
		return err
	}
	settings := &n.objects
	settings.Step, settings.Kind, settings.Names = n.name, kind, w.names
	settings.Retain, settings.DefaultReadyWhen = n.cleanup == Retain, config.ReadyWhen
	if config.Former != nil {
		settings.FormerManagers = config.Former.FieldManagers
	}
	return nil
}

// othersOfKind returns the other steps whose objects are of the same kind as n's.
func (w *workflow) othersOfKind(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(w.graph.nodes), func(other *node) bool {
		return other == n || !other.hasObjects() || other.objects.Kind.GVK.GroupKind() != n.objects.Kind.GVK.GroupKind()
	})
}

// OnReport has f called at the end of each pass, to set status fields of your own on the
// owner. They are saved in the same write as the conditions. f must change nothing else,
// and should give the same fields for the same report. A later call replaces f.
//
// In f, [Step.From] gives what is stored in the cluster for an Object or Objects step
// that has no value in this pass, as when it is Blocked. The report's Outcome is not
// known yet: use its Steps, Proceed and Met.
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
		pass.Fail(reconcile.TerminalError(errors.New("there is no workflow: make one with dependent.NewWorkflow and keep it in the reconciler")))
		return Report{Outcome: pass.Commit(ctx)}
	}
	return w.workflow.reconcile(ctx, owner)
}
