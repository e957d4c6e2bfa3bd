package dependent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/waitfor"
)

// A step that an earlier release had, and this one has not, is known from the owner's record or from
// the label on its objects.

// undeclaredMemory follows an owner's undeclared steps.
type undeclaredMemory struct {
	// steps are those in the record.
	steps []recordedStep
	// isSettled is set while nothing more is to be done about their objects until teardown.
	isSettled bool

	// mu guards the rest, which also changes after a pass has ended.
	mu sync.Mutex
	// removed has the names whose condition has been removed from the stored owner. That is done only
	// once, since another workflow or wait may have taken the name.
	removed []string
}

// noteRemoved is called once a status without these conditions has been stored.
func (m *undeclaredMemory) noteRemoved(names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removed = append(m.removed, names...)
}

func (m *undeclaredMemory) hasRemoved(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Contains(m.removed, name)
}

// removeCondition takes off the condition of an undeclared step. It reports true only if the stored owner is rid
// of it already: a pass saves the record before the status, and after a crash only the record tells of the step.
func (p *pass) removeCondition(name string) (isDone bool) {
	if p.isPlan || p.memory.undeclared.hasRemoved(name) || p.workflow.graph.byName[name] != nil {
		return true
	}
	stepReasons := []string{decide.Waiting, decide.CheckFailed, decide.TimedOut, decide.Failed, decide.Met, decide.Paused, ReasonBlocked, ReasonDeleted}
	if !slices.Contains(stepReasons, p.engine.Stored(name).Reason) {
		return true
	}
	p.removedConditions = append(p.removedConditions, name)
	p.waits.Remove(name)
	p.owner.wakeAfter(shortly)
	return false
}

// forgetUndeclared drops a step that has nothing left from the record. An overlapping release that still
// has the step puts it back, so this is done only once.
func (p *pass) forgetUndeclared(step recordedStep) {
	if p.removeCondition(step.name) && !p.teardown && p.memory.isNews("forget "+step.kind+" "+step.name) {
		p.owner.update(func(r *record) { r.drop(step) })
		p.memory.undeclared.steps = slices.DeleteFunc(slices.Clone(p.memory.undeclared.steps), func(s recordedStep) bool { return s == step })
	}
}

// undeclaredHolders returns a holder for each recorded step that has objects, and deals with the others.
func (p *pass) undeclaredHolders(ctx context.Context) (holders []*holder) {
	views := map[schema.GroupKind]*holder{}
	for _, step := range p.memory.undeclared.steps {
		gvk, hasObjects := step.objectKind()
		if !hasObjects {
			if step.kind == externalKind {
				p.sayOnce(ctx, "undeclared "+step.name, fmt.Sprintf("Step %s is no longer declared, so its external resource is left in place: "+
					"name it in Formerly, or declare it with an IncludeWhen that is false to delete it", step.name))
			}
			p.forgetUndeclared(step)
			continue
		}
		var h *holder
		if i := slices.IndexFunc(p.workflow.views, func(v viewKind) bool { return v.kind.Is(gvk.GroupKind()) }); i >= 0 {
			h = p.undeclaredHolder(step, p.workflow.views[i].kind, p.views[i])
		} else if other := views[gvk.GroupKind()]; other != nil {
			h = p.undeclaredHolder(step, other.set.Kind, other.set.View)
		} else {
			kind := inventory.Unstructured(p.servedVersionOf(ctx, gvk))
			h = p.undeclaredHolder(step, kind, p.newView(viewKind{kind: kind}))
		}
		holders, views[gvk.GroupKind()] = append(holders, h), h
	}
	return holders
}

// servedVersionOf returns the kind in another version if the recorded one is served no more.
func (p *pass) servedVersionOf(ctx context.Context, gvk schema.GroupVersionKind) schema.GroupVersionKind {
	_, err := p.workflow.services.Kube.IsNamespaced(ctx, gvk)
	if withdrawn, is := errors.AsType[*kube.NotServedError](err); is && len(withdrawn.Served) > 0 {
		gvk.Version = withdrawn.Served[0]
	}
	return gvk
}

func (p *pass) undeclaredHolder(step recordedStep, kind inventory.Kind, view *inventory.View) *holder {
	set := p.newSet(&objects.Settings{Step: step.name, Kind: kind, Names: p.workflow.names}, &objects.Memory{}, view)
	allAreApplied := !slices.ContainsFunc(p.workflow.graph.nodes, func(n *node) bool {
		r := p.runOf(n)
		return !r.isApplied && !r.isOff() && !n.runsOnDelete()
	})
	return &holder{pass: p, recorded: step, set: &set,
		Step: removal.Step{Name: step.name, Kind: kind.GVK.GroupKind(), Wish: removal.Undeclared, IsSettled: allAreApplied}}
}

// addUnrecordedHolders adds one for each step that only its objects' label tells of, as after an upgrade from format 2.
func (p *pass) addUnrecordedHolders(holders []*holder) []*holder {
	for i, view := range p.views {
		kind := p.workflow.views[i].kind
		recordedKind := kindText(kind.GVK)
		for _, held := range view.PeekAll() {
			step := recordedStep{recordedKind, held.Step}
			isKnown := func(h *holder) bool { return h.Name == step.name && h.Kind == kind.GVK.GroupKind() }
			if p.workflow.graph.declares(step) != nil || validateName(step.name, p.workflow.config) != nil || slices.ContainsFunc(holders, isKnown) {
				continue
			}
			if h := p.undeclaredHolder(step, kind, view); h.set.IsOurs(held.Object()) {
				h.isRead, holders = true, append(holders, h)
				p.owner.update(func(r *record) { r.add(step, p.besidesOwners([]string{held.Key.Namespace})) })
				p.memory.undeclared.steps = append(p.memory.undeclared.steps, step)
			}
		}
	}
	return holders
}

// removeUndeclared carries out what has been decided for the objects of undeclared steps. In teardown they wait
// for every OnDelete step, and no step waits for them: which of them needs which is no longer known.
func (p *pass) removeUndeclared(ctx context.Context, holders []*holder) {
	isSettled := true
	for _, h := range holders {
		if h.run != nil {
			continue
		}
		if !p.removeCondition(h.Name) {
			isSettled = false
		}
		if !h.isRead {
			continue
		}
		// A release that drops a step may well drop the right to read its kind.
		if apierrors.IsForbidden(h.readErr) {
			p.sayOnce(ctx, "undeclared "+h.Name, fmt.Sprintf("Step %s is no longer declared, and any %s of it is left in place: %v", h.Name, h.set.Kind.GVK.Kind, h.readErr))
			continue
		}
		if len(h.stored) == 0 && h.readErr == nil {
			p.forgetUndeclared(h.recorded)
			continue
		}
		verdict, err := h.carryOut(ctx)
		if p.teardown || p.workflow.config.PruneUndeclared { // Otherwise it was only a matter of an Event.
			h.fail(err)
		}
		if verdict.State != condition.Met && p.teardown && p.undeclaredHold.reason == "" {
			p.undeclaredHold = hold{ReasonDeleting, h.Name, verdict.Message}
		}
		if err != nil || verdict.State != condition.Met || h.has(removal.Wanted) {
			isSettled = false
			if !h.set.View.IsWatched() {
				p.owner.wakeAfter(recheckUnwatched)
			}
		}
		if h.set.HasJobs() && h.set.View.IsWatched() { // They may yet end, and are then to be let go.
			isSettled = false
		}
	}
	p.memory.undeclared.isSettled = isSettled
}

func (p *pass) failUndeclared(name string, err error) {
	p.fail(fmt.Errorf("step %q, which is no longer declared: %w", name, err))
	if p.undeclaredHold = (hold{waitfor.ReasonCheckFailed, name, err.Error()}); p.teardown {
		p.undeclaredHold.reason = ReasonDeleting
	}
}
