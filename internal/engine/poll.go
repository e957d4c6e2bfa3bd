package engine

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/internal/status"
)

var errOutOfTime = errors.New("the reconcile's context is about to expire")

// poll runs waits of which at least one is a Poll. The first round is that of
// Reschedule; the rest happens only if blocking can help and is allowed.
func (p *Pass) poll(parent context.Context, waits []activeWait) {
	ctx, stop := p.memory.interruptible(parent, p.draft.Version())
	defer stop()
	var stopBy time.Time
	if spare := timeToSpare(parent); spare > 0 {
		stopBy = time.Now().Add(spare)
	}

	for i := range waits {
		p.start(ctx, &waits[i])
	}
	cause := context.Cause(ctx)
	if _, worthwhile := nextRound(waits); worthwhile && cause == nil && p.worker.block(&p.waiter.budget) {
		defer p.worker.unblock(&p.waiter.budget)
		// Store the clocks, so that a crash while blocked extends no deadline.
		if p.waiter.settings.Store.IsWrittenByUs() {
			if err := p.save(parent, false); err != nil {
				waits[0].outcome.merge(new(p.saveFailed(parent, err)))
				return
			}
		}
		logPolls(ctx, waits, p.waiter.now(), "Polling", nil)
		cause = p.pollLoop(ctx, waits, stopBy)
	}
	if cause == nil {
		return
	}
	logPolls(parent, waits, p.waiter.now(), "Poll interrupted", cause)
	if errors.Is(cause, errOutOfTime) {
		return // Before its next check is due, another reconcile would end the same way.
	}
	for i := range waits {
		if a := &waits[i]; a.blocks() {
			a.outcome.requeue, a.recheck = decide.Sooner(a.outcome.requeue, status.ShortRequeue), status.ShortRequeue
		}
	}
}

// pollLoop checks until there is nothing to block for, or returns what interrupted it.
// It sleeps no later than stopBy on the real clock, unless that is zero.
func (p *Pass) pollLoop(ctx context.Context, waits []activeWait, stopBy time.Time) error {
	for {
		if cause := p.ownerChanged(ctx); cause != nil {
			return cause
		}
		at, worthwhile := nextRound(waits)
		if !worthwhile {
			return nil
		}
		if !stopBy.IsZero() && at.Sub(p.waiter.now()) > time.Until(stopBy) {
			return errOutOfTime
		}
		if err := owner.SleepUntil(ctx, p.waiter.services.Clock, at); err != nil {
			return err
		}
		for i := range waits {
			if a := &waits[i]; a.blocks() {
				p.step(ctx, a, p.waiter.now())
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

func hasPoll(waits []activeWait) bool {
	for i := range waits {
		if waits[i].Mode.kind == decide.Poll {
			return true
		}
	}
	return false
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
