package waitfor

// This file is the decision that the three modes share: stored state, verdict and
// time give a new state and an outcome. It does no I/O and reads no clock.

import (
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/watch"
	"github.com/kubewait/kubewait/reschedule"
)

const (
	// slowestRecheck is the longest pause of a wait that has ended and goes on checking.
	slowestRecheck = 30 * time.Second
	// errorRecheck is the shortest pause after a failed check that nothing else retries.
	errorRecheck = 10 * time.Second
)

// observation is the result of one check.
type observation struct {
	finding
	err          error
	began, ended time.Time
	// unconfirmed marks a cached read, which cannot prove a timeout.
	unconfirmed bool
}

// expired reports whether the deadline has passed.
func (w *Wait) expired(s *state, now time.Time) bool {
	return w.Timeout > 0 && clockRuns(s.reason) && now.Sub(s.Since) >= w.Timeout
}

func (w *Wait) spent(s *state) bool {
	limit := w.Mode.backoff.MaxAttempts
	return limit > 0 && s.Attempt >= limit
}

// due reports whether it is time to check.
func (w *Wait) due(s *state, now time.Time) bool {
	return !w.Mode.paced() || !inProgress(s.reason) || !now.Before(s.Next) || w.expired(s, now)
}

// decide returns the state that follows a check.
func (w *Wait) decide(prior *state, seen *observation) state {
	s := state{reason: ReasonWaiting, text: seen.message, Progress: prior.Progress}
	s.Next = time.Time{}
	switch {
	case seen.err != nil:
		s.reason, s.text = ReasonCheckFailed, seen.err.Error()
	case seen.state == condition.Met:
		s.reason = ReasonMet
		return s
	case seen.state == condition.Failed:
		s.reason = ReasonFailed
	}
	if s.Since.IsZero() || inProgress(s.reason) && !clockRuns(prior.reason) {
		s.Progress = reschedule.Progress{Since: roundUp(seen.began), KeyHash: w.keyHash(), Released: prior.Released}
	}

	if inProgress(s.reason) {
		wasOver := prior.reason == ReasonTimedOut && (w.expired(prior, seen.ended) || w.spent(prior))
		if w.Mode.paced() && !wasOver {
			s.Attempt = max(s.Attempt, s.Attempt+1)
		}
		if wasOver || w.spent(&s) || w.expired(&s, seen.ended) && !seen.unconfirmed {
			s.reason = ReasonTimedOut
		} else if w.Mode.paced() {
			s.delay = w.Mode.backoff.Delay(s.Attempt)
			s.Next = roundUp(seen.ended.Add(s.delay))
		}
	}
	s.Released = s.Released || !inProgress(s.reason) && w.OnTimeout.kind == proceeding
	return s
}

// outcome maps a state onto the reconcile result. Beside it comes a timer for the
// queue alone: it stands in for events that cannot come, whatever the policy returns.
func (w *Wait) outcome(s *state, seen *observation) (out Outcome, standIn time.Duration) {
	now := seen.ended
	if !w.Mode.paced() && (w.OnTimeout.kind != givingUp || s.reason == ReasonMet) {
		standIn = seen.recheck
		if seen.err != nil && (s.Released || !inProgress(s.reason)) {
			standIn = slowDown(errorRecheck, slowestRecheck, now.Sub(s.Since))
		}
	}

	switch {
	case s.reason == ReasonMet:
		return allClear(), standIn
	case inProgress(s.reason):
		var setup *watch.SetupError
		if seen.err != nil && !s.Released && (!w.Mode.paced() || errors.As(seen.err, &setup)) {
			out = failure(fmt.Errorf("wait %q: %w", w.Name, seen.err))
		}
		out.requeue = w.pause(s, now)
		if !w.Mode.paced() {
			out.requeue = sooner(out.requeue, seen.recheck)
		}
	case w.OnTimeout.kind == failing:
		out = failure(reconcile.TerminalError(w.endError(s)))
	case w.OnTimeout.kind == retrying:
		out = failure(w.endError(s))
	case w.OnTimeout.kind == requeueing:
		out.requeue = w.OnTimeout.after
	case w.OnTimeout.kind == proceeding && w.Mode.paced():
		ceiling := w.Mode.backoff.Max
		if ceiling == 0 || w.Mode.kind == polling {
			ceiling = slowestRecheck
		}
		out.requeue = slowDown(w.Mode.backoff.Delay(s.Attempt), ceiling, now.Sub(s.Since))
	}
	out.proceed, out.timedOut = s.Released, s.reason == ReasonTimedOut
	return out, standIn
}

// pause is the time until the next attempt or the deadline, or zero with neither.
func (w *Wait) pause(s *state, now time.Time) time.Duration {
	var pause time.Duration
	if w.Timeout > 0 {
		pause = max(w.remaining(s.Since, now), resolution)
	}
	if w.Mode.paced() {
		pause = sooner(pause, sooner(s.delay, max(s.Next.Sub(now), resolution)))
	}
	return pause
}

// remaining is what is left of the Timeout of a wait that began at since.
func (w *Wait) remaining(since, now time.Time) time.Duration {
	return max(w.Timeout-max(now.Sub(since), 0), 0)
}

func (w *Wait) endError(s *state) error {
	switch {
	case s.reason == ReasonFailed:
		return fmt.Errorf("wait %q %w: %s", w.Name, ErrFailed, s.text)
	case w.spent(s):
		return fmt.Errorf("wait %q %w after %d attempts: %s", w.Name, ErrTimedOut, s.Attempt, s.text)
	}
	return fmt.Errorf("wait %q %w after %v: %s", w.Name, ErrTimedOut, w.Timeout, s.text)
}

// slowDown lengthens a pause from least towards most as a wait grows old.
func slowDown(least, most, age time.Duration) time.Duration {
	return max(least, min(age/4, most))
}
