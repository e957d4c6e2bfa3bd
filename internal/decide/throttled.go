package decide

import (
	"cmp"
	"time"
)

// A server that throttles a check says nothing against a wait that is met. So that stays met, for at most its Timeout.

// StaysMet reports whether a check leaves a met wait as it is.
func (r *Rules) StaysMet(met *State, seen *Observation) bool {
	return seen.IsThrottled && !r.isThrottledForTooLong(met, seen.Ended)
}

// StayMet returns the state that follows such a check.
func (r *Rules) StayMet(met State, seen *Observation) State {
	now, delay := RoundUp(seen.Began), seen.RetryAfter
	if r.IsPaced() {
		delay = max(delay, r.Backoff.Delay(1))
	}
	met.Since, met.ThrottledSince = cmp.Or(met.Since, now), cmp.Or(met.ThrottledSince, now)
	met.KeyHash, met.Generation, met.NotBefore = r.KeyHash, r.Generation, RoundUp(seen.Ended.Add(delay))
	return met
}

func (r *Rules) isThrottledForTooLong(s *State, now time.Time) bool {
	return r.Timeout > 0 && !s.ThrottledSince.IsZero() && now.Sub(s.ThrottledSince) >= r.Timeout
}

// untilThrottledCheck is the time until the next check of a met wait. It is zero unless that is throttled.
func (r *Rules) untilThrottledCheck(s *State, now time.Time) time.Duration {
	switch {
	case s.ThrottledSince.IsZero():
		return 0
	case r.Timeout == 0:
		return until(s.NotBefore, now)
	}
	return min(until(s.NotBefore, now), max(r.Remaining(s.ThrottledSince, now), Resolution))
}
