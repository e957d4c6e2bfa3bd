package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/internal/watch"
)

// rememberJitterDivisor bounds the jitter of Remember: its timer is late by up to Remember divided by this.
const rememberJitterDivisor = 5

// activeWait is one wait during one call of Until.
type activeWait struct {
	Wait
	rules decide.Rules
	state decide.State
	// before is the state that the next step is a transition from.
	before decide.State
	// note is what is kept in memory beside the wait's condition.
	note status.Note
	// mayUndoMet is set if the wait was met, or may have been.
	mayUndoMet bool
	// mayStayMet is set if the wait is known to have been met under its present key.
	mayStayMet bool
	// watchesForDrift has a met wait checked again after [decide.DriftCheck].
	watchesForDrift bool
	// isStoredAsMet is set if the owner has the wait as met, and this process last decided otherwise.
	isStoredAsMet bool
	// isResumed is set if an earlier process has left the wait unmet, and this one has not seen it yet.
	isResumed bool
	// earlyCheck is the wait's first check, if that was made before the pass began.
	earlyCheck *decide.Observation

	// The rest is the result of its last step.
	result  status.Result
	outcome Outcome
	// wakeAt is on the waiter's clock, and recheck on the real one. Zero means never.
	wakeAt   time.Time
	recheck  time.Duration
	nextPoll time.Time
}

func activate(waits []Wait) []activeWait {
	active := make([]activeWait, len(waits))
	for i := range waits {
		active[i].Wait = waits[i]
	}
	return active
}

// start reads where the wait stands, and gives it its first step.
func (p *Pass) start(ctx context.Context, a *activeWait) {
	now := p.waiter.now()
	a.rules = a.Wait.rules(p.draft.Generation())
	p.resume(ctx, a, now)
	p.step(ctx, a, now)
}

// resume loads the state that the wait goes on from, and the flags that its first check needs. a.rules must be
// set.
func (p *Pass) resume(ctx context.Context, a *activeWait, now time.Time) {
	prior := p.draft.Wait(ctx, a.Name)
	a.before = p.unpaused(prior.State, now)
	a.state = a.rules.Resume(a.before, now)
	if a.rules.Backoff.Jitter > 0 {
		a.state = a.rules.Spread(a.state, *p.waiter.leadingSince.Load(), now, rand.Float64())
	}
	wasOrMayBeMet := a.before.Reason == decide.Met || a.before.Reason == decide.CheckFailed || !a.before.MetSince.IsZero()
	a.mayUndoMet = wasOrMayBeMet && a.before.Generation == a.rules.Generation
	a.isStoredAsMet = prior.IsStoredAsMet
	a.isResumed = prior.Note.UnmetSince.IsZero() && a.state.ClockRuns()
	switch hasKey := a.rules.HasKey(cmp.Or(a.before.KeyHash, prior.Note.MetKey), a.before.Generation); {
	case a.before.Reason != decide.Met || a.state.Once:
	case prior.IsOutdated:
		a.state = decide.State{}
	case hasKey:
		a.mayStayMet, a.note.Remembered = true, prior.Note.Remembered
	}
}

// step is the path of one wait: check the subject if that is due, decide, and put the
// decision in the draft. Commit then saves and reports it.
func (p *Pass) step(ctx context.Context, a *activeWait, now time.Time) {
	if !a.isDue(now) {
		p.skipCheck(ctx, a, now)
		return
	}
	seen, completed := p.check(ctx, a, now)
	p.decideOn(ctx, a, &seen, completed)
}

func (a *activeWait) isDue(now time.Time) bool {
	return !a.isRemembered(now) && a.rules.IsDue(&a.state, now)
}

// isMet reports whether the wait's last check has found it met, under this generation.
func (a *activeWait) isMet() bool {
	return a.before.Reason == decide.Met && a.before.Generation == a.rules.Generation
}

// isRemembered reports whether Remember still stands in for a check.
func (a *activeWait) isRemembered(now time.Time) bool {
	return a.note.Remembered != nil && now.Sub(a.note.Remembered.At) < a.Remember
}

// skipCheck is the step of a wait that stays as it is.
func (p *Pass) skipCheck(ctx context.Context, a *activeWait, now time.Time) {
	seen := decide.Observation{Began: now, Ended: now}
	decision := decide.Decision{State: a.state}
	if a.isRemembered(now) {
		decision.State, a.result.Verdict = a.before, a.note.Remembered.Verdict
		decision.Generation = a.rules.Generation
	} else {
		a.note.Remembered = nil
		if !a.result.HasVerdict {
			a.result.Verdict = storedVerdict(&a.state, a.For)
		}
	}
	a.conclude(&decision, &seen)
	p.put(ctx, a, &seen)
}

// decideOn turns a check into the wait's next state, and puts that in the draft. A check that was not completed
// changes nothing, and has the owner requeued shortly.
func (p *Pass) decideOn(ctx context.Context, a *activeWait, seen *decide.Observation, completed bool) {
	if !completed {
		a.outcome = Outcome{requeue: status.ShortRequeue}
		a.recheck = status.ShortRequeue
		return
	}
	if a.mayStayMet && a.rules.StaysMet(&a.before, seen) {
		a.state = a.rules.StayMet(a.before, seen)
		a.note.Remembered = nil
		p.skipCheck(ctx, a, seen.Ended)
		return
	}
	decision := a.rules.Decide(&a.state, seen)
	a.mayStayMet = false
	a.result.Verdict = ownVerdict(seen, a.For)
	a.remember(&decision.State, seen.Ended)
	a.conclude(&decision, seen)
	// A check that finds an ended wait as it was is no attempt.
	if a.rules.IsPaced() && !seen.OnlyTime && (a.state.InProgress() || a.state.Reason != a.before.Reason) {
		p.waiter.metrics.Attempted(a.Name)
	}
	p.put(ctx, a, seen)
}

// put enters the wait's state in the draft, with the transition to report once it is saved.
func (p *Pass) put(ctx context.Context, a *activeWait, seen *decide.Observation) {
	a.note.Unreported = nil
	if decide.IsTransition(&a.before, &a.state) {
		a.note.Unreported = &status.Transition{Before: a.before, Mode: a.rules.Mode, Timeout: a.Timeout}
	}
	a.note.OnSchedule = seen.OnlyTime || !a.state.MetSince.IsZero() && a.state.InProgress()
	a.note.MetKey = ""
	if a.state.Reason == decide.Met {
		a.note.MetKey = a.rules.KeyHash
	}
	a.before = a.state
	decided := status.Decided{State: &a.state, Note: a.note, Rules: &a.rules, Verdict: &a.result.Verdict}
	a.result.Condition, a.result.HasVerdict = p.draft.PutWait(ctx, a.Name, decided, seen.Ended), true
}

// check observes the wait's subject, or returns the check that Waiter.Until has made before the pass began.
func (p *Pass) check(ctx context.Context, a *activeWait, now time.Time) (seen decide.Observation, completed bool) {
	if a.earlyCheck != nil {
		return *a.earlyCheck, true
	}
	waitState := watch.WaitState{
		IsFinal: a.rules.IsFinalCheck(&a.state, now), IsResumed: a.isResumed, IsMet: a.isMet(),
		MayUndoMet: a.mayUndoMet, MayUndoAnothersMet: a.isStoredAsMet,
	}
	return observe(ctx, &a.Wait, a.input(p.reader(), waitState, now), a.rules.CheckLimit(&a.state, now),
		p.waiter.services.Clock)
}

// remember keeps the verdict of a met wait with Remember, and forgets any other.
func (a *activeWait) remember(state *decide.State, now time.Time) {
	a.note.Remembered = nil
	if a.Remember > 0 && state.Reason == decide.Met {
		a.note.Remembered = &status.Remembered{
			At: now, Jitter: rand.N(a.Remember/rememberJitterDivisor + 1), Verdict: a.result.Verdict,
		}
	}
}

// conclude works out the outcome and the timers of a decision.
func (a *activeWait) conclude(decision *decide.Decision, seen *decide.Observation) {
	result := a.rules.Result(decision, seen)
	switch r, held := a.note.Remembered, decision.NotBefore.Sub(seen.Ended); {
	case r != nil:
		left := a.Remember - max(seen.Ended.Sub(r.At), 0)
		result.Requeue = max(left, left+r.Jitter, held) // The sum may overflow.
	case a.watchesForDrift && result.Met && result.Requeue == 0:
		result.Requeue = max(decide.DriftCheck-rand.N(decide.DriftJitter), held)
	}
	checked := seen.Checked || a.outcome.checked
	a.state, a.outcome, a.recheck = decision.State, outcomeOf(&result), result.Recheck
	a.outcome.checked = checked
	if a.rules.Mode == decide.Poll {
		a.nextPoll = a.rules.NextPoll(&a.state, seen)
	}
	// Delays are reported without the rounding of stored times, which the timer adds back.
	a.wakeAt = time.Time{}
	if delay := decide.Sooner(result.Timer, result.Requeue); delay > 0 {
		a.wakeAt = decide.RoundUp(seen.Ended.Add(delay))
	}
}
