package histories

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

// A model is what the events so far have asked for. It knows nothing of the cluster, and never changes.
type model struct {
	history     history
	spec        ownerv1.OwnerSpec
	renames     map[stepID]int
	retired     map[stepID]bool
	failing     map[change]bool
	webhookRuns bool
}

func newModel(h history) model {
	return model{
		history: h, spec: ownerv1.OwnerSpec{Data: map[string]string{}},
		renames: map[stepID]int{}, retired: map[stepID]bool{}, failing: map[change]bool{},
	}
}

func placeOf(spec ownerv1.OwnerSpec, o objectID) stepID {
	return stepID(spec.Data["place."+string(o)])
}

func contentOf(spec ownerv1.OwnerSpec, o objectID) string {
	return "v" + strconv.Itoa(len(spec.Data["edits."+string(o)]))
}

func isIncluded(spec ownerv1.OwnerSpec, id stepID) bool { return spec.Data["off."+string(id)] == "" }

func objectsIn(spec ownerv1.OwnerSpec, s step) (objects []objectID) {
	for i := range objectsOfAKind {
		if o := objectOf(s.kind, i); placeOf(spec, o) == s.id {
			objects = append(objects, o)
		}
	}
	return objects
}

func (m model) after(e event) model {
	m.spec, m.renames, m.retired, m.failing = *m.spec.DeepCopy(), maps.Clone(m.renames), maps.Clone(m.retired), maps.Clone(m.failing)
	for _, c := range e.changes {
		place, edits, off := "place."+string(c.object), "edits."+string(c.object), "off."+string(c.step)
		switch c.verb {
		case put:
			m.spec.Data[place] = string(c.step)
		case edit:
			m.spec.Data[edits] += "|"
		case drop:
			delete(m.spec.Data, place)
		case switchOff:
			m.spec.Data[off] = "true"
		case switchOn:
			delete(m.spec.Data, off)
		case pause, resume:
			m.spec.Suspend = c.verb == pause
		case rename:
			m.renames[c.step]++
		case retire:
			m.retired[c.step] = true
		case failFunction, failIncludeWhen:
			m.failing[c] = true
		case mend:
			clear(m.failing)
		case startWebhook:
			m.webhookRuns = true
		}
	}
	return m
}

// step also finds a step that is no longer declared.
func (m model) step(id stepID) step {
	for _, s := range m.history.steps {
		if s.id == id {
			return s
		}
	}
	return step{id: id}
}

func (m model) declared() []step {
	return slices.DeleteFunc(slices.Clone(m.history.steps), func(s step) bool { return m.retired[s.id] })
}

func (m model) needs(s step) []need {
	return slices.DeleteFunc(slices.Clone(s.needs), func(n need) bool { return m.retired[n.step] })
}

// names returns the step's name in this release, and those that it had before.
func (m model) names(id stepID) (name string, former []string) {
	name = string(id)
	for i := range m.renames[id] {
		name, former = fmt.Sprint(id, i+2), append(former, name)
	}
	return name, former
}

type edge string

const (
	after           edge = "After"
	requires        edge = "Requires"
	afterIfIncluded edge = "AfterIfIncluded"
)

func (m model) edge(n need) edge {
	earlier := m.step(n.step)
	canBeOff := earlier.has(includeWhen) || slices.ContainsFunc(m.needs(earlier), func(n need) bool { return m.edge(n) == requires })
	switch {
	case !canBeOff:
		return after
	case n.survives:
		return afterIfIncluded
	default:
		return requires
	}
}

func (m model) isOn(s step) bool {
	if m.retired[s.id] || s.has(includeWhen) && !isIncluded(m.spec, s.id) {
		return false
	}
	return !slices.ContainsFunc(m.needs(s), func(n need) bool { return m.edge(n) == requires && !m.isOn(m.step(n.step)) })
}

func (m model) comesAfter(s step, earlier stepID) bool {
	return slices.ContainsFunc(m.needs(s), func(n need) bool { return n.step == earlier || m.comesAfter(m.step(n.step), earlier) })
}

func (m model) fails(v verb, id stepID) bool { return m.failing[change{verb: v, step: id}] }

// isUndisturbed reports whether nothing keeps the workflow from carrying out the whole spec.
func (m model) isUndisturbed() bool { return len(m.failing) == 0 && !m.spec.Suspend }

// wanted returns the objects and external resources that the spec asks for, each with its step.
func (m model) wanted() map[objectID]stepID {
	wanted := map[objectID]stepID{}
	for _, s := range m.declared() {
		if !m.isOn(s) {
			continue
		}
		for _, o := range objectsIn(m.spec, s) {
			wanted[o] = s.id
		}
		if s.kind == external {
			wanted[resourceOf(s.id)] = s.id
		}
	}
	return wanted
}

// whyKeep says why an object must not be deleted while its owner lives, or returns "".
func (m model) whyKeep(o objectID, stored object) string {
	holder := m.step(stored.holder)
	_, isWanted := m.wanted()[o]
	switch {
	case m.spec.Suspend:
		return "the owner is paused"
	case isWanted && o.kind() == jobs && stored.content != contentOf(m.spec, o):
		return ""
	case isWanted:
		return "the spec wants it"
	case holder.has(retain):
		return "it is retained"
	case o.kind() == claims && !holder.has(allowDataLoss):
		return "it holds data, and its step has no AllowDataLoss"
	case m.retired[holder.id] && (o.kind() == external || !m.history.has(pruneUndeclared)):
		return "its step is no longer declared"
	default:
		return ""
	}
}

// mustGo reports whether an undisturbed workflow has to delete the object.
func (m model) mustGo(o objectID, stored object) bool {
	_, isWanted := m.wanted()[o]
	consentWentWithItsStep := o.kind() == claims && m.retired[stored.holder]
	return !isWanted && m.whyKeep(o, stored) == "" && !consentWentWithItsStep
}
