package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/internal/status"
)

var errOutOfTime = errors.New("the reconcile's context is about to expire")

// poll runs waits of which at least one is a Poll. The first round checks each wait as Reschedule would. Further
// rounds follow only while blocking can help and the budget allows it.
func (p *Pass) poll(ctx context.Context, waits []activeWait) {
	rounds := p.newPoller(ctx, waits)
	defer rounds.end()
	for i := range waits {
		p.start(ctx, &waits[i])
	}
	for rounds.sleep() {
		for i := range waits {
			if a := &waits[i]; a.blocks() {
				p.step(ctx, a, p.waiter.now())
			}
		}
	}
}

// A poller sleeps between the rounds of some waits, of which at least one is a Poll.
type poller struct {
	pass  *Pass
	waits []activeWait
	// parent is the reconcile's context. ctx is for sleeping, and also ends when the owner changes. Checks use
	// parent, since the reply to one may be the only record of something that it has created.
	parent, ctx  context.Context
	stopWatching func()
	// stopBy is the end of the last sleep on the real clock, or zero for no limit.
	stopBy time.Time
	// isBlocked is set once it has a place in the budget.
	isBlocked bool
	// interruption is why it has stopped early, if it has.
	interruption error
}

func (p *Pass) newPoller(parent context.Context, waits []activeWait) *poller {
	r := &poller{pass: p, waits: waits, parent: parent}
	r.ctx, r.stopWatching = p.memory.interruptible(parent, p.draft.Version(), p.scope)
	if spare := timeToSpare(parent); spare > 0 {
		r.stopBy = time.Now().Add(spare)
	}
	return r
}

// sleep blocks until the next round is due, and reports false if there is to be none.
func (r *poller) sleep() bool {
	at, worthwhile := nextRound(r.waits)
	r.interruption = context.Cause(r.ctx)
	if r.interruption != nil || !worthwhile || !r.isBlocked && !r.block() {
		return false
	}
	r.interruption = r.sleepUntil(at)
	return r.interruption == nil
}

// block takes a place in the budget and saves the waits, before the first sleep. It reports false if either fails.
func (r *poller) block() bool {
	p := r.pass
	r.isBlocked = p.worker.block(p.waiter.budget)
	if !r.isBlocked {
		return false
	}
	// Store the clocks, so that a crash while blocked extends no deadline.
	if p.waiter.settings.Store.IsWrittenByUs() {
		if err := p.save(r.parent, false); err != nil {
			r.waits[0].outcome.merge(new(p.saveFailed(r.parent, err)))
			return false
		}
	}
	logPolls(r.ctx, r.waits, p.waiter.now(), "Polling", nil)
	return true
}

// sleepUntil sleeps until at, and returns what has interrupted it, or nil. It does not begin a sleep that would
// end too close to the context's deadline.
func (r *poller) sleepUntil(at time.Time) error {
	if cause := r.pass.ownerChanged(r.ctx); cause != nil {
		return cause
	}
	if !r.stopBy.IsZero() && at.Sub(r.pass.waiter.now()) > time.Until(r.stopBy) {
		return errOutOfTime
	}
	return owner.SleepUntil(r.ctx, r.pass.waiter.services.Clock, at)
}

// end frees the worker. After an interruption it has the owner come back shortly.
func (r *poller) end() {
	r.stopWatching()
	if r.isBlocked {
		r.pass.worker.unblock(r.pass.waiter.budget)
	}
	if r.interruption == nil {
		return
	}
	logPolls(r.parent, r.waits, r.pass.waiter.now(), "Poll interrupted", r.interruption)
	if errors.Is(r.interruption, errOutOfTime) {
		return // Before its next check is due, another reconcile would end the same way.
	}
	for i := range r.waits {
		if a := &r.waits[i]; a.blocks() {
			a.outcome.requeue, a.recheck = decide.Sooner(a.outcome.requeue, status.ShortRequeue), status.ShortRequeue
		}
	}
}

func hasPoll(waits []activeWait) bool {
	return slices.ContainsFunc(waits, func(a activeWait) bool { return a.Mode.kind == decide.Poll })
}

// blocks reports whether the wait is a Poll that holds the owner and may yet be met.
func (a *activeWait) blocks() bool {
	mayYetBeMet := a.state.InProgress() || a.state.Reason == ""
	return a.rules.Mode == decide.Poll && mayYetBeMet && !a.state.Released && !a.outcome.hasError()
}

// nextRound returns when the next Poll is due. It reports false if none is left,
// or if another wait keeps the owner from proceeding anyway.
func nextRound(waits []activeWait) (at time.Time, worthwhile bool) {
	for i := range waits {
		switch a := &waits[i]; {
		case a.blocks():
			at, worthwhile = decide.Earlier(at, a.nextPoll), true
		case !a.outcome.proceed:
			return at, false
		}
	}
	return at, worthwhile
}

// logPolls logs the message for each Poll that blocks, with the time that it has left.
func logPolls(ctx context.Context, waits []activeWait, now time.Time, message string, cause error) {
	logger := log.FromContext(ctx)
	if cause != nil {
		logger = logger.WithValues("cause", cause.Error())
	}
	for i := range waits {
		if a := &waits[i]; a.blocks() {
			remaining := a.Timeout
			if !a.state.Since.IsZero() {
				remaining = a.rules.Remaining(a.state.Since, now)
			}
			logger.Info(message, "wait", a.Name, "intended", a.Timeout, "remaining", remaining.Round(decide.Resolution))
		}
	}
}
