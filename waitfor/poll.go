package waitfor

import (
	"context"
	"errors"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"
)

var errOutOfTime = errors.New("the reconcile's context is about to expire")

// poll runs waits of which at least one is a Poll. The first round is that of
// Reschedule; the rest happens only if blocking can help and is allowed.
func (p *Pass) poll(parent context.Context, runs []run) {
	ctx, stop := p.interruptible(parent)
	defer stop()
	spare := timeToSpare(parent, time.Now())
	stopBy := time.Now().Add(spare)

	p.startAll(ctx, runs)
	cause := context.Cause(ctx)
	if _, worthwhile := nextRound(runs); worthwhile && cause == nil && p.block() {
		defer p.unblock()
		if !p.saveBeforeBlocking(parent, runs) {
			return
		}
		logPolls(ctx, runs, "Polling", nil)
		if spare == 0 {
			stopBy = time.Time{}
		}
		cause = p.loop(ctx, runs, stopBy)
	}
	if cause == nil {
		return
	}
	logPolls(parent, runs, "Poll interrupted", cause)
	if errors.Is(cause, errOutOfTime) {
		return // Before its next check is due, another reconcile would end the same way.
	}
	for i := range runs {
		if r := &runs[i]; r.blocks() {
			r.outcome.requeue = sooner(r.outcome.requeue, shortRequeue)
		}
	}
}

// loop checks until there is nothing to block for, or returns what interrupted it.
// It sleeps no later than stopBy, unless that is zero.
func (p *Pass) loop(ctx context.Context, runs []run, stopBy time.Time) error {
	for {
		if cause := p.ownerChanged(ctx); cause != nil {
			return cause
		}
		at, worthwhile := nextRound(runs)
		if !worthwhile {
			return nil
		}
		if !stopBy.IsZero() && at.After(stopBy) {
			return errOutOfTime
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Until(at)):
		}
		for i := range runs {
			if r := &runs[i]; r.blocks() {
				r.state.delay = 0
				p.step(ctx, r, time.Now())
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// blocks reports whether the run is a Poll that holds the owner and may yet be met.
func (r *run) blocks() bool {
	pending := inProgress(r.state.reason) || r.state.reason == ""
	return r.Mode.kind == polling && pending && !r.state.Released && len(r.outcome.ordinary)+len(r.outcome.terminal) == 0
}

// nextRound returns when the next Poll is due. It reports false if none is left,
// or if another wait keeps the owner from proceeding anyway.
func nextRound(runs []run) (at time.Time, worthwhile bool) {
	for i := range runs {
		switch r := &runs[i]; {
		case r.blocks():
			for _, due := range []time.Time{r.state.Next, r.state.Since.Add(r.Timeout)} {
				if !worthwhile || due.Before(at) {
					at, worthwhile = due, true
				}
			}
		case !r.outcome.proceed:
			return at, false
		}
	}
	return at, worthwhile
}

// saveBeforeBlocking stores the clocks, so that a crash while blocked extends no deadline.
func (p *Pass) saveBeforeBlocking(ctx context.Context, runs []run) bool {
	if p.waiter.store != StoreStatus {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	failed := p.save(ctx)
	if failed != nil {
		runs[0].outcome.merge(failed)
	}
	return failed == nil
}

func logPolls(ctx context.Context, runs []run, message string, cause error) {
	logger := log.FromContext(ctx)
	if cause != nil {
		logger = logger.WithValues("cause", cause.Error())
	}
	for i := range runs {
		if r := &runs[i]; r.blocks() {
			remaining := r.Timeout
			if !r.state.Since.IsZero() {
				remaining = r.remaining(r.state.Since, time.Now())
			}
			logger.Info(message, "wait", r.Name, "intended", r.Timeout, "remaining", remaining.Round(resolution))
		}
	}
}

// budget counts the workers that are blocked in a Poll.
type budget struct {
	mu             sync.Mutex
	limit, blocked int
}

func (b *budget) take() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.blocked == b.limit {
		return false
	}
	b.blocked++
	return true
}

func (b *budget) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.blocked--
}

func (b *budget) inUse() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.blocked
}

// block reports whether the calling goroutine may block.
func (p *Pass) block() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.blocking == 0 && !p.waiter.budget.take() {
		return false
	}
	p.blocking++
	return true
}

func (p *Pass) unblock() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.blocking--; p.blocking == 0 {
		p.waiter.budget.release()
	}
}
