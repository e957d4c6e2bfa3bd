package histories

import (
	"fmt"
	"maps"
	"slices"
)

// A model is what the events so far have asked for. It knows nothing of the cluster, and never changes.
type model struct {
	history history
	spec    spec
	// steps are as the latest release that had them declared them.
	steps   []step
	retired map[stepID]bool
	renames map[stepID]int
	// formerNames are those that Formerly still gives.
	formerNames map[stepID][]string
	failing     map[change]bool

	webhookRuns, widgetsAreUninstalled bool
}

func newModel(h history) model {
	return model{
		history: h, spec: spec{Data: map[string]string{}}, steps: h.steps, retired: map[stepID]bool{},
		renames: map[stepID]int{}, formerNames: map[stepID][]string{}, failing: map[change]bool{},
	}
}

func (h history) lastModel() model {
	m := newModel(h)
	for _, e := range h.events {
		m = m.after(e)
	}
	return m
}

// after leaves out a release that shrinking has made invalid.
func (m model) after(e event) model {
	next := m
	next.spec, next.steps, next.retired = *m.spec.DeepCopy(), slices.Clone(m.steps), maps.Clone(m.retired)
	next.renames, next.formerNames = maps.Clone(m.renames), maps.Clone(m.formerNames)
	next.failing = maps.Clone(m.failing)
	for _, c := range e.changes {
		switch c.verb {
		case addBuilder, dropBuilder:
			next.changeBuilder(c)
		case retire:
			next.retired[c.step] = true
		case failFunction, failIncludeWhen, holdChanges:
			next.failing[c] = true
		case mend:
			clear(next.failing)
		case startWebhook:
			next.webhookRuns = true
		case install, uninstall:
			next.widgetsAreUninstalled = c.verb == uninstall
		default:
			changeSpec(&next.spec, c)
		}
	}
	if e.has(verb.isRelease) && !next.isValid() {
		return m
	}
	return next
}

func (m *model) changeBuilder(c change) {
	i := slices.IndexFunc(m.steps, func(s step) bool { return s.id == c.step })
	if c.verb == addBuilder {
		m.steps[i] = m.steps[i].with(c.use)
	} else {
		m.steps[i] = m.steps[i].without(c.use)
	}
	switch {
	case c.use.builder != formerly:
	case c.verb == addBuilder:
		m.formerNames[c.step] = append(slices.Clone(m.formerNames[c.step]), m.name(c.step))
		m.renames[c.step]++
	default:
		delete(m.formerNames, c.step)
	}
}

func (m model) isValid() bool {
	return !slices.ContainsFunc(m.steps, func(s step) bool { return !s.isValid() })
}

// step also finds a step that is no longer declared.
func (m model) step(id stepID) step {
	for _, s := range m.steps {
		if s.id == id {
			return s
		}
	}
	return step{id: id}
}

func (m model) declared() []step {
	return slices.DeleteFunc(slices.Clone(m.steps), func(s step) bool { return m.retired[s.id] })
}

// name returns the step's name in this release.
func (m model) name(id stepID) string {
	if m.renames[id] == 0 {
		return string(id)
	}
	return fmt.Sprint(id, m.renames[id]+1)
}

func (m model) fails(v verb, id stepID) bool { return m.failing[change{verb: v, step: id}] }

// includeWhenFails is false under the Proceed policy, where the manual does not say whether the step is then on.
func (m model) includeWhenFails(s step) bool {
	return m.fails(failIncludeWhen, s.id) && s.has(includeWhen) && !s.has(timeoutProceed)
}

// wanted returns the objects and external resources that the spec asks for, each with its step.
func (m model) wanted() map[objectID]stepID {
	wanted := map[objectID]stepID{}
	for _, s := range m.stepsThatAreOn() {
		for _, o := range m.resourcesOf(s) {
			wanted[o] = s.id
		}
	}
	return wanted
}

func (m model) resourcesOf(s step) []objectID {
	if s.kind == external {
		return []objectID{resourceOf(s.id)}
	}
	return objectsIn(m.spec, s)
}

// holderOf returns the step that has the object. It reports false if no step of this release goes by the name on it.
func (m model) holderOf(stored object) (holder step, isDeclared bool) {
	id, name := stored.holder, stored.holderName
	hasTheName := stored.whole == nil || name == m.name(id) || slices.Contains(m.formerNames[id], name)
	return m.step(id), !stored.isForeign() && !m.retired[id] && hasTheName
}

// isRetained goes by the object's own mark once its step is no longer declared.
func (m model) isRetained(stored object) bool {
	holder, isDeclared := m.holderOf(stored)
	if isDeclared {
		return holder.retains()
	}
	return stored.isMarkedRetained
}

func (m model) isOfAnInactiveStep(stored object) bool {
	holder, isDeclared := m.holderOf(stored)
	return isDeclared && m.isInactive(holder)
}

// holdsDataWithoutConsent is true of a claim, unless a step of this release allows its loss.
func (m model) holdsDataWithoutConsent(o objectID, stored object) bool {
	holder, isDeclared := m.holderOf(stored)
	return o.kind() == claims && (!isDeclared || !holder.has(allowDataLoss))
}

// countsAsGone reports whether DeletedWhen lets the workflow go on without waiting for the object.
func (m model) countsAsGone(stored object) bool {
	holder, isDeclared := m.holderOf(stored)
	return stored.terminating && isDeclared && holder.has(deletedWhen) && !stored.isUnwell
}

// mayWrite reports whether the object is one that the step may take for its own.
func (s step) mayWrite(stored object) bool {
	return !stored.isForeign() || s.has(adopt) && !stored.hasOtherController
}

// needsChange reports whether the step has to change the object's content or shape.
func (m model) needsChange(s step, o objectID, stored object) bool {
	return !s.has(createOnly) && stored.form != formOf(m.spec, o)
}

// needsReplacement reports whether that change is to an immutable field.
func (m model) needsReplacement(s step, o objectID, stored object) bool {
	return m.needsChange(s, o, stored) && (o.hasImmutableContent() || stored.isReshaped != formOf(m.spec, o).isReshaped)
}

// whyKeep says why an object must not be deleted while its owner lives, or returns "".
func (m model) whyKeep(o objectID, stored object) string {
	_, isDeclared := m.holderOf(stored)
	wanter := m.step(m.wanted()[o])
	switch {
	case m.spec.Suspend:
		return "the owner is paused"
	case wanter.id != "" && wanter.mayWrite(stored) && wanter.mayReplace() && m.needsReplacement(wanter, o, stored):
		return ""
	case wanter.id != "":
		return "the spec wants it"
	case stored.isForeign():
		return "the workflow did not create it"
	case m.isOfAnInactiveStep(stored):
		return "its step is inactive"
	case m.isRetained(stored):
		return "it is retained"
	case m.holdsDataWithoutConsent(o, stored):
		return "it holds data, and its step has no AllowDataLoss"
	case !isDeclared && (o.kind() == external || !m.history.has(pruneUndeclared)):
		return "its step is no longer declared"
	default:
		return ""
	}
}

// mustGo reports whether an undisturbed workflow has yet to delete the object, or to wait for that.
func (m model) mustGo(o objectID, stored object) bool {
	return m.wanted()[o] == "" && m.whyKeep(o, stored) == "" && !m.countsAsGone(stored)
}
