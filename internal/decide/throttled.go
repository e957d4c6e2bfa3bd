package decide

import (
	"cmp"
	"time"
)

// A throttled check is no evidence that a met wait has become unmet. So the wait stays met, for at most its Timeout.

// StaysMet reports whether a met wait stays met after a check, because that was only throttled.
func (r *Rules) StaysMet(met *State, seen *Observation) bool {
	return seen.IsThrottled && !r.isThrottledForTooLong(met, seen.Ended)
}

// StayMet returns the state of a met wait after a throttled check. It records when the throttling began, and when
// the next check is allowed.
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

// untilThrottledCheck returns the delay until the next check of a met wait that is throttled, or zero if it is
// not.
func (r *Rules) untilThrottledCheck(s *State, now time.Time) time.Duration {
	switch {
	case s.ThrottledSince.IsZero():
		return 0
	case r.Timeout == 0:
		return until(s.NotBefore, now)
	}
	return min(until(s.NotBefore, now), max(r.Remaining(s.ThrottledSince, now), Resolution))
}
