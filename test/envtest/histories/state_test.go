package histories

import (
	"fmt"
	"slices"
	"strings"
)

// The run with restarts must come to the same states as the one without.

// count notes what the event has done to each object.
func (r *run) count(before snapshot) {
	for o, stored := range r.last.objects {
		switch {
		case stored.uid != before.objects[o].uid:
			r.creations[o]++
		case restartedPods(before.objects[o], stored):
			r.rollouts[o]++
		}
	}
}

// state describes the settled run in a way that does not depend on its namespace or timing.
func (r *run) state() string {
	var lines []string
	for _, o := range r.last.ids() {
		stored := r.last.objects[o]
		lines = append(lines, fmt.Sprintf("  %s of %q has %s, after %d creations and %d rollouts",
			o, stored.holder, stored.form, r.creations[o], r.rollouts[o]))
	}
	if r.last.owner != nil {
		for _, c := range r.last.owner.Status.Conditions {
			// A step that a slow moment has released keeps its condition under OnlyHoldingSteps.
			if c.Type == "Ready" || !r.model.Load().step(stepID(c.Type[:1])).has(timeoutProceed) {
				lines = append(lines, fmt.Sprintf("  %s=%s %s", c.Type, c.Status, c.Reason))
			}
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("  %d objects\n%s", len(r.last.objects), strings.Join(lines, "\n"))
}

// mayDependOnRestarts reports whether the manual lets a restart change what comes of the event, which leads to m.
func mayDependOnRestarts(e event, earlier situation, m model) bool {
	return slices.ContainsFunc(m.declared(), func(s step) bool {
		fails := m.fails(failFunction, s.id)
		// A new process has forgotten the last check, or does not know that an update has done more than pause.
		isCheckedAgain := fails && (s.has(remember) || s.skipsChecks() && e.includes(pause) && len(e.changes) > 1)
		// A running process repairs a member at once, while it is not ready. A later one finds it ready, and waits.
		mayAwaitTurn := s.has(oneAtATime) && e.includes(editByHand, editByWebhook) && !earlier.isUndisturbed()
		return isCheckedAgain || mayAwaitTurn
	})
}
