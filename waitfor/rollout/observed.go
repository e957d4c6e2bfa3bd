package rollout

import "time"

// observedTurn is a gate's latest knowledge of the turn.
type observedTurn struct {
	turn turn
	// startedAt and changedAt are by the waiter's clock. They are zero until a turn has been seen.
	startedAt, changedAt time.Time
	// readAt is by the real clock. It is zero until the Lease has been read.
	readAt time.Time
}

// update records a turn that was read or written, and reports whether it differs from the last one seen. A
// Lease that records no turn changes nothing: deleting it ends neither the turn nor the cooldown.
func (o *observedTurn) update(t turn, found bool, now time.Time) bool {
	o.readAt = time.Now()
	if !found {
		return false
	}
	sameTurn := !o.startedAt.IsZero() && o.turn.isSameTurn(t)
	sameState := o.turn.held == t.held && o.turn.holder.Revision == t.holder.Revision
	if sameTurn && sameState {
		return false
	}
	if !sameTurn {
		// A start that is missing or in the future counts from its first sight,
		// so it can neither open the gate early nor shut it for long.
		o.startedAt = now
		if !t.acquiredAt.IsZero() && t.acquiredAt.Before(now) {
			o.startedAt = t.acquiredAt
		}
	}
	o.turn, o.changedAt = t, now
	return true
}

// isTurnOf reports whether the owner holds the turn, and MaxHold has not ended it.
func (o *observedTurn) isTurnOf(id ownerID, c Config, now time.Time) bool {
	return o.turn.isHeldBy(id) && now.Sub(o.startedAt) < c.MaxHold
}

// nextTurnAt is when s may take the next turn, if this one may last for hold.
func (o *observedTurn) nextTurnAt(s *ownerState, hold time.Duration, c Config) time.Time {
	if o.startedAt.IsZero() {
		return time.Time{}
	}
	at := o.startedAt.Add(max(c.Cooldown, hold))
	if !s.awaitingDone {
		return at
	}
	// The owner let its last turn run out. That put it at the back of this manager's queue,
	// which may also be the head, so let the heads of the other managers go first.
	if o.changedAt.After(at) {
		at = o.changedAt
	}
	return at.Add(c.maxLateness())
}
