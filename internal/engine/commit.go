package engine

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/status"
)

// saveRecheck brings back an owner whose status could not be written, in case the
// caller drops the error.
const saveRecheck = 10 * time.Second

// Commit is documented in package waitfor.
func (p *Pass) Commit(ctx context.Context) Outcome {
	if p.usable && p.conditions.paused {
		for _, giveUp := range p.waiter.hooks() {
			if err := giveUp(ctx, p.owner); err != nil {
				p.add(new(failure(err)))
			}
		}
	}
	out := p.outcome()
	if p.usable {
		switch err := p.conditions.save(ctx, true); {
		case errors.Is(err, status.ErrOwnerGone):
			out = p.saveFailed(ctx, err)
		case err != nil:
			out.merge(new(p.saveFailed(ctx, err)))
		}
		var err error
		if out.conditions, err = p.conditions.publish(); err != nil {
			out.merge(new(misuse(err)))
		}
	}
	if out.outdated && p.record != nil {
		out.requeue = p.requeueWhileStale(ctx)
	}
	return out
}

// requeueWhileStale backs off, but not beyond a deadline or an attempt of this pass.
func (p *Pass) requeueWhileStale(ctx context.Context) time.Duration {
	delay := p.waiter.store.BackOff(ctx, p.record, p.versionRead)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wakeAt.IsZero() {
		return delay
	}
	return min(delay, max(p.wakeAt.Sub(p.waiter.now()), status.ShortRequeue))
}

func (p *Pass) saveFailed(ctx context.Context, err error) Outcome {
	switch {
	case errors.Is(err, status.ErrOwnerGone):
		p.waiter.Owners.Drop(p.record)
		return Outcome{}
	case apierrors.IsConflict(err), ctx.Err() != nil:
		return outdated()
	}
	p.waiter.Queue.Wake(p.record.Key(), saveRecheck)
	return failure(err)
}

// save brings the store up to date with the entries, and then reports their transitions:
// a decision that is lost to a conflict is made, and reported, by the next pass. isLast is
// false for the write before a Poll blocks.
func (c *conditions) save(ctx context.Context, isLast bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	pauseIsNews := isLast && c.waiter.settings.Paused != nil && c.memory.isPauseNews(c.paused)
	if pauseIsNews {
		c.followPause()
	}
	if err := c.write(ctx, c.callerFields && isLast); err != nil {
		return err
	}
	// This cannot be left to the next pass: a predicate may see to it that there is none before a restart.
	if c.moveGenerationToSuffix() {
		if err := c.write(ctx, false); err != nil {
			return err
		}
	}
	if pauseIsNews {
		c.memory.notePause(ctx, c.paused)
	}
	for _, e := range c.order {
		if e.transition != nil {
			c.waiter.report(ctx, c.owner, e.Type, e.transition, c.parse(e.Condition))
			e.transition = nil
		}
	}
	return nil
}

// write saves the entries that differ from the store. It is called with mu held.
func (c *conditions) write(ctx context.Context, callerFields bool) error {
	write := c.differences()
	write.Observe, write.CallerFields = c.observe, callerFields
	wrote, err := c.draft.Save(ctx, write)
	if err != nil {
		return err
	}
	if wrote && c.waiter.settings.Store == status.ToServer {
		for _, change := range write.Changes {
			if status.Same(c.draft.Stored(change.Type), change.Condition) {
				c.memory.markSaved(change.Type)
			}
		}
	}
	return nil
}

var importances = [...]status.Importance{
	decide.NoChange: status.Unneeded, decide.TextChange: status.Wording, decide.Flip: status.Flip, decide.Progress: status.Substantial,
}

// differences returns where the entries differ from the store, and how much that matters.
func (c *conditions) differences() status.Write {
	var write status.Write
	if c.waiter.settings.Store == status.Nowhere {
		return write
	}
	for _, e := range c.order {
		stored := c.draft.Stored(e.Type)
		isAsStored := e.Remove && stored.Type == "" || !e.Remove && status.Same(stored, e.Condition)
		if !e.decided || isAsStored {
			continue
		}
		importance := status.Substantial
		if !e.Remove && stored.ObservedGeneration == e.ObservedGeneration {
			importance = importances[decide.Compare(c.parse(stored), c.parse(e.Condition), e.ignoreAttempts)]
		}
		write.Changes, write.Importance = append(write.Changes, e.Change), max(write.Importance, importance)
	}
	return write
}

// publish puts what the pass has written on the caller's owner, and returns the
// conditions as they were decided.
func (c *conditions) publish() ([]metav1.Condition, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	decided := make([]metav1.Condition, 0, len(c.order))
	for _, e := range c.order {
		if e.decided && !e.Remove {
			decided = append(decided, e.Condition)
		}
	}
	return decided, c.draft.Publish(func(yield func(string) bool) {
		for _, e := range c.order {
			if e.decided && !yield(e.Type) {
				return
			}
		}
	}, c.observe)
}
