package histories

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubewait/kubewait/dependent"
)

// awaitedInLife returns what the workflow has yet to do for a living owner, or nil.
func (w situation) awaitedInLife() *fault {
	for _, s := range w.stepsThatAreOn() {
		if found := cmp.Or(w.checkReadyIsTrue(s), w.awaitedObjects(s), w.awaitedState(s)); found != nil {
			return found
		}
	}
	if found := cmp.Or(w.awaitedTimeout(), w.awaitedSummary()); found != nil || !w.isUndisturbed() {
		return found
	}
	return cmp.Or(w.awaitedRemovals(), w.awaitedMarks())
}

func (w situation) checkReadyIsTrue(s step) *fault {
	switch {
	case !w.now.isReady() || w.now.progress[s.id].state == dependent.StepReleased && s.has(timeoutProceed):
		return nil
	case w.shortfall(s) != "":
		return broke(readyIsTrue, "%s", w.shortfall(s))
	case w.obstacleOf(s) >= holding:
		return broke(readyIsTrue, "%s is held, or its function fails", s.id)
	default:
		return nil
	}
}

// awaitedObjects has a step apply each object that nothing holds, whatever becomes of its others.
func (w situation) awaitedObjects(s step) *fault {
	cannotApply := w.includeWhenFails(s) || w.fails(failFunction, s.id) || s.kind == widgets && w.widgetsAreUninstalled
	if cannotApply || !w.isReached(s) || w.awaitsAnObject(s) {
		return nil
	}
	for _, o := range w.resourcesOf(s) {
		stored, exists := w.now.objects[o]
		isHeld := stored.isStuck() || w.obstacleOfObject(s, o) == refusing ||
			exists && s.has(oneAtATime) && w.isReady(s, o) && w.obstacleOf(s) != noObstacle
		if !isHeld && w.unapplied(s, o) != "" {
			return broke(workflowSettles, "%s", w.unapplied(s, o))
		}
	}
	return nil
}

// awaitedState compares the state that the last pass has reported for a step with those that it may end in.
func (w situation) awaitedState(s step) *fault {
	if s.kind == backup || w.awaitsAnObject(s) {
		return nil
	}
	var allowed []dependent.StepState
	switch w.obstacleOf(s) {
	case noObstacle, overlooked:
		allowed = append(allowed, dependent.StepReady)
	case uncertain:
		return nil
	case holding:
		allowed = append(allowed, dependent.StepWaiting, dependent.StepErrored, dependent.StepFailed)
		if s.has(timeoutFail, timeoutRequeue) {
			allowed = append(allowed, dependent.StepTimedOut)
		}
	case refusing:
		allowed = append(allowed, dependent.StepFailed)
	}
	if w.obstacleOf(s) >= holding && s.has(timeoutProceed) {
		if w.mustBeReleased(s) {
			allowed = nil
		}
		allowed = append(allowed, dependent.StepReleased)
	}
	if !w.isReached(s) {
		allowed = append(allowed, dependent.StepBlocked, dependent.StepPaused)
	}
	state := w.now.progress[s.id].state
	switch {
	case !slices.Contains(allowed, state):
		return broke(workflowSettles, "%s is %s, and should be one of %v", s.id, state, allowed)
	case state == dependent.StepReady && w.shortfall(s) != "":
		return broke(readyIsTrue, "%s is Ready, but %s", s.id, w.shortfall(s))
	default:
		return nil
	}
}

// awaitedTimeout finds a step whose deadline is yet to end its wait, to be ready or to be gone.
func (w situation) awaitedTimeout() *fault {
	includeWhenFails := slices.ContainsFunc(w.declared(), w.includeWhenFails)
	for _, s := range w.declared() {
		state := w.now.progress[s.id].state
		// A step that has been ready for good has no deadline, since it would lose what it has achieved.
		mayHaveNoDeadline := s.kind.isObject() && !w.isOff(s) && (s.has(once) || s.kind == jobs)
		isRetried := state == dependent.StepErrored && w.fails(failFunction, s.id) && !includeWhenFails
		isWaiting := state == dependent.StepWaiting && (!s.has(once) || !s.kind.isObject() || !w.mayStayReady(s))
		if s.hasDeadline() && (isWaiting || state == dependent.StepDeleting || isRetried && !mayHaveNoDeadline) {
			return broke(workflowSettles, "%s is %s, and has not timed out", s.id, state)
		}
	}
	return nil
}

// awaitedSummary judges the owner's Ready condition by the workflow as a whole.
func (w situation) awaitedSummary() *fault {
	hasRemovalsLeft := false
	for _, o := range w.now.ids() {
		stored := w.now.objects[o]
		holder, isDeclared := w.holderOf(stored)
		if w.now.isReady() && isDeclared && w.isOff(holder) && stored.isStuck() && w.mustGo(o, stored) {
			return broke(readyIsTrue, "%s is switched off, and %s is not gone", holder.id, o)
		}
		hasRemovalsLeft = hasRemovalsLeft || w.wanted()[o] != stored.holder && !stored.isForeign()
	}
	mayHold := func(s step) bool { return w.isOff(s) && s.kind == external || !w.mustProceed(s) }
	mustBeReady := w.isUndisturbed() || !hasRemovalsLeft && !slices.ContainsFunc(w.declared(), mayHold)
	if mustBeReady && !w.now.isReady() {
		return broke(workflowSettles, "the owner is not Ready")
	}
	return nil
}

// awaitedRemovals is for an undisturbed workflow.
func (w situation) awaitedRemovals() *fault {
	for _, o := range w.now.ids() {
		if w.mustGo(o, w.now.objects[o]) {
			return broke(workflowSettles, "%s is not wanted, and stays", o)
		}
	}
	for _, s := range w.declared() {
		state, wanted := w.now.progress[s.id].state, dependent.StepExcluded
		if w.isInactive(s) {
			wanted = dependent.StepInactive
		}
		if w.isOff(s) && s.kind != backup && state != wanted {
			return broke(workflowSettles, "%s is %s, not %s", s.id, state, wanted)
		}
	}
	for _, s := range w.steps {
		undeclared := w.formerNames[s.id]
		if w.retired[s.id] {
			undeclared = append(slices.Clone(undeclared), w.name(s.id))
		}
		for _, name := range undeclared {
			if meta.FindStatusCondition(w.now.owner.Status.Conditions, name) != nil {
				return broke(workflowSettles, "no step is called %s, and its condition stays", name)
			}
		}
	}
	return nil
}

// awaitedMarks is for an undisturbed workflow. These marks decide an object's end once its step is no longer declared.
func (w situation) awaitedMarks() *fault {
	for _, o := range w.now.ids() {
		stored := w.now.objects[o]
		holder, isDeclared := w.holderOf(stored)
		isKeptUp := isDeclared && !w.isInactive(holder) && (w.wanted()[o] != "" || holder.retains())
		if isKeptUp && !o.isExternal() && !stored.terminating && stored.isMarkedRetained != holder.retains() {
			return broke(workflowSettles, "%s is marked as retained: %t, and %s has Retain: %t",
				o, stored.isMarkedRetained, holder.id, holder.retains())
		}
	}
	return nil
}
