package dependent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/waitfor"
)

// A pass is one reconcile of one owner by one workflow.
type pass struct {
	workflow *workflow
	// waits gathers the conditions, and internals is the rest of the same waitfor.Pass.
	waits     *waitfor.Pass
	internals *engine.Pass

	owner *ownerClient
	// shown is the owner as the author's functions are given it.
	shown  client.Object
	memory *ownerMemory
	runs   []stepRun // by node
	// teardown is set when the owner is being deleted.
	teardown bool

	finder objects.Finder
	// orphanCheck lets one step at a time look for signs of orphaning.
	orphanCheck sync.Mutex
	// reportContext is set only while OnReport's function runs.
	reportContext context.Context
}

func (w *workflow) reconcile(ctx context.Context, owner client.Object) Report {
	p := &pass{workflow: w, waits: w.waiter.Begin(owner), runs: make([]stepRun, len(w.graph.nodes))}
	p.internals = (*engine.Pass)(p.waits)
	for i, n := range w.graph.nodes {
		p.runs[i].pass, p.runs[i].step, p.runs[i].state = p, n, StepSkipped
	}
	isUsable := p.internals.Record() != nil
	complete := isUsable && p.runFor(ctx, owner)
	out := p.waits.Commit(ctx)
	// An owner that has been let go may be gone before its conditions are saved.
	return Report{Outcome: out, workflow: w, runs: p.runs,
		proceed: complete && (p.teardown || out.Proceed()), met: complete && (p.teardown || out.Met()) && len(p.released()) == 0}
}

// runFor does all but the status write, and reports whether nothing is left to do.
func (p *pass) runFor(ctx context.Context, owner client.Object) (complete bool) {
	w, record := p.workflow, p.internals.Record()
	p.teardown = owner.GetDeletionTimestamp() != nil
	if p.teardown && !slices.ContainsFunc(owner.GetFinalizers(), w.answersForFinalizer) {
		return true
	}
	var err error
	if p.memory, err = w.memoryOf(record, owner); err != nil {
		p.waits.Fail(err)
		return false
	}
	p.memory.inUse.Lock()
	defer p.memory.inUse.Unlock()
	p.begin(owner)

	complete, err = p.runSteps(ctx)
	if err != nil {
		p.failOnOwner(err)
	}
	p.owner.copySavedToCaller()
	if !p.owner.isStale() {
		p.callOnReport(ctx, owner, complete)
	}
	return complete
}

// runSteps is the order of a pass. Its error is about the owner: a step's is in its run.
func (p *pass) runSteps(ctx context.Context) (complete bool, err error) {
	switch {
	case p.internals.Paused():
		p.pause()
		return false, nil
	case p.teardown:
		return p.tearDown(ctx)
	}
	if err := p.owner.Save(ctx, p.workflow.needsFinalizer); err != nil {
		return false, err
	}
	p.showOwner()
	p.applySteps(ctx)
	p.removeSteps(ctx)
	p.pruneSteps(ctx)
	p.releaseJobs(ctx)
	if err := p.owner.Save(ctx, false); err != nil {
		return false, err
	}
	return p.summarize(), nil
}

// begin gives each step its inputs.
func (p *pass) begin(owner client.Object) {
	w := p.workflow
	p.owner = newOwnerClient(w, p.internals, p.memory, owner)
	p.finder.Shared = func() *objects.SharedLists {
		// An owner that has needed no write since a restart is worth no request of its own.
		if p.teardown || p.owner.isConfirmed() {
			return nil
		}
		return &w.lists
	}
	slots := make(chan struct{}, w.concurrency)
	for i := range p.runs {
		r := &p.runs[i]
		r.memory, r.before = &p.memory.steps[i], p.internals.State(r.step.name)
		if !r.step.hasObjects() {
			continue
		}
		r.objects = &objects.Set{
			Settings: &r.step.objects, Owner: p.owner, Memory: &r.memory.objects, Finder: &p.finder,
			Kube: w.services.Kube, Clock: w.services.Clock, Slots: slots, WantedBy: r.othersThatWant,
		}
		if r.step.watches() {
			r.objects.Watched = p.internals.Watched()
		}
		r.objects.VerdictOnly = !r.isReadWhileUnready()
	}
}

// showOwner fixes the owner that the author's functions get. No step may be running.
func (p *pass) showOwner() {
	p.owner.copySavedToCaller()
	p.shown = withoutRecords(p.owner.object)
}

func (p *pass) runOf(n *node) *stepRun { return &p.runs[n.index] }

// applySteps runs each step as soon as those before it have, and marks the excluded ones.
func (p *pass) applySteps(ctx context.Context) {
	walk(p.workflow.graph.nodes, rootsFirst, p.workflow.concurrency, func(n *node) { p.runOf(n).apply(ctx) })
}

// pruneSteps deletes the objects that have left their step. A step is pruned only when it
// and every step after it are up to date. Until then something may still refer to them.
func (p *pass) pruneSteps(ctx context.Context) {
	for _, n := range slices.Backward(p.workflow.graph.nodes) {
		r := p.runOf(n)
		r.noteUpToDate()
		if r.upToDate && n.hasObjects() && !r.removing {
			r.prune(ctx)
		}
	}
}

// releaseJobs covers blocked steps too, so that no Job keeps the workflow's finalizer for them.
func (p *pass) releaseJobs(ctx context.Context) {
	for i := range p.runs {
		r := &p.runs[i]
		hasJobs := r.step.hasObjects() && r.step.objects.HasJobs()
		wasRemoved := r.removing && r.state != StepBlocked
		if hasJobs && !r.inactive && r.activeErr == nil && !wasRemoved {
			r.fail(guard(ctx, func() error { return r.objects.ReleaseJobs(ctx) }))
		}
	}
}

func (p *pass) pause() {
	names := make([]string, len(p.runs))
	for i := range p.runs {
		names[i], p.runs[i].state = p.runs[i].step.name, StepPaused
	}
	p.internals.Pause(names...)
	p.setSummary(waitfor.ReasonPaused, "the owner is paused")
}

func (p *pass) callOnReport(ctx context.Context, owner client.Object, complete bool) {
	onReport := p.workflow.onReport.Load()
	if onReport == nil {
		return
	}
	p.reportContext = ctx
	defer func() { p.reportContext = nil }()
	report := Report{workflow: p.workflow, runs: p.runs, proceed: complete, met: complete && len(p.released()) == 0}
	err := guard(ctx, func() error {
		(*onReport)(owner, report)
		return nil
	})
	if err != nil {
		p.waits.Fail(fmt.Errorf("OnReport: %w", err))
		return
	}
	p.internals.SaveStatusFields()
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
