package dependent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/waitfor"
)

const (
	// deletionKey gives a deletion a deadline of its own.
	deletionKey = "delete"
	// recheckUnwatched stands in for the events of objects that nothing watches.
	recheckUnwatched = 5 * time.Second
)

// A removing is the part of a pass that carries out what package removal decides, last step first.
type removing struct {
	pass *pass
	// declared is by node, and all also has the undeclared steps.
	declared, all []*holder
	// unknownCascade is why nothing may be deleted for an owner that is being deleted, or nil.
	unknownCascade error
	// awaited names, by node, an included step that must be applied before that node's resources can go.
	awaited []string
	// deciding is held to read the holders' decisions, or to make them again.
	deciding sync.RWMutex
}

// beginRemoving asks what is left to ask, reads the objects and decides. It is all of removal that a plan shares.
func (p *pass) beginRemoving(ctx context.Context) *removing {
	for i := range p.runs {
		if r := &p.runs[i]; r.isOff() {
			r.askActiveOfExcluded(ctx)
			r.memory.objects.Forget()
		}
	}
	m := &removing{pass: p, declared: p.holders(), awaited: make([]string, len(p.runs))}
	m.all = p.survey(ctx, m.declared)

	formers := make([][]client.Object, len(m.all))
	for i, h := range m.all {
		if h.readErr == nil {
			formers[i], h.readErr = h.findFormerObjects(ctx, m.all)
		}
	}
	if p.teardown {
		m.unknownCascade = p.learnCascade(ctx, m.all, formers)
	}
	for i, h := range m.all {
		if h.readErr == nil && m.unknownCascade == nil {
			h.readErr = h.markFormerObjects(ctx, formers[i])
		}
	}
	p.decide(ctx, m.all)
	return m
}

// remove deletes the steps that are switched off and the objects that have left their step, and lets go of Jobs.
func (p *pass) remove(ctx context.Context) {
	if !p.teardown && p.hasNothingToRemove() {
		p.memory.forgetKept(func(string) bool { return false })
		return
	}
	m := p.beginRemoving(ctx)
	p.memory.forgetKept(m.mayStillKeep)
	workers := 1 // Steps that are gone need no more.
	if slices.ContainsFunc(m.all, (*holder).hasWork) {
		workers = p.workflow.config.Concurrency
	}
	walk(p.workflow.graph.nodes, leavesFirst, workers, func(n *node) { m.visit(ctx, p.runOf(n)) })

	onDeleteIsPending := p.teardown && slices.ContainsFunc(p.workflow.graph.nodes, func(n *node) bool { return n.runsOnDelete() && !p.runOf(n).proceeds })
	if m.unknownCascade == nil && !onDeleteIsPending {
		p.removeUndeclared(ctx, m.all)
	}
	p.settleJobs(ctx, slices.DeleteFunc(m.all, func(h *holder) bool { return !h.isRead }))
}

// mayStillKeep reports false for the subject of an object that is wanted again.
func (m *removing) mayStillKeep(subject string) bool {
	return !m.pass.hasNoObjectToDecideOn() && !slices.ContainsFunc(m.all, func(h *holder) bool {
		return slices.ContainsFunc(h.stored, func(l objects.Leaver) bool { return l.Fate == removal.Wanted && h.keptSubject(l.Object) == subject })
	})
}

// visit has been called for the steps after this one.
func (m *removing) visit(ctx context.Context, r *stepRun) {
	h := m.declared[r.step.index]
	var deleting *node
	for _, child := range r.step.children {
		later := m.pass.runOf(child)
		switch {
		case m.awaited[child.index] != "":
			m.awaited[r.step.index] = m.awaited[child.index]
		case later.isOff() && !later.proceeds:
			deleting = child
		}
	}
	awaited := m.awaited[r.step.index]

	switch {
	case !r.isOff():
		if isApplied := r.isApplied || r.step.runsOnDelete(); !isApplied || deleting != nil {
			m.awaited[r.step.index] = r.step.name
		} else if h != nil && h.isRead && awaited == "" {
			m.prune(ctx, h)
		}
	case deleting != nil:
		m.awaited[r.step.index] = ""
		r.block("waits for the deletion of " + deleting.name)
	case awaited != "" && h != nil && m.hasWork(h) && m.pass.owner.has(h.recorded):
		r.block(fmt.Sprintf("waits for %s and the steps after it to be applied without it", awaited))
	case awaited != "": // It has nothing to show, though earlier steps still wait.
		m.showRemoved(ctx, r, h)
	case m.pass.teardown && r.step.runsOnDelete():
		m.runOnDelete(r.context(ctx), r)
	case h == nil || !m.hasWork(h) && r.before.Reason == "" || m.awaitDeletion(r.context(ctx), h):
		r.progress = progress{proceeds: true}
		m.showRemoved(ctx, r, h)
	default:
		// No timeout policy may end a deletion, and a Resource has no events.
		m.pass.recheckAfter(objects.RecheckLater)
	}
}

func (m *removing) hasWork(h *holder) bool {
	m.deciding.RLock()
	defer m.deciding.RUnlock()
	return h.hasWork()
}

// hasWork reports whether a step that is switched off may have something to delete or let go of.
func (h *holder) hasWork() (has bool) {
	switch {
	case h.set != nil:
		return h.readErr != nil || h.isUnproven || slices.ContainsFunc(h.stored, func(l objects.Leaver) bool { return l.Fate != removal.Wanted })
	case h.Wish != removal.Nothing || h.run.standing == inactive:
		return false
	}
	h.pass.owner.read(func(r *record) { has = !slices.Contains(r.Gone, h.Name) })
	return has
}

// prune deletes the objects that have left a step. It does not wait for them.
func (m *removing) prune(ctx context.Context, h *holder) {
	var verdict condition.Verdict
	err := guard(ctx, func() (err error) {
		verdict, err = h.carryOut(ctx)
		return err
	})
	switch {
	case err != nil:
		h.fail(fmt.Errorf("pruning: %w", err))
	case verdict.State == condition.Met:
		h.trimNamespaces()
	case !h.set.View.IsWatched():
		m.pass.owner.wakeAfter(recheckUnwatched)
	}
}

// trimNamespaces takes from the record the namespaces in which the step neither has nor wants an object.
func (h *holder) trimNamespaces() {
	var recorded []string
	if h.pass.owner.read(func(r *record) { recorded = r.namespaces(h.recorded) }); len(recorded) == 0 {
		return
	}
	used := slices.Clone(h.set.Memory.Namespaces())
	for _, obj := range h.set.All() {
		used = append(used, obj.GetNamespace())
	}
	slices.Sort(used)
	used = h.pass.besidesOwners(slices.Compact(used))
	if len(used) <= maxNamespaces && !slices.Equal(used, recorded) {
		h.pass.owner.update(func(r *record) { r.set(h.recorded, used) })
	}
}

// carryOut acts on the fates of the step's objects, as the view has them now. It reports Met once nothing is left to do.
func (h *holder) carryOut(ctx context.Context) (condition.Verdict, error) {
	if h.readErr != nil {
		return condition.Verdict{}, h.readErr
	}
	var leavers []objects.Leaver
	var undecided string
	for _, l := range h.stored {
		key := client.ObjectKeyFromObject(l.Object)
		isInactive := h.run != nil && h.run.standing == inactive
		switch current := h.set.View.Get(key); {
		case l.Fate == removal.Wanted, current == nil, current.GetUID() != l.Object.GetUID(), isInactive && l.Fate == removal.Delete:
		case l.Fate == removal.Undecided:
			undecided = cmp.Or(undecided, fmt.Sprintf("%s stays for now, because %s", h.set.Kind.Describe(key), l.Reason))
		default:
			if l.Fate == removal.Delete && h.run != nil && h.run.excludedBy != "" {
				l.Reason = fmt.Sprintf("it requires step %s, which is switched off", h.run.excludedBy)
			}
			leavers = append(leavers, objects.Leaver{Object: current, Decision: l.Decision})
		}
	}
	verdict, err := h.set.Remove(ctx, leavers)
	if err == nil {
		h.announceKept(ctx, leavers)
	}
	if verdict.State == condition.Met && undecided != "" {
		verdict = condition.Verdict{State: condition.Pending, Message: undecided}
	}
	return verdict, err
}

// deleteExternal acts on the fate of an External step's resource.
func (h *holder) deleteExternal(ctx context.Context) (condition.Verdict, error) {
	r := h.run
	if h.external.Fate != removal.Delete {
		if h.pass.owner.has(h.recorded) || h.pass.teardown && !r.step.canBeOff {
			h.pass.sayOnce(ctx, "kept "+h.Name, fmt.Sprintf("Step %s leaves its external resource in place, because %s", h.Name, h.external.Reason))
		}
		return condition.Verdict{State: condition.Met, Message: "left in place"}, nil
	}
	if err := h.pass.owner.ConfirmDeletion(ctx); err != nil {
		return condition.Verdict{}, err
	}
	verdict, err := r.step.action.(external).delete(ctx, h.pass.shown)
	if verdict.State != condition.Met || failureIn(err) != nil {
		return verdict, err
	}
	if h.pass.owner.has(h.recorded) {
		r.report(ctx, Delete, h.external.Reason)
	}
	// Delete is not called again: what it needs may be the next to go.
	h.pass.owner.update(func(record *record) {
		record.empty(h.recorded)
		record.Gone = append(record.Gone, h.Name)
	})
	return verdict, err
}

// awaitDeletion runs the removal of a step's resources as a wait, and reports whether it has ended.
func (m *removing) awaitDeletion(ctx context.Context, h *holder) (isDone bool) {
	r, checks := h.run, 0
	defer r.step.observe(time.Now())
	if r.activeErr != nil && m.hasWork(h) {
		r.reportFailure(ctx, deletionKey, r.activeErr)
		r.proceeds = false
		return false
	}
	wait := r.step.plainWait(r.probe("deleting", func(ctx context.Context) (condition.Verdict, error) {
		m.deciding.RLock()
		defer m.deciding.RUnlock()
		switch checks++; {
		case !h.hasWork():
			return condition.Verdict{State: condition.Met}, nil
		case m.unknownCascade != nil && h.readErr == nil:
			return condition.Verdict{}, m.unknownCascade
		case h.set == nil:
			return h.deleteExternal(ctx)
		case h.readErr == nil && len(h.stored) > 0 && (checks > 1 || r.isAtDeadline()):
			if err := h.set.View.Confirm(ctx); err != nil {
				return condition.Verdict{}, err
			}
		}
		return h.carryOut(ctx)
	}), deletionKey)
	if wait.OnTimeout == waitfor.Proceed() {
		wait.OnTimeout = waitfor.RequeueAfter(objects.RecheckLater)
	}
	out := r.await(ctx, wait, ReasonDeleting)
	if r.state == StepWaiting {
		r.state = StepDeleting
	}
	return out.Met()
}

// showRemoved sets the state and the condition of a step that is switched off and has nothing more to do. h may be nil.
func (m *removing) showRemoved(ctx context.Context, r *stepRun, h *holder) {
	m.deciding.RLock()
	defer m.deciding.RUnlock()
	r.memory.key, r.memory.last = "", nil
	if h != nil {
		h.announceUntouched(ctx)
		if h.isRead && r.standing == excluded && r.proceeds && len(h.set.All()) == 0 {
			r.memory.isEmpty = true
			if m.pass.owner.has(h.recorded) && !m.pass.teardown {
				m.pass.owner.update(func(record *record) { record.empty(h.recorded) })
			}
		}
	}
	switch {
	case r.standing == inactive:
		r.state = StepInactive
	case !m.pass.teardown:
		r.state = StepExcluded
	case h != nil && (h.Retain || h.GarbageCollect || h.has(removal.KeepForGood) || h.external.Fate == removal.KeepForGood):
		r.state = StepKept
	default:
		r.state = StepDeleted
		m.pass.engine.Block(r.step.name, ReasonDeleted, "")
		r.hideUnlessHolding()
		return
	}
	m.pass.waits.Remove(r.step.name)
}
