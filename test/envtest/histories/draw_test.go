package histories

import (
	"maps"
	"math/rand/v2"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	eventsInAHistory = 10
	objectsOfAKind   = 3
)

type dice struct{ *rand.Rand }

func (d dice) chance(p float64) bool { return d.Float64() < p }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func draw(seed uint64) history {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	var h history
	for _, s := range []setting{pruneUndeclared, onlyHoldingSteps, storeAnnotation} {
		if d.chance(0.3) {
			h.settings = append(h.settings, s)
		}
	}
	h.steps = d.steps()

	m := newModel(h)
	var creation event
	for _, s := range h.steps {
		if s.kind.isObject() {
			creation.changes = append(creation.changes, change{put, objectOf(s.kind, d.IntN(objectsOfAKind)), s.id}, change{put, objectOf(s.kind, d.IntN(objectsOfAKind)), s.id})
		}
	}
	h.events, m = []event{creation}, m.after(creation)
	for len(h.events) < eventsInAHistory {
		if e, ok := d.event(m); ok {
			h.events, m = append(h.events, e), m.after(e)
		}
	}
	h.ending = ending{
		policy:   pick(d, metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan),
		deletion: d.restart(),
		release:  d.restart(),
	}
	return h
}

// steps draws from few kinds, so that objects have other steps to move to.
func (d dice) steps() (steps []step) {
	content, other := pick(d, configMaps, secrets, claims), pick(d, claims, deployments, deployments, jobs, clusterRoles)
	kinds := []kind{content, other}
	for range 2 + d.IntN(3) {
		kinds = append(kinds, pick(d, content, content, other, other, external, external, action, gate))
	}
	d.Shuffle(len(kinds)-1, func(i, j int) { kinds[i+1], kinds[j+1] = kinds[j+1], kinds[i+1] })
	if d.chance(0.5) {
		kinds = append(kinds, backup)
	}
	for i, k := range kinds {
		s := step{id: stepID(rune('A' + i)), kind: k, builders: d.builders(k)}
		for _, earlier := range steps {
			restartOn := k == deployments && (earlier.kind == configMaps || earlier.kind == secrets) && d.chance(0.7)
			if restartOn || d.chance(0.35) || k == backup && d.chance(0.5) {
				s.needs = append(s.needs, need{step: earlier.id, survives: d.chance(0.5), restartOn: restartOn})
			}
		}
		steps = append(steps, s)
	}
	return steps
}

func (d dice) builders(k kind) (builders []builder) {
	add := func(b builder, wanted bool) {
		if wanted {
			builders = append(builders, b)
		}
	}
	retained := (k.isObject() || k == external) && d.chance(0.15)
	add(includeWhen, d.chance(0.4))
	add(retain, retained)
	add(garbageCollect, k.isObject() && !retained && d.chance(0.2))
	add(allowDataLoss, k == claims && !retained && d.chance(0.4))
	add(oneAtATime, k == deployments && d.chance(0.3))
	add(replace, k.isObject() && d.chance(0.3))
	return builders
}

func (d dice) restart() restart {
	return pick(d, restart{}, restart{}, restart{down: true}, restart{killAtWrite: 1 + d.IntN(3)})
}

// event reports false if what it drew makes no sense for m.
func (d dice) event(m model) (event, bool) {
	e := event{restart: d.restart()}
	v := pick(d, put, put, put, put, edit, edit, edit, drop, drop, switchOff, switchOff, switchOn, switchOn, pause,
		rename, retire, failFunction, failFunction, failIncludeWhen, startWebhook, editByWebhook, editByHand, deleteByHand, replaceOwner)
	switch {
	case m.spec.Suspend && d.chance(0.4):
		v = resume
	case len(m.failing) > 0 && d.chance(0.3):
		v = mend
	case v == replaceOwner:
		// Only a process that remembers the annotations can put them back.
		e.restart = restart{}
	}
	c, ok := d.change(m, v)
	e.changes = []change{c}
	for v.changesSpec() && d.chance(0.4) {
		if more, ok := d.change(m.after(e), pick(d, put, edit, drop, switchOff, switchOn)); ok {
			e.changes = append(e.changes, more)
		}
	}
	return e, ok
}

func (d dice) change(m model, v verb) (change, bool) {
	s := pick(d, m.declared()...)
	var object objectID
	placed := slices.DeleteFunc(slices.Sorted(maps.Keys(m.wanted())), func(o objectID) bool { return o.kind() == external })
	if len(placed) > 0 {
		object = pick(d, placed...)
	}
	switch v {
	case put:
		object = objectOf(s.kind, d.IntN(objectsOfAKind))
		return change{v, object, s.id}, s.kind.isObject() && placeOf(m.spec, object) != s.id
	case edit, drop:
		return change{verb: v, object: object}, object != ""
	case editByHand, deleteByHand:
		return change{verb: v, object: object}, object != "" && object.kind() != jobs
	case editByWebhook:
		return change{verb: v, object: object}, object != "" && object.kind() != jobs && object.kind() != clusterRoles
	case switchOff:
		return change{verb: v, step: s.id}, s.has(includeWhen) && isIncluded(m.spec, s.id)
	case switchOn:
		return change{verb: v, step: s.id}, !isIncluded(m.spec, s.id)
	case failIncludeWhen:
		return change{verb: v, step: s.id}, s.has(includeWhen)
	case failFunction, rename:
		return change{verb: v, step: s.id}, true
	case retire:
		return change{verb: v, step: s.id}, len(m.declared()) > 2
	case pause:
		return change{verb: v}, !m.spec.Suspend
	case startWebhook:
		return change{verb: v}, !m.webhookRuns
	case replaceOwner:
		// That store's state is an annotation, which the owner's editor is free to reset.
		return change{verb: v}, !m.history.has(storeAnnotation) && !m.spec.Suspend
	default:
		return change{verb: v}, true
	}
}
