package rollout

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// allowWithoutTurn records that the owner may roll out without a turn, and takes it out of the queue. A turn
// that it already holds lasts until Done.
func (g *Gate) allowWithoutTurn(s *ownerState, wanted digest) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s.setWantedLocked(wanted)
	s.noteTurnLocked(g.observed.turn)
	g.stopWaitingLocked(s)
}

// stopWaitingLocked takes the owner out of the queue.
func (g *Gate) stopWaitingLocked(s *ownerState) {
	if s.isWaitingLocked() {
		// A write whose reply was lost may have given it the turn.
		s.mayHoldSince = time.Now()
		g.queue.leaveLocked(s)
	}
}

// requestTurn reports whether the owner may roll out. If not, the owner is in the
// queue, and its next check is arranged.
func (g *Gate) requestTurn(
	ctx context.Context, s *ownerState, kind schema.GroupVersionKind, wanted digest,
) (bool, error) {
	var (
		plan turnPlan
		err  error
	)
	if g.joinQueue(s, wanted) {
		err = g.updateLease(ctx, s, func() bool { return g.needsLeaseLocked(s) }, func() *turn {
			plan = g.planTurn(s, kind)
			if plan.ifGone != nil && !holderIsGone(ctx, g.services.Kube, *plan.ifGone) {
				return nil
			}
			if plan.isNew {
				plan.write.acquiredAt = g.services.Clock.Now()
			}
			return plan.write
		})
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.mayRollOutLocked(s) {
		g.queue.leaveLocked(s)
		return true, nil
	}
	if plan.checkAgainAt.IsZero() {
		plan.checkAgainAt = g.services.Clock.Now().Add(g.config.pollInterval())
	}
	g.queue.scheduleCheckLocked(s, plan.checkAgainAt)
	return false, err
}

// joinQueue queues the owner unless it may roll out, and reports whether it needs the Lease.
func (g *Gate) joinQueue(s *ownerState, wanted digest) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	s.setWantedLocked(wanted)
	s.noteTurnLocked(g.observed.turn)
	if g.mayRollOutLocked(s) {
		return false
	}
	g.queue.joinLocked(s)
	return g.needsLeaseLocked(s)
}

// turnPlan is what to do with the Lease for an owner that waits.
type turnPlan struct {
	// write is the turn to record, or nil. If isNew is set, it starts when it is written.
	write *turn
	isNew bool
	// ifGone, unless nil, allows the write only if this holder no longer exists.
	ifGone *holder
	// checkAgainAt is zero for the next poll.
	checkAgainAt time.Time
}

// planTurn decides, from the turn as last observed, what to write for a waiting owner and when it checks
// again.
func (g *Gate) planTurn(s *ownerState, kind schema.GroupVersionKind) turnPlan {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, current := g.services.Clock.Now(), g.observed.turn
	switch {
	case g.mayRollOutLocked(s):
		return turnPlan{}
	case g.observed.isTurnOf(s.id, g.config, now):
		// The holder keeps its turn for a newer revision.
		current.holder.Revision = s.wanted
		return turnPlan{write: &current}
	case g.queue.headLocked() != s:
		return turnPlan{}
	}

	take := turnPlan{isNew: true, write: &turn{held: true, holder: newHolder(kind, s.id, s.wanted)}}
	cooledAt := g.observed.nextTurnAt(s, 0, g.config)
	if !current.held {
		if now.Before(cooledAt) {
			return turnPlan{checkAgainAt: cooledAt}
		}
		return take
	}

	// Another manager's Done sends no event, so a held Lease is polled.
	nextPoll := now.Add(g.config.pollInterval())
	expiresAt := g.observed.nextTurnAt(s, g.config.MaxHold, g.config)
	switch {
	case now.Before(cooledAt):
		return turnPlan{checkAgainAt: earlier(cooledAt, nextPoll)}
	case now.Before(expiresAt):
		take.ifGone, take.checkAgainAt = &current.holder, earlier(expiresAt, nextPoll)
	}
	return take
}

// mayRollOutLocked reports whether the owner holds the turn for the revision that it wants, or has already
// finished a turn for it.
func (g *Gate) mayRollOutLocked(s *ownerState) bool {
	holdsTurn := !s.releaseUnconfirmed && g.observed.isTurnOf(s.id, g.config, g.services.Clock.Now())
	isForWanted := g.observed.turn.holder.Revision == s.wanted
	return s.progress == finished || s.progress == started && holdsTurn && isForWanted
}

// needsLeaseLocked reports whether a waiting owner must read the Lease. After the first read, only the head
// of the queue and the holder do.
func (g *Gate) needsLeaseLocked(s *ownerState) bool {
	// Before the first read, any owner may be the holder from before a restart.
	neverRead := g.observed.readAt.IsZero()
	return neverRead || g.queue.headLocked() == s || g.observed.isTurnOf(s.id, g.config, g.services.Clock.Now())
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
