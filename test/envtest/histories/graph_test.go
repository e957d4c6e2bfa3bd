package histories

import "slices"

// calls returns the builders that this release calls on the step. NewWorkflow refuses a plain After on a step that
// can be switched off, so that becomes a Requires.
func (m model) calls(s step) (calls []use) {
	for _, u := range s.uses {
		switch {
		case m.retired[u.on]:
		case u.builder != after && u.builder != restartOn, !m.canBeOff(m.step(u.on)):
			calls = append(calls, u)
		case u.builder == after:
			calls = append(calls, use{requires, u.on})
		case slices.ContainsFunc(s.uses, func(other use) bool { return other.on == u.on && other != u }):
			calls = append(calls, u)
		default:
			calls = append(calls, u, use{requires, u.on})
		}
	}
	return calls
}

// argumentsOf returns the earlier steps that this release gives to one builder of the step.
func (m model) argumentsOf(s step, b builder) (steps []step) {
	for _, u := range m.calls(s) {
		if u.builder == b {
			steps = append(steps, m.step(u.on))
		}
	}
	return steps
}

// parents returns the steps that come directly before s.
func (m model) parents(s step) (parents []step) {
	for _, u := range s.uses {
		if u.on != "" && !m.retired[u.on] {
			parents = append(parents, m.step(u.on))
		}
	}
	return parents
}

func (m model) comesAfter(s step, id stepID) bool {
	return slices.ContainsFunc(m.parents(s), func(p step) bool { return p.id == id || m.comesAfter(p, id) })
}

func (m model) stepsAfter(id stepID) []step {
	return slices.DeleteFunc(m.declared(), func(s step) bool { return !m.comesAfter(s, id) })
}

func (m model) canBeOff(s step) bool {
	return s.has(includeWhen, activeWhen, ifInstalled) || slices.ContainsFunc(m.argumentsOf(s, requires), m.canBeOff)
}

// isInactive reports whether the step is left as it is. That outweighs whatever else would have it deleted.
func (m model) isInactive(s step) bool {
	return s.has(activeWhen) && !isActive(m.spec, s.id) || s.has(ifInstalled) && m.widgetsAreUninstalled
}

func (m model) isOff(s step) bool {
	return m.retired[s.id] || m.isInactive(s) || s.has(includeWhen) && !isIncluded(m.spec, s.id) ||
		slices.ContainsFunc(m.argumentsOf(s, requires), m.isOff)
}

func (m model) stepsThatAreOn() []step { return slices.DeleteFunc(m.declared(), m.isOff) }
