package waitfor

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/internal/watch"
)

// saveRecheck brings back an owner whose status could not be written, in case the
// caller drops the error.
const saveRecheck = 10 * time.Second

// Commit saves the pass's conditions, in one write and only if they changed, and
// returns the merged outcome of everything in the pass.
//
// If the owner has changed since it was read, nothing is saved: the outcome does
// not proceed, and requeues shortly with no error. If the owner is gone, the
// outcome neither proceeds nor requeues.
func (p *Pass) Commit(ctx context.Context) Outcome {
	p.mu.Lock()
	defer p.mu.Unlock()
	out := p.merged.snapshot()
	if p.memory == nil {
		return out
	}
	failed := p.save(ctx)
	switch {
	case failed == nil:
	case failed.outdated || len(failed.ordinary)+len(failed.terminal) > 0:
		out.merge(failed)
	default: // The owner is gone.
		out = Outcome{}
	}
	if err := p.publish(); err != nil {
		out.merge(new(misuse(err)))
	}
	if out.outdated {
		p.waiter.Notify(p.memory.subscriber.Key, shortRequeue)
	}
	out.conditions = p.sheet.conditions()
	return out
}

// save brings the store up to date with the sheet. It returns nil if that worked.
// It is called with mu held.
func (p *Pass) save(ctx context.Context) *Outcome {
	if p.waiter.store != StoreMemory {
		if changes, observe := p.unsavedChanges(); len(changes) > 0 || observe {
			if weight := p.weigh(changes, observe); !p.postpone(weight) {
				if err := p.write(ctx, changes, observe); err != nil {
					return p.writeFailed(ctx, err)
				}
				p.noteWrite(weight)
			}
		}
	}
	p.announce(ctx)
	return nil
}

// unsavedChanges lists where the sheet differs from the store, and reports whether
// status.observedGeneration does.
func (p *Pass) unsavedChanges() (changes []status.Change, observe bool) {
	for i := range p.sheet.lines {
		l := &p.sheet.lines[i]
		if !l.decided {
			continue
		}
		if stored := p.stored.Find(l.Type); l.Remove && stored.Type != "" || !l.Remove && !status.Same(stored, l.Condition) {
			changes = append(changes, l.Change)
		}
	}
	if p.observe {
		current := p.reply
		if current == nil {
			current = p.owner
		}
		observed, has := status.Observed(current)
		observe = has && observed != p.generation && p.memory.keepsObserved()
	}
	return changes, observe
}

func (p *Pass) write(ctx context.Context, changes []status.Change, observe bool) error {
	target := p.owner
	if p.waiter.store == StoreStatus {
		var err error
		if target, err = p.patchStatus(ctx, changes, observe); err != nil {
			return err
		}
		p.reply = target
		for _, change := range changes {
			p.memory.markSaved(change.Type)
		}
	} else if err := p.edit(target, changes, observe); err != nil {
		return err
	}
	conditions, err := status.Conditions(target)
	p.stored = status.NewIndex(conditions)
	return err
}

func (p *Pass) writeFailed(ctx context.Context, err error) *Outcome {
	switch {
	case errors.Is(err, errOwnerGone):
		p.waiter.owners.drop(p.memory)
		return &Outcome{}
	case apierrors.IsConflict(err), ctx.Err() != nil:
		return new(outdated())
	}
	p.waiter.Notify(p.memory.subscriber.Key, saveRecheck)
	return new(failure(err))
}

// publish puts what the pass has written on the caller's owner, and nothing else.
func (p *Pass) publish() error {
	if p.reply == nil {
		return nil
	}
	var changes []status.Change
	for i := range p.sheet.lines {
		if l := &p.sheet.lines[i]; l.decided {
			change := status.Change{Condition: p.stored.Find(l.Type)}
			change.Remove, change.Type = change.Type == "", l.Type
			changes = append(changes, change)
		}
	}
	if !watch.Older(p.reply.GetResourceVersion(), p.owner.GetResourceVersion()) {
		p.owner.SetResourceVersion(p.reply.GetResourceVersion())
		// An update that sent the old entries back would undo the record of our write.
		if len(p.owner.GetManagedFields()) > 0 {
			p.owner.SetManagedFields(p.reply.GetManagedFields())
		}
	}
	observed, _ := status.Observed(p.reply)
	return p.edit(p.owner, changes, p.observe && observed == p.generation)
}

// version is the newest resourceVersion of the owner that the pass knows.
func (p *Pass) version() string {
	version := p.owner.GetResourceVersion()
	if p.reply != nil && !watch.Older(p.reply.GetResourceVersion(), version) {
		return p.reply.GetResourceVersion()
	}
	return version
}
