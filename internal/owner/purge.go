package owner

import (
	"context"
	"time"
)

const (
	// reconcileWithin is how long an owner that is not in the cache has to be reconciled, and so prove that it
	// exists.
	reconcileWithin = 5 * time.Second
	// existenceCheckPeriod is how often it must prove that again.
	existenceCheckPeriod = 5 * time.Minute
)

// existenceCheck finds out whether an owner that is not in the cache still exists. Either it was deleted before
// its Registration was made, so that no event will drop it, or the controller reads it from elsewhere. The owner
// is enqueued to tell these apart: only in the second case does its reconcile call RegistrationOf.
type existenceCheck struct {
	askedAt  time.Time
	answered bool
}

// markReconciled answers the existence check that is under way, if there is one.
func (r *Registration) markReconciled() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.existenceCheck != nil {
		r.existenceCheck.answered = true
	}
}

// PurgeIfGone drops the Registration of an owner whose deletion was missed. Call it every
// few seconds, but not while a reconcile of the owner is known to block.
func (g *Registry) PurgeIfGone(ctx context.Context, r *Registration) {
	r.mu.Lock()
	inCache := r.inCache
	r.mu.Unlock()
	if inCache {
		return
	}
	cached, known := r.Cached(ctx)
	if !known {
		return
	}
	r.mu.Lock()
	gone := false
	switch q := r.existenceCheck; {
	case r.inCache || cached != nil && cached.GetUID() == r.uid:
		r.inCache, r.existenceCheck = true, nil
	case cached != nil: // Another object has taken the name.
		gone = true
	case q == nil || q.answered && time.Since(q.askedAt) > existenceCheckPeriod:
		r.existenceCheck = &existenceCheck{askedAt: time.Now()}
		g.queue.Wake(r.Key(), 0)
	default:
		gone = !q.answered && time.Since(q.askedAt) > reconcileWithin
	}
	r.mu.Unlock()
	if gone {
		g.Drop(r)
		g.queue.Wake(r.Key(), 0) // If the cache was merely behind, this renews the watches.
	}
}
