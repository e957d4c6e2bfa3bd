package histories

import (
	"maps"
	"math/rand/v2"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	eventsInAHistory = 13
	objectsOfAKind   = 4
)

type dice struct{ *rand.Rand }

func (d dice) chance(p float64) bool { return d.Float64() < p }

// pick returns the zero value if there is nothing to pick from.
func pick[T any](d dice, from ...T) (picked T) {
	if len(from) > 0 {
		picked = from[d.IntN(len(from))]
	}
	return picked
}

func draw(seed uint64) history {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	var h history
	for _, s := range []setting{pruneUndeclared, onlyHoldingSteps, storeAnnotation} {
		if d.chance(0.3) {
			h.settings = append(h.settings, s)
		}
	}
	h.steps = d.steps()

	var creation event
	for _, s := range slices.Concat(h.steps, h.steps) {
		if s.kind.isObject() {
			creation.changes = append(creation.changes, change{verb: put, object: d.object(s.kind), step: s.id})
		}
	}
	h.events = []event{creation}
	for m := h.lastModel(); len(h.events) < eventsInAHistory; {
		for _, e := range d.events(m) {
			h.events, m = append(h.events, e), m.after(e)
		}
	}
	// A scene that is cut short has the owner deleted in its midst.
	h.events = h.events[:eventsInAHistory]
	h.ending = ending{
		policy: pick(d, metav1.DeletePropagationBackground, metav1.DeletePropagationForeground,
			metav1.DeletePropagationOrphan),
		deletion: d.restart(),
		release:  d.restart(),
		isLetGo:  d.chance(0.1),
	}
	h.ending.isBusy = !h.ending.mayGoUnseen() && d.chance(0.4)
	return h
}

func (d dice) object(k kind) objectID { return objectOf(k, d.IntN(objectsOfAKind)) }

// steps draws from few kinds, so that objects have other steps to move to.
func (d dice) steps() (steps []step) {
	content := pick(d, configMaps, secrets, secrets, claims)
	other := pick(d, claims, deployments, deployments, deployments, jobs, jobs, clusterRoles, widgets)
	kinds := []kind{content, other}
	for range 2 + d.IntN(3) {
		kinds = append(kinds, pick(d, content, content, other, other, external, external, action, gate))
	}
	d.Shuffle(len(kinds)-1, func(i, j int) { kinds[i+1], kinds[j+1] = kinds[j+1], kinds[i+1] })
	if d.chance(0.5) {
		kinds = append(kinds, backup)
	}
	for i, k := range kinds {
		steps = append(steps, d.withBuilders(step{id: stepID(rune('A' + i)), kind: k}, steps))
	}
	return steps
}

func (d dice) restart() restart {
	return pick(d, restart{}, restart{}, restart{down: true}, restart{killAtWrite: 1 + d.IntN(3)})
}

// events draws what happens next, which may be nothing.
func (d dice) events(m model) []event {
	switch {
	case m.spec.Suspend && d.chance(0.4):
		return []event{{[]change{{verb: resume}}, d.restart()}}
	case len(m.failing) > 0 && d.chance(0.3):
		return []event{{[]change{{verb: mend}}, d.restart()}}
	case d.chance(0.25):
		return d.releaseAndScene(m)
	case d.chance(0.25):
		s, u := d.pickUse(m, func(s step, u use) bool { return slices.Contains(s.uses, u) })
		return d.scene(m, s, u)
	default:
		return d.singleEvent(m)
	}
}

func (d dice) singleEvent(m model) []event {
	e := event{restart: d.restart()}
	v := pick(d, put, put, put, put, put, edit, edit, edit, reshape, drop, drop, switchOff, switchOff, switchOn,
		switchOn, deactivate, activate, changeKey, pause, retire, failFunction, failFunction, failIncludeWhen,
		holdChanges, markUnwell, addFinalizer, mend, startWebhook, editByWebhook, editByHand, deleteByHand,
		replaceOwner, removeFinalizer, restoreOwner, restoreOwner, install)
	if v.isOneOf(replaceOwner, removeFinalizer) {
		// Only a process that remembers them can put them back.
		e.restart = restart{}
	}
	e.changes = d.change(m, v)
	if len(e.changes) == 0 {
		return nil
	}
	for v.changesSpec() && d.chance(0.4) {
		more := pick(d, put, edit, drop, switchOff, switchOn, activate)
		e.changes = append(e.changes, d.change(m.after(e), more)...)
	}
	return []event{e}
}

// change aims the verb at a random step or object, and returns nothing if that makes no sense for m.
func (d dice) change(m model, v verb) []change {
	s := pick(d, m.declared()...)
	o := pick(d, slices.DeleteFunc(slices.Sorted(maps.Keys(m.wanted())), objectID.isExternal)...)
	if v == put {
		o = d.object(s.kind)
	}
	// A refusal lasts, and would leave little else of the history to happen.
	isRefused := v == reshape && o.hasShape() || v.isOneOf(edit, reshape) && o.hasImmutableContent()
	if isRefused && !m.step(m.wanted()[o]).mayReplace() && d.chance(0.8) {
		return nil
	}
	return m.aim(v, s, o)
}

// aim returns the change that the verb makes to the step or the object, or nothing if that makes no sense for m.
func (m model) aim(v verb, s step, o objectID) []change {
	onObject, onStep, plain := change{verb: v, object: o}, change{verb: v, step: s.id}, change{verb: v}
	when := func(makesSense bool, c change) []change {
		if !makesSense {
			return nil
		}
		return []change{c}
	}
	switch v {
	case put:
		return when(o != "" && s.kind.isObject() && placeOf(m.spec, o) != s.id, change{verb: v, object: o, step: s.id})
	case edit, reshape, drop, plant, plantControlled, removePlanted, markUnwell:
		return when(o != "", onObject)
	case deleteByHand:
		return when(o != "" && o.kind() != jobs, onObject)
	case addFinalizer:
		// A finished Job counts whether it is there or not, and a widget would hold up the deletion of its CRD.
		return when(o != "" && o.kind() != jobs && o.kind() != widgets, onObject)
	case editByHand:
		return when(o != "" && !o.hasImmutableContent(), onObject)
	case editByWebhook:
		return when(o != "" && !o.hasImmutableContent() && o.kind() != clusterRoles && o.kind() != widgets, onObject)
	case switchOff:
		return when(s.has(includeWhen) && isIncluded(m.spec, s.id), onStep)
	case switchOn:
		return when(!isIncluded(m.spec, s.id), onStep)
	case deactivate:
		return when(s.has(activeWhen) && isActive(m.spec, s.id), onStep)
	case activate:
		return when(!isActive(m.spec, s.id), onStep)
	case changeKey:
		return when(s.has(key), onStep)
	case failFunction:
		return when(s.id != "", onStep)
	case failIncludeWhen:
		return when(s.has(includeWhen), onStep)
	case holdChanges:
		return when(s.has(beforeEachChange), onStep)
	case retire:
		return when(len(m.declared()) > 2, onStep)
	case pause:
		return when(!m.spec.Suspend, plain)
	case startWebhook:
		return when(!m.webhookRuns, plain)
	case uninstall:
		return when(!m.widgetsAreUninstalled, plain)
	case install:
		return when(m.widgetsAreUninstalled, plain)
	case replaceOwner:
		// That store's state is an annotation, which the owner's editor is free to reset.
		return when(!m.history.has(storeAnnotation) && !m.spec.Suspend, plain)
	case removeFinalizer:
		return when(!m.spec.Suspend, plain)
	case restoreOwner:
		// The model does not follow what is lost with the status.
		needsStatus := func(s step) bool { return s.has(once) || s.has(timeoutProceed) || m.isInactive(s) }
		return when(!m.spec.Suspend && len(m.failing) == 0 && !slices.ContainsFunc(m.steps, needsStatus), plain)
	default:
		return []change{plain}
	}
}
