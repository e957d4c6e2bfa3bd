package rollout

import "time"

// view is a gate's latest knowledge of the turn. Its times are by the local clock.
type view struct {
	turn
	began     time.Time
	changedAt time.Time
	readAt    time.Time // zero until the Lease has been read
}

// update reports whether anything changed. A Lease that records nothing changes
// nothing: deleting it ends neither the turn nor the cooldown.
func (v *view) update(t turn, recorded bool, now time.Time) bool {
	v.readAt = now
	same := v.is(t) && !v.began.IsZero()
	if !recorded || same && v.held == t.held && v.Revision == t.Revision {
		return false
	}
	if !same {
		// A start that is missing or in the future counts from its first sight,
		// so it can neither open the gate early nor shut it for long.
		v.began = now
		if !t.stamp.IsZero() && t.stamp.Before(now) {
			v.began = t.stamp
		}
	}
	v.turn, v.changedAt = t, now
	return true
}

// heldBy reports whether it is m's turn, and MaxHold has not ended it.
func (v *view) heldBy(m *member, c Config) bool {
	return v.held && v.owner() == m.ownerID && time.Since(v.began) < c.MaxHold
}

// opensAt is when m may take the next turn, if held says whether this one stands.
func (v *view) opensAt(m *member, held bool, c Config) time.Time {
	if v.began.IsZero() {
		return time.Time{}
	}
	opens := v.began.Add(c.Cooldown)
	if held {
		opens = later(opens, v.began.Add(c.MaxHold))
	}
	if m.unfinished {
		// It is at the back of this manager's queue, but may also be its head.
		// Let the heads of the other managers go first.
		opens = later(opens, v.changedAt).Add(c.patience())
	}
	return opens
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
