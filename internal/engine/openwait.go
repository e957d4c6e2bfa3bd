package engine

import (
	"context"
	"time"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/internal/watch"
)

// An OpenWait is a wait whose caller makes the checks, and hands it their verdicts. So a caller can write to the
// cluster first, in every mode. The wait says when a check is due, and sleeps between those of a Poll:
//
//	wait := pass.Open(ctx, w, options)
//	for wait.Next() {
//		wait.Decide(check(wait.Context()))
//	}
//	outcome := wait.Close()
type OpenWait struct {
	pass *Pass
	ctx  context.Context
	// active has the one wait, as an array for the methods that take several. results is the backing array of the
	// outcome's results, which saves an allocation.
	active  [1]activeWait
	results [1]status.Result
	// subject is a probe that returns the verdict that Decide was given.
	subject probe
	// poller is nil unless the mode is Poll.
	poller *poller
	// mistake is why the wait may not run, or nil.
	mistake error
	// isAbandoned is set once no more checks are to be made in this pass.
	isAbandoned bool

	// The rest is about the present check.
	hasBegun    bool
	began       time.Time
	checkCtx    context.Context
	cancelCheck context.CancelFunc
	verdict     condition.Verdict
	err         error
	wakesOwner  bool
}

// OpenOptions are what an [OpenWait] has in place of a subject.
type OpenOptions struct {
	// Subject starts the wait's messages.
	Subject string
	// ChecksAfterOnce has checks fall due even after the wait has been met with Once. See [OpenWait.StayMet].
	ChecksAfterOnce bool
	// IsOutside is for a check of a system outside Kubernetes. A met wait then stays met while it is throttled, as
	// that of a Probe does. In a paced mode the owner is also requeued, since no event reports drift.
	IsOutside bool
}

// Open begins a wait whose checks the caller makes, from its stored state. It ignores the wait's For. The pass
// must be usable, and not paused.
func (p *Pass) Open(ctx context.Context, wait Wait, options OpenOptions) *OpenWait {
	o := &OpenWait{pass: p, ctx: ctx, began: p.waiter.now()}
	a := &o.active[0]
	a.Wait = wait
	o.subject = probe{options.Subject, func(context.Context) (condition.Verdict, error) { return o.verdict, o.err }}
	a.For = Subject{&o.subject}
	o.mistake = p.reserve(o.active[:])
	if o.mistake != nil {
		return o
	}
	if a.Mode.kind == decide.Poll {
		o.poller = p.newPoller(ctx, o.active[:])
	}
	a.rules = a.Wait.rules(p.draft.Generation())
	a.rules.ChecksAfterOnce = options.ChecksAfterOnce
	a.watchesForDrift = options.IsOutside && a.rules.IsPaced() && !a.Once
	p.resume(o.ctx, a, o.began)
	a.mayStayMet = a.mayStayMet && options.IsOutside
	return o
}

// Next reports whether a check is due. If so, end it with Decide, StayMet or Abandon. Only a Poll has
// more than one.
func (o *OpenWait) Next() bool {
	a := &o.active[0]
	for o.awaitRound() {
		if o.ctx.Err() == nil && a.isDue(o.began) {
			o.checkCtx, o.cancelCheck = limitCheck(o.ctx, a.rules.CheckLimit(&a.state, o.began), a.CheckTimeout)
			return true
		}
		o.pass.step(o.ctx, a, o.began) // No check is due, or the context has ended, so this makes none.
	}
	return false
}

// awaitRound waits for the next round, and reports false if there is none. The first begins at once, and only a
// Poll has more.
func (o *OpenWait) awaitRound() bool {
	if !o.hasBegun {
		o.hasBegun = true
		return o.mistake == nil
	}
	if o.isAbandoned || o.poller == nil || !o.poller.sleep() {
		return false
	}
	o.began = o.pass.waiter.now()
	return true
}

// Context returns the context of the present check. It ends at the deadline, and after the CheckTimeout, which has
// no default here.
func (o *OpenWait) Context() context.Context { return o.checkCtx }

// IsFinalCheck reports whether the present check decides the timeout.
func (o *OpenWait) IsFinalCheck() bool {
	a := &o.active[0]
	return a.rules.IsFinalCheck(&a.state, o.began)
}

// IsMet reports whether the wait's last check has found it met, under this generation.
func (o *OpenWait) IsMet() bool { return o.active[0].isMet() }

// WasMetOnce reports whether the wait has Once, and has been met under its key.
func (o *OpenWait) WasMetOnce() bool { return o.active[0].state.Once }

// IsOnSchedule reports whether the present check had to wait for the backoff or for Remember. Any other check is made
// in every pass.
func (o *OpenWait) IsOnSchedule() bool {
	a := &o.active[0]
	return a.rules.IsPaced() && a.state.InProgress() || a.Remember > 0 && a.isMet()
}

// SetWakesOwner sets [decide.Observation.WakesOwner] for the present check.
func (o *OpenWait) SetWakesOwner(wakesOwner bool) { o.wakesOwner = wakesOwner }

// Decide ends the present check with its result, which is treated like that of a Probe.
func (o *OpenWait) Decide(verdict condition.Verdict, err error) {
	o.verdict, o.err = verdict, wrapCheckTimeout(o.checkCtx, err)
	o.cancelCheck()
	a := &o.active[0]
	seen := observeNow(o.ctx, a.For, a.input(watch.Reader{}, watch.WaitState{}, o.began), o.pass.waiter.services.Clock)
	seen.WakesOwner = o.wakesOwner
	o.pass.decideOn(o.ctx, a, &seen, isCompleted(o.ctx, &seen))
}

// StayMet ends the present check with no verdict. It is for a wait that WasMetOnce.
func (o *OpenWait) StayMet() {
	o.cancelCheck()
	a := &o.active[0]
	a.state, a.result.HasVerdict = a.state.MetAgain(), false
	o.pass.skipCheck(o.ctx, a, o.began)
}

// Abandon ends the present check of a pass whose owner is outdated. The check counts for nothing: it
// is no attempt, and the wait stays as it is.
func (o *OpenWait) Abandon() {
	o.cancelCheck()
	o.isAbandoned, o.active[0].outcome = true, outdated()
}

// Close returns the outcome, as Until does. It may come before Next has reported false.
func (o *OpenWait) Close() Outcome {
	if o.mistake != nil {
		return o.pass.refuse(o.mistake)
	}
	if o.poller != nil {
		o.poller.end()
	}
	out := o.pass.finish(o.active[:])
	out.results = o.results[:0]
	return withResults(out, o.active[:])
}
