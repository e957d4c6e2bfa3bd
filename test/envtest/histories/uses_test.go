package histories

import (
	"fmt"
	"slices"
)

// A use is one call of a builder on a step.
type use struct {
	builder builder
	// on is the earlier step that is its argument, if it takes one.
	on stepID
}

func (u use) String() string {
	if u.on == "" {
		return string(u.builder)
	}
	return fmt.Sprintf("%s(%s)", u.builder, u.on)
}

// conflictsWith reports whether one step cannot have both.
func (u use) conflictsWith(other use) bool {
	if u.on != "" && other.on != "" && u.on != other.on {
		return false
	}
	return u.builder.method() == other.builder.method() ||
		slices.Contains(u.builder.entry().excludes, other.builder) ||
		slices.Contains(other.builder.entry().excludes, u.builder)
}

// has reports whether the step has any of the builders.
func (s step) has(builders ...builder) bool {
	return slices.ContainsFunc(s.uses, func(u use) bool { return slices.Contains(builders, u.builder) })
}

func (s step) retains() bool { return s.has(retain, retainWhenTrue) }

func (s step) with(u use) step {
	s.uses = append(s.without(u).uses, u)
	return s
}

func (s step) without(u use) step {
	s.uses = slices.DeleteFunc(slices.Clone(s.uses), func(other use) bool { return other == u })
	return s
}

// lacksWhatIsNeededBy reports whether the step has none of the builders that u needs.
func (s step) lacksWhatIsNeededBy(u use) bool {
	needs := u.builder.entry().needs
	return len(needs) > 0 && !s.has(needs...)
}

// isValid reports whether the table lets one step have all of these builders.
func (s step) isValid() bool {
	for i, u := range s.uses {
		if s.lacksWhatIsNeededBy(u) || slices.ContainsFunc(s.uses[:i], u.conflictsWith) {
			return false
		}
	}
	return true
}

func (s step) isPaced() bool { return s.has(rescheduleMode, pollMode) }

func (s step) hasDeadline() bool { return s.has(timeoutFail, timeoutRequeue, timeoutProceed) }

// skipsChecks reports whether the step, once it is ready, stays so with no check.
func (s step) skipsChecks() bool { return s.kind == action || s.has(once, remember) }

// mayReplace reports whether a change to an immutable field deletes the object, and does not fail the step.
func (s step) mayReplace() bool {
	return s.has(replace, replaceOrphaning) && (s.kind != claims || s.has(allowDataLoss))
}

// uses reports whether some release has the builder.
func (h history) uses(b builder) bool {
	return slices.ContainsFunc(h.steps, func(s step) bool { return s.has(b) }) ||
		slices.ContainsFunc(allOf(h.events).changes, func(c change) bool { return c.use.builder == b })
}

// canOmit reports whether the history has the builder, and no other that NewWorkflow may refuse without it.
func (h history) canOmit(b builder) bool {
	needsIt := func(entry builderEntry) bool { return slices.Contains(entry.needs, b) && h.uses(entry.name) }
	return h.uses(b) && !slices.ContainsFunc(builderTable, needsIt)
}
