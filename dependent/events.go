package dependent

import (
	"context"
	"fmt"
)

// The reasons of a workflow's Events, besides those of its waits and of package objects.
const (
	eventLeftInPlace     = "LeftInPlace"
	eventDeletedWithStep = "DeletedWithEarlierStep"
	eventGivenUp         = "GivenUp"
)

// isNews reports whether the step's removal deserves a word. An excluded step is looked at
// again after each restart, but has a condition only the first time.
func (r *stepRun) isNews() bool { return r.pass.teardown || r.before.Reason != "" }

// announceRemoval tells of the two removals that may surprise: of a step that is not
// switched off itself, and of one that deletes nothing since it is inactive.
func (r *stepRun) announceRemoval(ctx context.Context) {
	if _, removes := r.step.action.(remover); !removes || r.memory.gone || r.memory.announced || !r.isNews() {
		return
	}
	switch {
	case r.inactive && !r.memory.kindWasMissing:
		r.memory.announced = true
		r.pass.owner.inform(ctx, eventLeftInPlace, fmt.Sprintf("Step %s is inactive, so whatever it has made is left in place", r.step.name))
	case r.excludedBy != "" && !r.inactive && r.step.cleanup != Retain:
		r.memory.announced = true
		if included, known := tryQuietly(func() (bool, error) { return r.isIncluded(ctx) }); included || !known {
			r.pass.owner.Warn(ctx, eventDeletedWithStep, fmt.Sprintf(
				"Step %s is deleted because it comes After %s, which is switched off: use AfterIfIncluded to keep it", r.step.name, r.excludedBy))
		}
	}
}

// announceLeftInPlace tells of what a removal that has ended did not delete.
func (r *stepRun) announceLeftInPlace(ctx context.Context) {
	if r.leftInPlace == "" || !r.isNews() {
		return
	}
	why := "the operator cannot tell whether anything is left"
	switch {
	case r.step.cleanup == Retain:
		why = "its Cleanup is Retain"
	case r.keepsResources():
		why = r.pass.memory.orphanedBecause()
	case r.leavesToCollector():
		why = "its Cleanup is GarbageCollect"
	}
	r.pass.owner.inform(ctx, eventLeftInPlace, fmt.Sprintf("Step %s leaves %s in place, because %s", r.step.name, r.leftInPlace, why))
}
