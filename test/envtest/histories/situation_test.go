package histories

import (
	"fmt"
	"slices"
	"time"
)

// A situation joins what is asked for to what is there. It says what holds each step, and what each has yet to do.
type situation struct {
	model
	now snapshot
}

// An obstacle keeps a step from being ready until a later event takes it away. Each outweighs those before it.
type obstacle int

const (
	noObstacle obstacle = iota
	// overlooked is one that the step must not notice, since it stays ready.
	overlooked
	// uncertain is one that it may or may not notice.
	uncertain
	// holding has it wait, or retry.
	holding
	// refusing fails it.
	refusing
)

// obstacleOf is for a step that is switched on.
func (w situation) obstacleOf(s step) obstacle {
	fails, members := w.fails(failFunction, s.id), objectsIn(w.spec, s)
	switch {
	case s.kind == backup:
		return noObstacle
	case w.includeWhenFails(s), fails && s.kind.isObject():
		return holding
	case fails:
		return w.obstacleToCheck(s)
	case s.kind == widgets && w.widgetsAreUninstalled && len(members) > 0:
		return holding
	case s.kind == widgets && w.widgetsAreUninstalled:
		return uncertain
	}
	worst := noObstacle
	for _, o := range members {
		worst = max(worst, w.obstacleOfObject(s, o))
	}
	changesAreHeld := s.has(beforeEachChange) && w.fails(holdChanges, s.id)
	if !changesAreHeld && (!s.has(oneAtATime) || worst == noObstacle) {
		return worst
	}
	// No ready member has its turn. The model does not know which of them need no more than new marks.
	if worst == refusing || slices.ContainsFunc(members, func(o objectID) bool { return w.awaitsTurn(s, o) }) {
		return holding
	}
	return max(worst, uncertain)
}

func (w situation) obstacleOfObject(s step, o objectID) obstacle {
	stored, exists := w.now.objects[o]
	switch {
	case stored.isStuck():
		return holding
	case !exists || stored.terminating:
		return noObstacle
	case !s.mayWrite(stored), w.needsReplacement(s, o, stored) && !s.mayReplace():
		return refusing
	case s.has(readyWhen) && stored.isUnwell && !w.needsReplacement(s, o, stored):
		return w.obstacleToCheck(s)
	default:
		return noObstacle
	}
}

// obstacleToCheck is what becomes of something that only a check of the step would find.
func (w situation) obstacleToCheck(s step) obstacle {
	switch {
	case w.now.progress[s.id].staysReady:
		return overlooked
	case w.mayStayReady(s):
		return uncertain
	default:
		return holding
	}
}

func (w situation) mayStayReady(s step) bool {
	return s.skipsChecks() && w.now.progress[s.id].metFor == keyOf(w.spec, s)
}

// isReady judges a member as the step does. A finished Job that has been removed counts.
func (w situation) isReady(s step, o objectID) bool {
	stored, exists := w.now.objects[o]
	if !exists {
		return w.now.removedJobs.has(o)
	}
	return stored.ready && !stored.terminating && (!s.has(readyWhen) || !stored.isUnwell)
}

// awaitsTurn reports whether OneAtATime and BeforeEachChange have a say in the member's next write.
func (w situation) awaitsTurn(s step, o objectID) bool {
	stored, exists := w.now.objects[o]
	return s.has(oneAtATime) && exists && w.isReady(s, o) && w.needsChange(s, o, stored)
}

// isUndisturbed reports whether nothing keeps the workflow from carrying out the whole spec.
func (w situation) isUndisturbed() bool {
	isHeld := func(s step) bool { return w.obstacleOf(s) != noObstacle }
	isStuck := func(o objectID) bool { return w.now.objects[o].isStuck() && !w.countsAsGone(w.now.objects[o]) }
	return len(w.failing) == 0 && !w.spec.Suspend &&
		!slices.ContainsFunc(w.stepsThatAreOn(), isHeld) && !slices.ContainsFunc(w.now.ids(), isStuck)
}

// isReached reports whether nothing at all before s can hold it.
func (w situation) isReached(s step) bool {
	mayHold := func(parent step) bool { return !w.mustProceed(parent) }
	return !w.spec.Suspend && !slices.ContainsFunc(w.parents(s), mayHold)
}

// mustProceed reports whether s has to let the steps after it run, whatever fails elsewhere.
func (w situation) mustProceed(s step) bool {
	switch {
	case !w.isReached(s) || w.includeWhenFails(s):
		return false
	case w.isOff(s) || w.mustBeReleased(s):
		return true
	default:
		return w.obstacleOf(s) <= overlooked && !w.awaitsAnObject(s)
	}
}

// mustBeReleased reports whether the Proceed policy ends any wait of the step. A step whose objects have been ready
// for good has no deadline.
func (w situation) mustBeReleased(s step) bool {
	return s.has(timeoutProceed) && s.kind != jobs && (!s.kind.isObject() || !s.has(once))
}

// awaitsAnObject reports whether one is on its way from another step, and may have to wait for that step.
func (w situation) awaitsAnObject(s step) bool {
	isElsewhere := func(o objectID) bool { return !w.now.objects[o].isForeign() && w.now.objects[o].holder != s.id }
	return slices.ContainsFunc(objectsIn(w.spec, s), isElsewhere) && !w.isUndisturbed()
}

// unapplied says how a resource of the step differs from what is desired, or returns "".
func (w situation) unapplied(s step, o objectID) string {
	stored, exists := w.now.objects[o]
	switch {
	case !exists && w.now.removedJobs.has(o):
		return ""
	case !exists || stored.terminating:
		return fmt.Sprintf("%s is missing", o)
	case w.needsChange(s, o, stored):
		return fmt.Sprintf("%s has %s, not %s", o, stored.form, formOf(w.spec, o))
	case stored.holder != s.id:
		return fmt.Sprintf("%s belongs to %q, not %s", o, stored.holder, s.id)
	default:
		return ""
	}
}

// shortfall says why a step that is switched on must not be ready, or returns "".
func (w situation) shortfall(s step) string {
	for _, o := range w.resourcesOf(s) {
		switch {
		case w.unapplied(s, o) != "":
			return w.unapplied(s, o)
		case !w.isReady(s, o) && !w.mayStayReady(s):
			return fmt.Sprintf("%s is not ready", o)
		}
	}
	p := w.now.progress[s.id]
	switch {
	case s.kind.isObject() || s.kind == backup:
		return ""
	case p.metFor != keyOf(w.spec, s):
		return fmt.Sprintf("the function of %s has not reported Met for its key", s.id)
	case s.has(stableFor) && !p.staysReady && time.Since(p.metSince) < stablePeriod:
		return fmt.Sprintf("%s has been met for less than %v", s.id, stablePeriod)
	default:
		return ""
	}
}
