package decide

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/suffix"
)

// Finding is a verdict on a subject, and what it says of the next check.
type Finding struct {
	State           condition.State
	Reason, Message string
	// OwnMessage is the message of the subject's verdict, without the subject's name that starts Message.
	OwnMessage string
	// Recheck is when to look again at a subject that cannot be watched yet.
	Recheck time.Duration
	// RetryAfter is the least time until the next check.
	RetryAfter time.Duration
	// IsThrottled is set if a RetryAfter has come in place of a verdict, and nothing else keeps the subject unmet.
	IsThrottled bool
	// WakeAt is when a Time in the subject is reached. MetByThen is set if the subject will then be met, and
	// OnlyTime if nothing else can change its verdict.
	WakeAt              time.Time
	MetByThen, OnlyTime bool
	// Satisfiers has each thing that makes the subject met. It is filled in only for a wait with StableFor.
	Satisfiers []Satisfier
}

// Satisfier is one thing that is enough to make a subject met, such as an object or a member of Any. StableFor
// needs the same one to last for its whole duration.
type Satisfier struct {
	// ID is a hash that identifies it. It changes with the UID of an object.
	ID string
	// Interrupted is set if it may have been unmet since the last check.
	Interrupted bool
}

// Observation is the result of one check. If none was due, it has only the times.
type Observation struct {
	Finding
	Err error
	// Misconfigured is set if Err is one that the operator's author must fix.
	Misconfigured bool
	Began, Ended  time.Time
	Checked       bool
	// Unconfirmed marks a cached read, which cannot prove a timeout.
	Unconfirmed bool
	// WakesOwner marks one of a row of checks that each write to the owner, and so bring about the next.
	WakesOwner bool
}

// Decision is the state that follows a check.
type Decision struct {
	State
	// Delay is the time that has just been drawn for Next, before rounding. It is not stored.
	Delay time.Duration
}

// Decide returns the state that follows a check.
func (r *Rules) Decide(prior *State, seen *Observation) Decision {
	reason, text := Waiting, seen.Message
	metSince, metBy := r.stability(prior, seen)
	switch {
	case seen.Err != nil:
		reason, text = CheckFailed, seen.Err.Error()
	case seen.State == condition.Failed:
		reason = Failed
	case seen.State != condition.Met:
	case r.StableFor > 0 && seen.Began.Sub(metSince) < r.StableFor:
		text = text + mustStayText + r.StableFor.String()
	default:
		reason = Met
	}

	d := Decision{State: State{Reason: reason, Text: text}}
	d.Fields = suffix.Fields{Since: prior.Since, Attempt: prior.Attempt}
	if startsAfresh := prior.Since.IsZero() || d.InProgress() && !prior.ClockRuns(); startsAfresh {
		d.Fields = suffix.Fields{Since: cmp.Or(r.From, RoundUp(seen.Began))}
	}
	d.KeyHash, d.Generation, d.From, d.MetSince, d.MetBy = r.KeyHash, r.Generation, r.From, metSince, metBy
	d.NotBefore = notBefore(seen)
	if d.InProgress() {
		r.advance(&d, prior, seen)
	}
	if hold := r.holdAfterWrite(&d.State); seen.WakesOwner && hold > max(seen.RetryAfter, 0) {
		d.NotBefore = RoundUp(seen.Ended.Add(hold))
	}
	hasEndedUnmet := d.Reason == TimedOut || d.Reason == Failed
	// The policy is about becoming met. A wait that has been, and is checked after Once, fails for another cause.
	d.Released = !prior.Once && (prior.Released || hasEndedUnmet && r.Policy == Proceed)
	d.Once = r.Once && (d.Reason == Met || prior.Once)
	if d.Once && d.Reason == Met {
		d.NotBefore = time.Time{}
	}
	if maySkipChecks := d.Once || !d.NotBefore.IsZero() || !d.Next.IsZero(); maySkipChecks && seen.Err == nil {
		d.Verdict = encodeVerdict(&seen.Finding)
	}
	d.setReason(d.Reason)
	return d
}

// advance counts the attempt of a wait that is not met, and ends the wait or schedules
// its next check. A check that waits only for time to pass is no attempt.
func (r *Rules) advance(d *Decision, prior *State, seen *Observation) {
	wasOver := prior.Reason == TimedOut && (r.isExpired(prior, seen.Ended) || r.isOutOfAttempts(prior))
	onlyTime := seen.OnlyTime && seen.Err == nil
	isAttempt := r.IsPaced() && !wasOver && !onlyTime && d.MetSince.IsZero()
	if isAttempt {
		d.Attempt = max(d.Attempt, d.Attempt+1)
	}
	if wasOver || r.isOutOfAttempts(&d.State) || r.isExpired(&d.State, seen.Ended) && !seen.Unconfirmed {
		d.Reason = TimedOut
		return
	}
	if !r.IsPaced() || onlyTime {
		return
	}
	d.Delay = r.Backoff.Delay(d.Attempt)
	if wakeAt := Earlier(seen.WakeAt, r.stableAt(&d.State)); !wakeAt.IsZero() {
		d.Delay = min(d.Delay, max(wakeAt.Sub(seen.Ended), Resolution))
	}
	if !d.NotBefore.IsZero() {
		d.Delay = max(d.Delay, d.NotBefore.Sub(seen.Ended))
	}
	d.Next = RoundUp(seen.Ended.Add(d.Delay))
}

// holdAfterWrite returns the time without a check that keeps a wait from spinning on its own writes. That is the time
// until its own timer, if it has one. It is zero for a wait that its backoff holds.
func (r *Rules) holdAfterWrite(s *State) time.Duration {
	switch {
	case r.IsPaced() && s.InProgress():
		return 0
	case r.IsPaced() && s.Reason == Met:
		return DriftCheck - DriftJitter
	case r.Policy == RequeueAfter && (s.Reason == TimedOut || s.Reason == Failed):
		return r.PolicyDelay
	}
	return slowestRecheck
}

// notBefore returns the earliest next check that a RetryAfter allows, or zero if there is none. It is no later
// than the time at which a Time alone will make the wait met.
func notBefore(seen *Observation) time.Time {
	if seen.RetryAfter <= 0 {
		return time.Time{}
	}
	at := seen.Ended.Add(seen.RetryAfter)
	if seen.MetByThen {
		at = Earlier(at, seen.WakeAt)
	}
	return RoundUp(at)
}

// stability returns since when the subject has been met without a break, and by what.
// Both are zero if it is not met, or the wait has no StableFor.
func (r *Rules) stability(prior *State, seen *Observation) (since time.Time, by string) {
	if r.StableFor == 0 || seen.Err != nil || seen.State != condition.Met {
		return time.Time{}, ""
	}
	before := strings.Split(prior.MetBy, ".")
	canContinue := !prior.MetSince.IsZero() && !prior.MetSince.After(seen.Ended.Add(Resolution))
	since = RoundUp(seen.Ended)
	ids := make([]string, len(seen.Satisfiers))
	for i, w := range seen.Satisfiers {
		ids[i] = w.ID
		if canContinue && !w.Interrupted && slices.Contains(before, w.ID) {
			since = prior.MetSince
		}
	}
	slices.Sort(ids)
	return since, strings.Join(slices.Compact(ids), ".")
}

// stableAt returns when a met subject will have been so for StableFor. It is zero unless the wait is waiting for
// that.
func (r *Rules) stableAt(s *State) time.Time {
	if s.MetSince.IsZero() || s.Reason == Met {
		return time.Time{}
	}
	return s.MetSince.Add(r.StableFor)
}
