package waitfor

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/telemetry"
)

const (
	shortestRound = 50 * time.Millisecond
	longestRound  = 2 * time.Second
	// answerWithin is how long a reconcile has to show that an uncached owner exists.
	answerWithin = 5 * time.Second
	// askEvery is how often it must show that again.
	askEvery = 5 * time.Minute
)

// watchdog makes the rounds of the owners until ctx ends, and then drops them all.
func (w *Waiter) watchdog(ctx context.Context, stopServing func()) {
	ticker := time.NewTicker(min(max(w.stuckAfter/4, shortestRound), longestRound))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			stopServing()
			for _, m := range w.owners.all() {
				w.owners.drop(m)
			}
			return
		case now := <-ticker.C:
			for _, m := range w.owners.all() {
				w.audit(ctx, m, now)
				if waits := m.newlyStuck(now.Add(-w.stuckAfter)); waits != nil {
					key := m.subscriber.Key
					log.FromContext(ctx).Info("An owner is stuck", "controller", w.name,
						"namespace", key.Namespace, "name", key.Name, "waits", waits, "threshold", w.stuckAfter)
				}
			}
		}
	}
}

// census counts the waits for a scrape.
func (w *Waiter) census() telemetry.Census {
	c := telemetry.Census{InProgress: map[string]int{}, Stuck: map[string]int{}, BlockedWorkers: w.budget.inUse()}
	threshold := time.Now().Add(-w.stuckAfter)
	for _, m := range w.owners.all() {
		m.mu.Lock()
		for name, n := range m.notes {
			if m.unmet(n) && n.inProgress {
				c.InProgress[name]++
			}
			if m.unmet(n) && n.since.Before(threshold) {
				c.Stuck[name]++
			}
		}
		m.mu.Unlock()
	}
	return c
}

// unmet leaves out the waits that the owner's current generation has not come to.
func (m *memory) unmet(n *note) bool {
	return !n.since.IsZero() && n.generation == m.generation
}

// newlyStuck names the waits that are unmet since before the threshold, unless the
// owner was already stuck at the last call.
func (m *memory) newlyStuck(threshold time.Time) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var waits []string
	for name, n := range m.notes {
		if m.unmet(n) && n.since.Before(threshold) {
			if m.reportedStuck {
				return nil
			}
			waits = append(waits, name)
		}
	}
	m.reportedStuck = waits != nil
	slices.Sort(waits)
	return waits
}

// doubt is about an owner that is not in the cache. Either its deletion came before
// its memory was made, so that no event will drop it, or the controller reads it
// from elsewhere. A reconcile tells them apart: only in the second case does a pass begin.
type doubt struct {
	askedAt  time.Time
	answered bool
}

// audit drops the memory of an owner whose deletion was missed.
func (w *Waiter) audit(ctx context.Context, m *memory, now time.Time) {
	m.mu.Lock()
	settled := m.cached || len(m.polls) > 0
	m.mu.Unlock()
	if settled {
		return
	}
	obj, ok := w.owners.cached(ctx, m)
	if !ok {
		return
	}
	m.mu.Lock()
	gone := false
	switch d := m.doubt; {
	case m.cached || obj != nil && obj.GetUID() == m.id:
		m.cached, m.doubt = true, nil
	case obj != nil: // Another object has taken the name.
		gone = true
	case d == nil || d.answered && now.Sub(d.askedAt) > askEvery:
		m.doubt = &doubt{askedAt: now}
		w.Notify(m.subscriber.Key, 0)
	default:
		gone = !d.answered && now.Sub(d.askedAt) > answerWithin
	}
	m.mu.Unlock()
	if gone {
		w.owners.drop(m)
		w.Notify(m.subscriber.Key, 0) // If the cache was merely behind, this renews the watches.
	}
}
