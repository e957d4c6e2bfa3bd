package engine

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubewait/kubewait/internal/status"
)

// saveRecheck is when an owner whose status could not be written is reconciled again, in case the caller drops the
// error.
const saveRecheck = 10 * time.Second

// Commit is documented in package waitfor.
func (p *Pass) Commit(ctx context.Context) Outcome {
	if p.usable && p.paused {
		for _, giveUp := range p.waiter.currentPauseHooks() {
			if err := giveUp(ctx, p.owner); err != nil {
				p.add(new(failure(err)))
			}
		}
	}
	out := p.outcome()
	if p.usable {
		p.registration.Subscriber.Reconciled(ctx)
		err := p.save(ctx, true)
		p.isSaved.Store(err == nil)
		switch {
		case errors.Is(err, status.ErrOwnerGone):
			out = p.saveFailed(ctx, err)
		case err != nil:
			out.merge(new(p.saveFailed(ctx, err)))
		}
		out.results, err = p.draft.CopyToOwner(p.extrasSoFar().Observe)
		if err != nil {
			out.merge(new(misuse(err)))
		}
	}
	if out.outdated && p.registration != nil {
		out.requeue = p.requeueWhileStale(ctx)
	}
	return out
}

// requeueWhileStale returns the requeue delay for an owner whose cached copy is out of date. The delay grows while
// that lasts, but does not pass the next deadline or attempt of this pass.
func (p *Pass) requeueWhileStale(ctx context.Context) time.Duration {
	delay := p.waiter.store.BackOff(ctx, p.registration, p.versionRead)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wakeAt.IsZero() {
		return delay
	}
	return min(delay, max(p.wakeAt.Sub(p.waiter.now()), status.ShortRequeue))
}

// saveFailed turns the error of a status write into an outcome. An owner that is gone is forgotten, and a conflict
// or an ended context gives a short requeue with no error.
func (p *Pass) saveFailed(ctx context.Context, err error) Outcome {
	switch {
	case errors.Is(err, status.ErrOwnerGone):
		p.waiter.services.Owners.Drop(p.registration)
		return Outcome{}
	case apierrors.IsConflict(err), ctx.Err() != nil:
		return outdated()
	}
	p.waiter.services.Queue.Wake(p.registration.Key(), saveRecheck)
	return failure(err)
}

// save brings the store up to date with the pass's decisions, and then reports their
// transitions. isLast is false for the write before a Poll blocks.
func (p *Pass) save(ctx context.Context, isLast bool) error {
	syncsPause := isLast && p.waiter.settings.Paused != nil && p.memory.needsPauseSync(p.scope, p.paused)
	if syncsPause {
		p.syncPause(ctx)
	}
	extras := p.extrasSoFar()
	extras.CallerFields, extras.AwaitsCallerFields = extras.CallerFields && isLast, extras.AwaitsCallerFields && !isLast
	saved, err := p.draft.Save(ctx, extras)
	if err != nil {
		if _, isRefused := errors.AsType[*status.RefusedError](err); isRefused {
			p.warnOnce(ctx, "StatusRefused", "status", err.Error())
		}
		return err
	}
	if syncsPause {
		p.memory.notePauseSynced(ctx, p.scope, p.paused)
	}
	for i := range saved.Transitions {
		p.waiter.report(ctx, p.owner, &saved.Transitions[i])
	}
	if len(saved.Overwritten) > 0 {
		p.warnOnce(ctx, "ConditionOverwritten", saved.Overwritten[0], p.waiter.overwrittenAdvice())
	}
	return nil
}

// extrasSoFar returns what the pass has been asked to write besides its conditions.
func (p *Pass) extrasSoFar() status.Extras {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.extras
}
