package histories

import (
	"context"
	"slices"
)

// checkChangeIsInTurn judges the change of a member under OneAtATime and BeforeEachChange.
func (w situation) checkChangeIsInTurn(s step, o objectID) *fault {
	if !w.awaitsTurn(s, o) {
		return nil
	}
	if s.has(beforeEachChange) && w.now.progress[s.id].mayChange != o {
		return broke(membersTakeTurns, "%s was changed before BeforeEachChange had allowed it", o)
	}
	return w.checkIsNext(s, o)
}

// checkIsNext finds a member that is not ready, or that comes before o and has yet to be changed.
func (w situation) checkIsNext(s step, o objectID) *fault {
	members := objectsIn(w.spec, s)
	for i, other := range members {
		switch {
		case !w.isReady(s, other):
			return broke(membersTakeTurns, "%s had its turn while %s was not ready", o, other)
		case i < slices.Index(members, o) && w.awaitsTurn(s, other):
			return broke(membersTakeTurns, "%s had its turn before %s", o, other)
		}
	}
	return nil
}

// checkTurnHasCome is called by the function of BeforeEachChange.
func (r *run) checkTurnHasCome(ctx context.Context, s step, next objectID) {
	w, isKnown := r.situationNow(ctx)
	if !isKnown || !r.isCurrent(ctx) {
		return
	}
	if w.wanted()[next] != s.id {
		r.report(membersTakeTurns, "BeforeEachChange was asked about %s, which is no member of %s", next, s.id)
	}
	r.reportIfAny(w.checkIsNext(s, next))
}

// checkLeavesInTurn judges the deletion of a member that has left its step, or whose step is being deleted.
func (w situation) checkLeavesInTurn(s step, o objectID) *fault {
	if !s.has(oneAtATime) {
		return nil
	}
	for _, other := range w.now.ids() {
		stored := w.now.objects[other]
		switch {
		case other == o:
		case w.wanted()[other] == s.id && !w.isTeardown() && !w.isReady(s, other):
			return broke(membersTakeTurns, "%s was deleted while %s was not ready", o, other)
		case w.isYetToBeDeletedBy(s, other) && (stored.terminating || stored.position > w.now.objects[o].position):
			return broke(membersTakeTurns, "%s was deleted before %s was gone", o, other)
		}
	}
	return nil
}
