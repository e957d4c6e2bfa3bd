package decide

import (
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// The errors of a wait that has ended without being met. Package waitfor exports them.
var (
	ErrTimedOut = errors.New("timed out")
	ErrFailed   = errors.New("failed")
)

const (
	// DriftCheck is the longest time between two checks for drift.
	DriftCheck = 10 * time.Minute
	// DriftJitter is how much sooner each may come.
	DriftJitter = time.Minute
	// slowestRecheck is the longest delay between the checks of a wait that has ended and goes on checking.
	slowestRecheck = 30 * time.Second
	// errorRecheck is the shortest delay after a failed check that nothing else retries.
	errorRecheck = 10 * time.Second
)

// Result is what a state means for the reconcile. A delay of zero means never.
type Result struct {
	Proceed, Met, TimedOut bool
	Err                    error
	// Requeue is the delay to return.
	Requeue time.Duration
	// Timer is when the wait needs the owner reconciled, whatever the policy returns. It goes only to the queue.
	Timer time.Duration
	// Recheck is like Timer, but on the real clock. It stands in for events that cannot come.
	Recheck time.Duration
}

// Result maps a decision onto the reconcile's result.
func (r *Rules) Result(d *Decision, seen *Observation) Result {
	s, now := &d.State, seen.Ended
	result := Result{
		Met: s.Reason == Met, Proceed: s.Reason == Met || s.Released, TimedOut: s.Reason == TimedOut,
		Timer: until(Earlier(seen.WakeAt, r.stableAt(s)), now), Recheck: r.recheck(s, seen),
	}
	var held time.Duration // what is left of a RetryAfter
	if now.Before(s.NotBefore) {
		held = until(s.NotBefore, now)
	}
	if result.Timer > 0 {
		result.Timer = max(result.Timer, held)
	}
	if !r.IsPaced() && (!seen.Checked || s.InProgress()) {
		// Whatever woke the owner during RetryAfter must not be lost.
		result.Timer = Sooner(result.Timer, held)
	}

	switch {
	case result.Met:
		result.Requeue = r.untilThrottledCheck(s, now)
	case s.InProgress():
		isRetriedByController := !r.IsPaced() || seen.Misconfigured
		if seen.Err != nil && !s.Released && isRetriedByController {
			result.Err = fmt.Errorf("wait %q: %w", r.Name, seen.Err)
		}
		result.Requeue = Sooner(r.untilNextCheck(d, now), result.Timer)
		if !r.IsPaced() {
			result.Requeue = Sooner(result.Requeue, seen.Recheck)
		}
	case r.Policy == Fail:
		result.Err = reconcile.TerminalError(r.endError(s))
		if r.lacksFinalVerdict(s, seen) {
			result.Timer = Sooner(result.Timer, max(r.longestDelay(s), held))
		}
	case r.Policy == Retry:
		result.Err = r.endError(s)
	case r.Policy == RequeueAfter:
		result.Requeue = max(r.PolicyDelay, held)
	case r.Policy == Proceed && r.IsPaced():
		ceiling := r.Backoff.Max
		if ceiling == 0 || r.Mode == Poll {
			ceiling = slowestRecheck
		}
		result.Requeue = max(slowDown(r.Backoff.Delay(s.Attempt), ceiling, now.Sub(s.Since)), held)
	}
	return result
}

// lacksFinalVerdict reports whether a paced wait is past its deadline with no verdict from its
// last check. No event would tell of the subject, so an outage would end the wait for good.
func (r *Rules) lacksFinalVerdict(s *State, seen *Observation) bool {
	hasNoAnswer := seen.Err != nil && !errors.Is(seen.Err, reconcile.TerminalError(nil)) || !s.NotBefore.IsZero()
	return r.IsPaced() && s.Reason == TimedOut && !r.isOutOfAttempts(s) && hasNoAnswer
}

// longestDelay returns the delay between the checks of a wait that has timed out and still lacks a verdict.
func (r *Rules) longestDelay(s *State) time.Duration {
	if r.Mode == Poll {
		return max(r.Backoff.Max, slowestRecheck)
	}
	return max(r.Backoff.Max, r.Backoff.Longest(s.Attempt))
}

// recheck returns when to check an awaited subject that sends no events, or could not be read. It is zero if no
// such timer is needed.
func (r *Rules) recheck(s *State, seen *Observation) time.Duration {
	hasGivenUp := r.Policy == GiveUp && s.Reason != Met
	switch {
	case r.IsPaced() || hasGivenUp:
		return 0
	case seen.Err != nil && (s.Released || !s.InProgress()):
		return slowDown(errorRecheck, slowestRecheck, seen.Ended.Sub(s.Since))
	}
	return seen.Recheck
}

// untilNextCheck is the time until the next attempt or the deadline.
func (r *Rules) untilNextCheck(d *Decision, now time.Time) time.Duration {
	var delay time.Duration
	if r.Timeout > 0 {
		delay = max(r.Remaining(d.Since, now), Resolution)
	}
	if r.IsPaced() {
		delay = Sooner(delay, Sooner(d.Delay, until(d.Next, now)))
	}
	return delay
}

// NextPoll is when a Poll that is in progress checks again.
func (r *Rules) NextPoll(s *State, seen *Observation) time.Time {
	next := s.Next
	if next.IsZero() {
		next = seen.WakeAt
	}
	return Earlier(next, s.Since.Add(r.Timeout))
}

// until returns the delay from now until t, which is at least Resolution. The zero time gives zero, for never.
func until(t, now time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return max(t.Sub(now), Resolution)
}

// endError returns the error of a wait that has failed or timed out.
func (r *Rules) endError(s *State) error {
	switch {
	case s.Reason == Failed:
		return fmt.Errorf("wait %q %w: %s", r.Name, ErrFailed, s.Text)
	case r.isOutOfAttempts(s):
		return fmt.Errorf("wait %q %w after %d attempts: %s", r.Name, ErrTimedOut, s.Attempt, s.Text)
	}
	return fmt.Errorf("wait %q %w after %v: %s", r.Name, ErrTimedOut, r.Timeout, s.Text)
}

// slowDown returns a delay that grows from least to most with the age of a wait.
func slowDown(least, most, age time.Duration) time.Duration {
	return max(least, min(age/4, most))
}
