package decide

import (
	"math"
	"time"

	"github.com/kubewait/kubewait/reschedule"
)

// Forever is the Timeout of a wait that is meant to have no end.
const Forever time.Duration = math.MaxInt64

const (
	// A check that begins just before the deadline still gets shortestCheck, and one
	// that begins after it gets lateCheck. Neither gets more than the Timeout.
	shortestCheck = time.Second
	lateCheck     = 30 * time.Second
)

// ModeKind is how a wait comes back.
type ModeKind uint8

// The modes.
const (
	Await ModeKind = iota
	Reschedule
	Poll
)

// PolicyKind is what becomes of a wait that has ended without being met.
type PolicyKind uint8

// The policies.
const (
	Fail PolicyKind = iota
	Retry
	RequeueAfter
	GiveUp
	Proceed
)

// Rules is all of a wait that decisions depend on.
type Rules struct {
	Name    string
	Mode    ModeKind
	Backoff reschedule.Backoff
	Timeout time.Duration
	// HasCheckTimeout is set if the wait says itself how long a check may take.
	HasCheckTimeout bool
	// From is when the Timeout begins, or zero for the first check that is not met.
	From   time.Time
	Policy PolicyKind
	// PolicyDelay is that of RequeueAfter.
	PolicyDelay time.Duration
	// KeyHash is empty for a wait that follows Generation, which is the owner's.
	KeyHash    string
	Generation int64
	Once       bool
	StableFor  time.Duration
	// ChecksAfterOnce keeps checking a wait with Once after it has been met. Once then only records that it was.
	ChecksAfterOnce bool
}

// IsPaced reports whether checks are attempts that follow a backoff.
func (r *Rules) IsPaced() bool { return r.Mode != Await }

// HasKey reports whether what was decided under a key and a generation is about this wait.
func (r *Rules) HasKey(keyHash string, generation int64) bool {
	return keyHash == r.KeyHash && (keyHash != "" || generation == r.Generation)
}

// Resume returns the state to go on from. What belongs to another Key or generation,
// or cannot be right, is dropped.
func (r *Rules) Resume(s State, now time.Time) State {
	s.Released = s.Released && r.Policy == Proceed
	s.Once = s.Once && r.Once
	isInTheFuture := r.From.IsZero() && s.Since.After(now.Add(Resolution))
	if s.Since.IsZero() || !s.needsSuffix() || isInTheFuture || !r.HasKey(s.KeyHash, s.Generation) {
		return State{}
	}
	if !r.From.IsZero() && !r.From.Equal(s.From) {
		s.Since = r.From
	}
	s.From = r.From
	longest := max(r.Backoff.Max, r.Backoff.Longest(s.Attempt))
	// With no usable time for the next attempt, only a RetryAfter holds it back.
	if s.Next.IsZero() || s.Next.Sub(now)-Resolution > longest {
		s.Next = time.Time{}
		if r.IsPaced() && s.InProgress() {
			s.Next = s.NotBefore
		}
	}
	if !r.ChecksAfterOnce {
		s = s.MetAgain()
	}
	s.Generation = r.Generation
	return s
}

// Spread moves an attempt that fell due before the operator started to a random time
// within the backoff's jitter, so that a whole fleet's attempts do not come at once.
// fraction is from 0 to 1. The deadline holds as ever.
func (r *Rules) Spread(s State, started, now time.Time, fraction float64) State {
	isOverdue := r.IsPaced() && s.InProgress() && !s.Next.IsZero() && s.Next.Before(started)
	if !isOverdue || r.Backoff.Jitter == 0 {
		return s
	}
	window := float64(r.Backoff.Longest(s.Attempt)) * (1 - 1/(1+r.Backoff.Jitter))
	s.Next = RoundUp(now.Add(time.Duration(fraction * window)))
	return s
}

// timeoutStart returns the time from which the Timeout counts. It is zero if the wait has not begun and has no
// From.
func (r *Rules) timeoutStart(s *State) time.Time {
	if s.ClockRuns() {
		return s.Since
	}
	return r.From
}

// isExpired reports whether the deadline has passed.
func (r *Rules) isExpired(s *State, now time.Time) bool {
	began := r.timeoutStart(s)
	return r.Timeout > 0 && !began.IsZero() && now.Sub(began) >= r.Timeout
}

func (r *Rules) isOutOfAttempts(s *State) bool {
	return r.Backoff.MaxAttempts > 0 && s.Attempt >= r.Backoff.MaxAttempts
}

// IsDue reports whether it is time to check.
func (r *Rules) IsDue(s *State, now time.Time) bool {
	switch {
	case s.Once && !r.ChecksAfterOnce:
		return false
	case s.InProgress() && r.isExpired(s, now), r.isThrottledForTooLong(s, now):
		return true
	case now.Before(s.NotBefore):
		return false
	}
	return !r.IsPaced() || !s.InProgress() || !now.Before(s.Next)
}

// IsFinalCheck reports whether a check that begins now decides the timeout.
func (r *Rules) IsFinalCheck(s *State, now time.Time) bool {
	return s.Reason != TimedOut && r.isExpired(s, now)
}

// CheckLimit is how long a check may take, or zero for a wait with no deadline.
func (r *Rules) CheckLimit(s *State, now time.Time) time.Duration {
	switch {
	case r.Timeout == 0 || r.timeoutStart(s).IsZero():
		// The rounding of Since must not leave a sliver of time for another check.
		return max(r.Timeout, r.Timeout+min(r.Timeout, Resolution))
	case s.Reason == TimedOut && r.HasCheckTimeout: // A slow call must still be able to succeed late.
		return r.Timeout
	case r.isExpired(s, now):
		return min(r.Timeout, lateCheck)
	}
	return max(r.timeoutStart(s).Add(r.Timeout).Sub(now), min(r.Timeout, shortestCheck))
}

// Remaining is what is left of the Timeout of a wait that began at since.
func (r *Rules) Remaining(since, now time.Time) time.Duration {
	return max(r.Timeout-max(now.Sub(since), 0), 0)
}

// HasSettledPace reports whether a wait with no end has stored an attempt at which its backoff has stopped
// growing. Further attempts then need no saving.
func (r *Rules) HasSettledPace(stored *State) bool {
	isEndless := r.Timeout == Forever && r.Backoff.MaxAttempts == 0
	return isEndless && stored.Attempt > 0 && r.Backoff.Longest(stored.Attempt) == r.Backoff.Longest(stored.Attempt+1)
}

// Sooner returns the shorter of two delays, of which zero means never.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// Earlier returns the earlier of two times, of which zero means never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
