package dependent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/waitfor"
)

// A pass is one reconcile of one owner by one workflow, or a plan of the passes to come.
type pass struct {
	workflow *workflow
	// waits gathers the conditions, and engine is the rest of the same waitfor.Pass. Both are nil in a plan.
	waits  *waitfor.Pass
	engine *engine.Pass
	isPlan bool
	// teardown is set when the owner is being deleted.
	teardown bool

	owner *objectsOwner
	// shown is the owner as the author's functions are given it.
	shown  client.Object
	memory *ownerMemory
	views  []*inventory.View // as the workflow's
	slots  chan struct{}
	runs   []stepRun // by node

	// summaryBefore is the workflow's own condition at the start of the pass.
	summaryBefore decide.State

	journal journal
	// disputes each report whether a step still wants an object that another has left to it. The owner's lock guards it.
	disputes []func() bool
	// undeclaredHold says why steps that are no longer declared hold the workflow, if they do.
	undeclaredHold hold
	// removedConditions are those of undeclared steps that this pass takes off.
	removedConditions []string
	// reportContext is set only while OnReport's function runs.
	reportContext context.Context
}

func (w *workflow) newPass() *pass {
	p := &pass{workflow: w, runs: make([]stepRun, len(w.graph.nodes))}
	for i, n := range w.graph.nodes {
		p.runs[i].pass, p.runs[i].step, p.runs[i].state = p, n, StepSkipped
	}
	return p
}

func (w *workflow) reconcile(ctx context.Context, owner client.Object) Report {
	p := w.newPass()
	p.waits = w.waiter.Begin(owner)
	p.engine = (*engine.Pass)(p.waits)
	p.engine.Scope(w.config.Name)
	complete := p.engine.Record() != nil && p.runFor(ctx, owner)
	out := p.waits.Commit(ctx)
	if p.memory != nil && p.engine.IsSaved() {
		p.memory.undeclared.noteRemoved(p.removedConditions)
	}
	changes := p.journal.sorted(w.graph)
	p.announceChanges(ctx, changes)
	// An owner that has been let go may be gone before its conditions are saved.
	return Report{Outcome: out, workflow: w, runs: p.runs, changes: publicChanges(changes),
		proceed: complete && (p.teardown || out.Proceed()), met: complete && (p.teardown || out.Met()) && len(p.released()) == 0}
}

// runFor does all but the status write, and reports whether nothing is left to do.
func (p *pass) runFor(ctx context.Context, owner client.Object) (complete bool) {
	w := p.workflow
	p.teardown = owner.GetDeletionTimestamp() != nil
	if p.teardown && !slices.ContainsFunc(owner.GetFinalizers(), w.answersForFinalizer) {
		return true
	}
	memory, err := w.memoryOf(p.engine.Record(), owner)
	if err != nil {
		p.waits.Fail(err)
		return false
	}
	memory.inUse.Lock()
	defer memory.inUse.Unlock()
	for _, n := range w.graph.nodes {
		for _, former := range n.formerly {
			p.engine.Rename(former, n.name)
		}
	}
	p.begin(owner, memory, p.engine.State)

	complete, err = p.runSteps(ctx)
	if err != nil {
		p.failOnOwner(err)
	}
	p.saveReplacements()
	p.owner.copySavedToCaller()
	if !p.owner.hasGoneStale() {
		p.callOnReport(ctx, owner, complete)
	}
	return complete
}

// runSteps is the order of a pass. Its error is about the owner: a step's is in its run.
func (p *pass) runSteps(ctx context.Context) (complete bool, err error) {
	if p.teardown {
		if err := p.saveSeenCascade(ctx); err != nil {
			return false, err
		}
	}
	switch {
	case p.engine.Paused():
		p.pause()
		return false, nil
	case p.teardown:
		return p.tearDown(ctx)
	}
	if err := p.owner.saveIfPossible(ctx, p.workflow.needsFinalizer); err != nil {
		return false, err
	}
	p.showOwner()
	walk(p.workflow.graph.nodes, rootsFirst, p.workflow.config.Concurrency, func(n *node) { p.runOf(n).apply(ctx) })
	if slices.ContainsFunc(p.disputes, func(stillWants func() bool) bool { return !stillWants() }) {
		p.owner.wakeAfter(0)
	}
	p.remove(ctx)
	if err := p.owner.saveIfPossible(ctx, false); err != nil {
		return false, err
	}
	return p.summarize(), nil
}

// begin gives each step its inputs. stateOf returns a condition of the owner.
func (p *pass) begin(owner client.Object, memory *ownerMemory, stateOf func(name string) decide.State) {
	w := p.workflow
	memory.noteCascade(owner)
	p.memory, p.slots = memory, make(chan struct{}, w.config.Concurrency)
	p.owner = &objectsOwner{ownerClient: newOwnerClient(w, p.engine, memory, owner, stateOf), of: p}
	p.summaryBefore, p.views = stateOf(w.config.Condition), make([]*inventory.View, len(w.views))
	for i, view := range w.views {
		p.views[i] = p.newView(view)
	}
	for i := range p.runs {
		r := &p.runs[i]
		r.memory, r.before = &memory.steps[i], stateOf(r.step.name)
		if r.step.hasObjects() {
			r.objects = p.newSet(&r.step.objects, &r.memory.objects, p.views[r.step.view])
		}
	}
}

func (p *pass) newView(of viewKind) *inventory.View {
	options := inventory.ViewOptions{Owner: p.memory.identity.UID, EarlierOwner: p.owner.EarlierUID(), Watch: of.isWatched, DryRun: p.isPlan}
	return p.workflow.inventory.View(of.kind, options)
}

func (p *pass) newSet(settings *objects.Settings, memory *objects.Memory, view *inventory.View) objects.Set {
	services := p.workflow.services
	return objects.Set{Settings: settings, Owner: p.owner, Memory: memory, View: view, Kube: services.Kube, Clock: services.Clock, Slots: p.slots, DryRun: p.isPlan}
}

// showOwner fixes the owner that the author's functions get. No step may be running.
func (p *pass) showOwner() {
	p.owner.copySavedToCaller()
	p.shown = p.owner.shown()
}

func (p *pass) runOf(n *node) *stepRun { return &p.runs[n.index] }

// peek returns the step's state as the owner stores it, if that is for this key.
func (p *pass) peek(n *node, key string) decide.State {
	wait := engine.Wait(n.wait(waitfor.Subject{}, key))
	wait.Once = wait.Once || n.endsWithItsJobs()
	return p.workflow.engine.Peek(p.owner.object, wait, n.formerly...)
}

// besidesOwners returns those of the namespaces that the record has to name.
func (p *pass) besidesOwners(namespaces []string) (others []string) {
	for _, namespace := range namespaces {
		if namespace != "" && namespace != p.memory.identity.Namespace {
			others = append(others, namespace)
		}
	}
	return others
}

// recheckAfter sets a timer on the waiter's clock.
func (p *pass) recheckAfter(d time.Duration) { p.owner.WakeAt(p.workflow.services.Clock.Now().Add(d)) }

func (p *pass) pause() {
	names := make([]string, len(p.runs))
	for i := range p.runs {
		names[i], p.runs[i].state = p.runs[i].step.name, StepPaused
	}
	p.engine.Pause(names...)
	for i := range p.runs {
		p.runs[i].hideUnlessHolding()
	}
	p.setSummary(waitfor.ReasonPaused, "the owner is paused")
}

func (p *pass) callOnReport(ctx context.Context, owner client.Object, complete bool) {
	onReport := p.workflow.onReport.Load()
	if onReport == nil {
		return
	}
	p.reportContext = ctx
	defer func() { p.reportContext = nil }()
	report := Report{workflow: p.workflow, runs: p.runs, changes: publicChanges(p.journal.sorted(p.workflow.graph)),
		proceed: complete, met: complete && len(p.released()) == 0}
	err := guard(ctx, func() error {
		(*onReport)(owner, report)
		return nil
	})
	if err != nil {
		p.waits.Fail(fmt.Errorf("OnReport: %w", err))
		return
	}
	p.engine.SaveStatusFields()
}

// fail adds err to the pass's outcome. A stale owner becomes a short requeue.
func (p *pass) fail(err error) {
	if errors.Is(err, objects.ErrStaleOwner) {
		err = apierrors.NewConflict(schema.GroupResource{}, "owner", err)
	}
	p.waits.Fail(err)
}

// failOnOwner ends a pass that could not read or write the owner. Unless the owner is
// merely stale, the summary says why.
func (p *pass) failOnOwner(err error) {
	p.fail(err)
	if !errors.Is(err, objects.ErrStaleOwner) {
		p.setSummary(waitfor.ReasonCheckFailed, err.Error())
	}
}
