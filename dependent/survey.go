package dependent

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/internal/kube"
)

// A survey gathers what every step has and wants, for package removal to decide on.

// A holder is a step that may have resources, declared or not, during the survey and the removal that follows.
type holder struct {
	removal.Step
	pass     *pass
	recorded recordedStep
	// run is nil for a step that is no longer declared, and set for one that has no objects.
	run *stepRun
	set *objects.Set

	// isRead is set once the step's objects have been asked for, and readErr if that has failed.
	isRead  bool
	readErr error
	// isUnproven is set if its kind seems not to be installed, but its CRD may not be read.
	isUnproven bool

	// stored has each of its objects with its fate, and external the fate of its other resource.
	stored   []objects.Leaver
	external removal.Decision
}

func (h *holder) has(fates ...removal.Fate) bool {
	return slices.ContainsFunc(h.stored, func(l objects.Leaver) bool { return slices.Contains(fates, l.Fate) })
}

// fail reports an error from outside a wait. Nil is ignored.
func (h *holder) fail(err error) {
	if h.run != nil {
		h.run.fail(err)
	} else if err != nil {
		h.pass.failUndeclared(h.Name, err)
	}
}

// holders returns one for each declared step that has resources, by node, and nil for the others.
func (p *pass) holders() []*holder {
	holders, all := make([]*holder, len(p.runs)), make([]holder, len(p.runs))
	for i := range p.runs {
		r := &p.runs[i]
		if !r.step.hasResources() {
			continue
		}
		h := &all[i]
		h.pass, h.recorded, h.run, holders[i] = p, r.step.recorded, r, h
		h.Step = removal.Step{
			Name: r.step.name, Kind: r.step.objects.Kind.GVK.GroupKind(), Wish: removal.Unknown, IsSettled: r.isApplied || r.isOff(),
			Retain: r.step.cleanup == Retain, AllowDataLoss: r.step.objects.AllowDataLoss,
			// An inactive step's objects are not the workflow's to delete.
			GarbageCollect: r.step.cleanup == GarbageCollect || r.standing == inactive,
		}
		if r.step.hasObjects() {
			h.set, h.Wants = &r.objects, r.memory.objects.Wants
		}
		if r.isOff() {
			h.Wish = removal.Nothing
		} else if r.hasDeclared {
			h.Wish = removal.Declared
		}
	}
	return holders
}

// cover has a step's view show every namespace in which it may have objects.
func (p *pass) cover(ctx context.Context, set *objects.Set, step recordedStep) error {
	namespaced, err := p.workflow.services.Kube.IsNamespaced(ctx, set.Kind.GVK)
	if err != nil {
		return err
	}
	var namespaces []string
	p.owner.read(func(r *record) { namespaces = r.namespaces(step) })
	switch {
	case !namespaced || slices.Contains(namespaces, everyNamespace):
		namespaces = []string{inventory.AllNamespaces}
	case p.memory.identity.Namespace != "":
		namespaces = append(slices.Clip(namespaces), p.memory.identity.Namespace)
	}
	return set.View.Cover(ctx, namespaces)
}

// read sets readErr. A kind that is not installed has no objects, and neither has a step that never ran.
func (h *holder) read(ctx context.Context) {
	if h.isRead || h.set == nil {
		return
	}
	h.isRead = true
	if h.run != nil {
		h.readErr = h.run.activeErr
	}
	if h.readErr == nil {
		h.noteReadError(h.pass.cover(ctx, h.set, h.recorded))
	} else {
		h.noteReadError(h.readErr)
	}
}

func (h *holder) noteReadError(err error) {
	missing, isMissing := errors.AsType[*kube.NotInstalledError](err)
	h.readErr, h.isUnproven = err, isMissing && missing.Unproven
	if meta.IsNoMatchError(err) || !h.pass.owner.has(h.recorded) || h.run != nil && h.run.standing == inactive {
		h.readErr = nil
	}
}

// needsReading reports whether this pass could do anything about the step's objects.
func (h *holder) needsReading() bool {
	switch r := h.run; {
	case h.set == nil:
		return false
	case r == nil:
		return h.pass.teardown || !h.pass.memory.undeclared.isSettled
	case r.standing == inactive: // In teardown it must let go of what it has guarded.
		return h.pass.teardown && h.pass.owner.has(h.recorded)
	case r.standing == excluded:
		return !r.memory.isEmpty
	}
	return h.run.isApplied || h.set.HasJobs()
}

// survey reads the steps' objects. It adds a holder for each step that is no longer declared, and leaves out nil.
func (p *pass) survey(ctx context.Context, declared []*holder) []*holder {
	holders := slices.DeleteFunc(slices.Clone(declared), func(h *holder) bool { return h == nil })
	holders = append(holders, p.undeclaredHolders(ctx)...)
	for _, h := range holders {
		if h.needsReading() {
			h.read(ctx)
		}
	}
	return p.addUnrecordedHolders(holders)
}

// holdersByObject finds the holder of an object by its view and its label.
type holdersByObject map[viewAndStep]*holder

type viewAndStep struct {
	view *inventory.View
	step string
}

func indexHolders(holders []*holder) (holdersByObject, []*inventory.View) {
	index := make(holdersByObject, len(holders))
	var views []*inventory.View
	for _, h := range holders {
		if h.set == nil {
			continue
		}
		if !slices.Contains(views, h.set.View) {
			views = append(views, h.set.View)
		}
		for _, name := range append([]string{h.Name}, h.set.FormerSteps...) {
			index[viewAndStep{h.set.View, name}] = h
		}
	}
	return index, views
}

// decide gives each holder the fates of its resources.
func (p *pass) decide(ctx context.Context, holders []*holder) {
	situation := removal.Situation{OwnerIsDeleted: p.teardown, PruneUndeclared: p.workflow.config.PruneUndeclared}
	teardown := p.recordedTeardown()
	situation.Orphaned = teardown.orphanedBecause()

	// What holds other objects can be decided on only with all of them in view.
	mayDeleteHolder := slices.ContainsFunc(holders, func(h *holder) bool {
		isUnwanted := func(obj client.Object) bool {
			return h.Wish != removal.Declared || !h.Wants(client.ObjectKeyFromObject(obj))
		}
		return h.isRead && removal.HoldsObjects(h.Kind) && slices.ContainsFunc(h.set.All(), isUnwanted)
	})
	for _, h := range holders {
		if mayDeleteHolder && (h.run == nil || h.run.standing != inactive) {
			h.read(ctx)
		}
		if h.readErr != nil {
			situation.Unread = cmp.Or(situation.Unread, h.Name)
		}
		for _, name := range teardown.GivenUp {
			if h.run == nil || p.workflow.graph.byName[name].follows(h.run.step) {
				h.GivenUp = name
			}
		}
		h.stored, situation.Steps = nil, append(situation.Steps, &h.Step)
	}

	var takers []func(removal.Decision)
	add := func(h *holder, resource removal.Resource, take func(removal.Decision)) {
		resource.Step = &h.Step
		situation.Resources, takers = append(situation.Resources, resource), append(takers, take)
	}
	index, views := indexHolders(holders)
	if p.hasNoObjectToDecideOn() {
		views = nil
	}
	for _, view := range views {
		for _, obj := range view.All() {
			h := index[viewAndStep{view, obj.GetLabels()[p.workflow.names.StepLabel]}]
			if h != nil && h.isRead && h.set.IsOurs(obj) {
				add(h, h.set.Resource(obj), func(d removal.Decision) { h.stored = append(h.stored, objects.Leaver{Object: obj, Decision: d}) })
			}
		}
	}
	for _, h := range holders {
		if h.set == nil && h.Wish == removal.Nothing {
			add(h, removal.Resource{}, func(d removal.Decision) { h.external = d })
		}
	}
	for i, decision := range removal.Decide(situation) {
		takers[i](decision)
	}
}

// hasNothingToRemove is the quick answer for a settled owner: each object in view is wanted by its own
// step, and no step has more to do.
func (p *pass) hasNothingToRemove() bool {
	var hasJobEnds bool
	p.owner.read(func(r *record) { hasJobEnds = len(r.Jobs) > 0 })
	if hasJobEnds {
		return false
	}
	for i := range p.runs {
		r := &p.runs[i]
		if r.isOff() || r.step.hasObjects() && (r.step.objects.HasJobs() || r.isApplied && !p.coversRecorded(r)) {
			return false
		}
	}
	return p.hasNoObjectToDecideOn()
}

// hasNoObjectToDecideOn reports whether every step is declared, and each object that has been read is wanted
// by the step of its label. That spares a settled owner the decoding of its objects.
func (p *pass) hasNoObjectToDecideOn() bool {
	if len(p.memory.undeclared.steps) > 0 {
		return false
	}
	for i, view := range p.views {
		for _, held := range view.PeekAll() {
			n := p.workflow.graph.byName[held.Step]
			if n == nil || !n.hasObjects() || n.view != i || !p.runOf(n).memory.objects.Wants(held.Key) {
				return false
			}
		}
	}
	return true
}

// coversRecorded reports whether a step that is applied has read every namespace in which it may have objects.
func (p *pass) coversRecorded(r *stepRun) (covers bool) {
	p.owner.read(func(record *record) { covers = len(record.namespaces(r.step.recorded)) == 0 })
	return covers && r.objects.View.Covers(p.memory.identity.Namespace)
}
