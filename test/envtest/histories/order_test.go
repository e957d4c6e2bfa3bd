package histories

import "context"

// checkStepMayRun finds an earlier step that should have held s.
func (w situation) checkStepMayRun(s step) *fault {
	for _, parent := range w.parents(s) {
		if w.isOff(parent) {
			continue
		}
		if !parent.has(timeoutProceed) && w.shortfall(parent) != "" {
			return broke(orderHolds, "%s ran before %s was ready: %s", s.id, parent.id, w.shortfall(parent))
		}
		if !parent.has(timeoutProceed) && w.obstacleOf(parent) >= holding {
			return broke(orderHolds, "%s ran, though %s is held or its function fails", s.id, parent.id)
		}
		if found := w.checkStepMayRun(parent); found != nil {
			return found
		}
	}
	return nil
}

// checkOrderOfWork is called when the function of a Wait, Do or External step is first met under a key.
func (r *run) checkOrderOfWork(ctx context.Context, s step) {
	w, isKnown := r.situationNow(ctx)
	// These functions may be called in any pass, so also in one that has not seen the event yet.
	if isKnown && r.isCurrent(ctx) {
		if w.isOff(s) {
			r.report(objectsAreLeftAlone, "the function of %s was called, though it is switched off", s.id)
		}
		r.reportIfAny(w.checkStepMayRun(s))
	}
}

// checkMayBeDeleted finds a later step that may still need a resource of s.
func (w situation) checkMayBeDeleted(s step, deleted objectID) *fault {
	for _, next := range w.stepsAfter(s.id) {
		if w.isTeardown() || w.isOff(next) {
			for _, o := range w.now.ids() {
				if w.isYetToBeDeletedBy(next, o) {
					return broke(orderHolds, "%s was deleted before %s of %s was gone", deleted, o, next.id)
				}
			}
			continue
		}
		for _, o := range objectsIn(w.spec, next) {
			if w.unapplied(next, o) != "" || w.fails(failFunction, next.id) {
				return broke(orderHolds, "%s was deleted before %s had been applied without it", deleted, next.id)
			}
		}
	}
	return nil
}

// isYetToBeDeletedBy reports whether the object is one that s has to delete, and that does not count as gone.
func (w situation) isYetToBeDeletedBy(s step, o objectID) bool {
	stored := w.now.objects[o]
	holder, isDeclared := w.holderOf(stored)
	switch {
	case !isDeclared || holder.id != s.id:
		return false
	case !w.isTeardown():
		return w.mustGo(o, stored)
	default:
		isCollected := s.has(garbageCollect) && stored.refersToOwner
		stays := s.retains() || w.isInactive(s) || w.lacksBackup(o, stored) || w.history.ending.mayGoUnseen() && w.isData(o, stored)
		return !stays && !isCollected && !w.countsAsGone(stored)
	}
}

func (r *run) checkExternalDeletion(ctx context.Context, s step) {
	w, isKnown := r.situationNow(ctx)
	if isKnown {
		r.reportIfAny(w.checkMayBeDeleted(s, resourceOf(s.id)))
	}
}
