package dependent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/waitfor"
)

const defaultConcurrency = 16

// Config holds a workflow's settings.
type Config struct {
	// Name identifies the workflow in the cluster, as "shop.example.com/app": a
	// domain of yours, a slash, and at most 53 characters. The field manager, the
	// finalizer, the labels and the annotations derive from it, so it must never change.
	Name string
	// Condition is the type of the condition that sums up the steps. The default is
	// Ready, which comes with Reconciling, Stalled and status.observedGeneration.
	// Any other type comes alone: use one for an owner's second workflow, or to
	// compute Ready yourself.
	Condition string
	// Concurrency is how many steps of one owner may run at once. The default is 16.
	Concurrency int
}

// Workflow is a checked graph of steps. It is safe for concurrent use.
type Workflow[O client.Object] struct{ flow *flow }

// flow is a workflow without its type parameter.
type flow struct {
	graph
	waiter      *waitfor.Waiter
	marks       marks
	summary     string
	concurrency int
	// ordered is set if some step is always deleted by the workflow itself.
	ordered  bool
	memories memories
}

// NewWorkflow checks the steps and joins them into a workflow. Every step must be
// listed, in any order. Build it once, with the waiter of the controller that runs it.
func NewWorkflow[O client.Object](waiter *waitfor.Waiter, config Config, steps ...Node[O]) (*Workflow[O], error) {
	declarations := make([]*declaration, len(steps))
	for i, step := range steps {
		declarations[i] = declarationOf(step)
	}
	f, err := newFlow(waiter, config, declarations)
	if err != nil {
		return nil, fmt.Errorf("workflow %q: %w", config.Name, err)
	}
	return &Workflow[O]{f}, nil
}

func newFlow(waiter *waitfor.Waiter, config Config, declarations []*declaration) (*flow, error) {
	if waiter == nil || waiter.Client() == nil {
		return nil, errors.New("the waiter is nil or has no client: make one with waitfor.New")
	}
	if config.Condition == "" {
		config.Condition = conditionReady
	}
	if config.Concurrency == 0 {
		config.Concurrency = defaultConcurrency
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	g, err := newGraph(declarations)
	if err != nil {
		return nil, err
	}
	var mistakes []error
	for _, n := range g.nodes {
		if err := n.bind(waiter, config); err != nil {
			mistakes = append(mistakes, fmt.Errorf("step %q: %w", n.name, err))
		}
	}
	if len(mistakes) > 0 {
		return nil, errors.Join(mistakes...)
	}
	for _, n := range g.nodes {
		n.duration = stepDuration.WithLabelValues(waiter.Name(), config.Name, n.name)
	}
	return &flow{
		graph:       g,
		waiter:      waiter,
		marks:       marksOf(config.Name),
		summary:     config.Condition,
		concurrency: config.Concurrency,
		ordered: slices.ContainsFunc(g.nodes, func(n *node) bool {
			_, removes := n.action.(remover)
			return removes && n.cleanup == InOrder
		}),
	}, nil
}

// Reconcile makes one pass over the steps, or over their deletion if the owner is
// being deleted, and writes the owner's conditions once. Return the report's
// Result from your reconciler.
//
// It updates the owner's conditions, finalizers, annotations and resourceVersion
// to what it saved. Steps run side by side and share the owner, so their functions
// must not change it.
func (w *Workflow[O]) Reconcile(ctx context.Context, owner O) Report {
	if w == nil || w.flow == nil {
		var pass waitfor.Pass
		pass.Fail(reconcile.TerminalError(errors.New("there is no workflow: make one with dependent.NewWorkflow and keep it in the reconciler")))
		return Report{Outcome: pass.Commit(ctx)}
	}
	return w.flow.reconcile(ctx, owner)
}
