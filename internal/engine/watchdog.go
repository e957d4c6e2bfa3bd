package engine

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/telemetry"
)

const (
	shortestRound = 50 * time.Millisecond
	longestRound  = 2 * time.Second
)

// watchdog makes the rounds of the owners until ctx ends, and then drops them all.
func (w *Waiter) watchdog(ctx context.Context, stopServing func()) {
	owners, stuckAfter := w.Owners, w.settings.StuckAfter
	ticker := time.NewTicker(min(max(stuckAfter/4, shortestRound), longestRound))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			stopServing()
			for _, record := range owners.All() {
				owners.Drop(record)
			}
			return
		case <-ticker.C:
		}
		threshold := w.now().Add(-stuckAfter)
		for _, record := range owners.All() {
			m := w.memories.Find(record)
			if m == nil || !m.isPolling() {
				owners.PurgeIfGone(ctx, record)
			}
			if m == nil {
				continue
			}
			if waits := m.newlyStuck(threshold); waits != nil {
				log.FromContext(ctx).Info("An owner is stuck", "controller", w.name,
					"namespace", record.Key().Namespace, "name", record.Key().Name, "waits", waits, "threshold", stuckAfter)
			}
		}
	}
}

func (m *memory) isPolling() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.polls) > 0
}

// census counts the waits for a scrape.
func (w *Waiter) census() telemetry.Census {
	c := telemetry.Census{InProgress: map[string]int{}, Stuck: map[string]int{}, BlockedWorkers: w.budget.inUse()}
	threshold := w.now().Add(-w.settings.StuckAfter)
	for _, record := range w.Owners.All() {
		m := w.memories.Find(record)
		if m == nil {
			continue
		}
		m.mu.Lock()
		for _, n := range m.notes {
			if m.unmet(&n.note) && n.inProgress {
				c.InProgress[n.name]++
			}
			if m.isStuck(&n.note, threshold) {
				c.Stuck[n.name]++
			}
		}
		m.mu.Unlock()
	}
	return c
}

func (m *memory) isStuck(n *note, threshold time.Time) bool {
	return m.unmet(n) && !n.onSchedule && n.since.Before(threshold)
}

// unmet leaves out the waits that the owner's current generation has not come to, and
// those of a paused owner.
func (m *memory) unmet(n *note) bool {
	return !n.since.IsZero() && n.generation == m.generation && !m.paused
}

// newlyStuck names the waits that are unmet since before the threshold, unless the
// owner was already stuck at the last call.
func (m *memory) newlyStuck(threshold time.Time) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var waits []string
	for _, n := range m.notes {
		if m.isStuck(&n.note, threshold) {
			if m.reportedStuck {
				return nil
			}
			waits = append(waits, n.name)
		}
	}
	m.reportedStuck = waits != nil
	return waits
}
