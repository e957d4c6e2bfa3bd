package engine

import (
	"context"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/status"
)

// activeWait is one wait during one call of Until.
type activeWait struct {
	*Wait
	rules decide.Rules
	state decide.State
	// mayUndoMet is set if the wait was met, or may have been.
	mayUndoMet bool
	// isResumed is set if an earlier process has left the wait unmet, and this one has not seen it yet.
	isResumed  bool
	remembered *remembered

	// The rest is what its last step came to.
	condition metav1.Condition
	outcome   Outcome
	// wakeAt is on the waiter's clock, and recheck on the real one. Zero means never.
	wakeAt   time.Time
	recheck  time.Duration
	nextPoll time.Time
}

// start reads where the wait stands, and gives it its first step.
func (p *Pass) start(ctx context.Context, a *activeWait) {
	now := p.waiter.now()
	prior, n := p.conditions.read(ctx, a.Name, now)
	a.rules = a.Wait.rules(p.conditions.generation)
	a.state = a.rules.Resume(prior, now)
	if a.rules.Backoff.Jitter > 0 {
		a.state = a.rules.Spread(a.state, *p.waiter.startedAt.Load(), now, rand.Float64())
	}
	wasOrMayBeMet := prior.Reason == decide.Met || prior.Reason == decide.CheckFailed || !prior.MetSince.IsZero()
	a.mayUndoMet = wasOrMayBeMet && prior.Generation == a.rules.Generation
	a.isResumed = n.since.IsZero() && a.state.ClockRuns()
	if n.remembered != nil && n.remembered.isFor(&a.rules) {
		a.remembered = n.remembered
	}
	p.step(ctx, a, now)
}

// step is the path of one wait: check the subject if that is due, decide, and enter the
// decision among the pass's conditions. Commit then saves and reports it.
func (p *Pass) step(ctx context.Context, a *activeWait, now time.Time) {
	seen := decide.Observation{Began: now, Ended: now}
	decision := decide.Decision{State: a.state}
	switch {
	case a.remembered != nil && now.Sub(a.remembered.at) < a.Remember:
		decision.State = a.remembered.state
		decision.Generation = a.rules.Generation
	case a.rules.IsDue(&a.state, now):
		var completed bool
		if seen, completed = observe(ctx, a.For, p.inputFor(a, now), a.rules.CheckLimit(&a.state, now), p.waiter.Clock); !completed {
			a.outcome = Outcome{requeue: status.ShortRequeue}
			a.recheck = status.ShortRequeue
			return
		}
		decision = a.rules.Decide(&a.state, &seen)
		a.remember(&decision.State, seen.Ended)
	default:
		a.remembered = nil
	}
	a.conclude(&decision, &seen)
	var hasNewReason bool
	a.condition, hasNewReason = p.conditions.enter(&a.rules, &a.state, a.remembered, seen.OnlyTime, seen.Ended)
	// A check that finds an ended wait as it was is no attempt.
	if seen.Checked && a.rules.IsPaced() && !seen.OnlyTime && (a.state.InProgress() || hasNewReason) {
		p.waiter.metrics.Attempted(a.Name)
	}
}

func (p *Pass) inputFor(a *activeWait, now time.Time) checkInput {
	in := checkInput{
		reader: p.reader(), now: now, path: a.Name,
		isFinal: a.rules.IsFinalCheck(&a.state, now), mayUndoMet: a.mayUndoMet, isResumed: a.isResumed,
		verdictOnly: a.VerdictOnly, needsWitnesses: a.StableFor > 0,
	}
	if a.rules.IsPaced() {
		in.reader.Subscriber = nil
	}
	return in
}

func (a *activeWait) remember(state *decide.State, now time.Time) {
	a.remembered = nil
	if a.Remember > 0 && state.Reason == decide.Met {
		a.remembered = &remembered{keyHash: a.rules.KeyHash, state: *state, at: now}
	}
}

// conclude works out the outcome and the timers of a decision.
func (a *activeWait) conclude(decision *decide.Decision, seen *decide.Observation) {
	result := a.rules.Result(decision, seen)
	if a.remembered != nil {
		result.Requeue = max(a.Remember-max(seen.Ended.Sub(a.remembered.at), 0), decision.NotBefore.Sub(seen.Ended))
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
