package engine

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/internal/telemetry"
)

const (
	minWatchdogPeriod = 50 * time.Millisecond
	maxWatchdogPeriod = 2 * time.Second
)

// watchdog visits every owner periodically, to forget those whose deletion was missed and to log those that are
// stuck. When ctx ends it calls stopServing, and forgets all owners.
func (w *Waiter) watchdog(ctx context.Context, stopServing func()) {
	owners, stuckAfter := w.services.Owners, w.settings.StuckAfter
	ticker := time.NewTicker(min(max(stuckAfter/4, minWatchdogPeriod), maxWatchdogPeriod))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			stopServing()
			for _, registration := range owners.All() {
				owners.Drop(registration)
			}
			return
		case <-ticker.C:
		}
		threshold := w.now().Add(-stuckAfter)
		for _, registration := range owners.All() {
			m := w.memories.Find(registration)
			if m == nil || !m.isPolling() {
				owners.PurgeIfGone(ctx, registration)
			}
			if m == nil {
				continue
			}
			if waits := m.newlyStuck(threshold); waits != nil {
				log.FromContext(ctx).Info("An owner is stuck", "controller", w.name,
					"namespace", registration.Key().Namespace, "name", registration.Key().Name,
					"waits", waits, "threshold", stuckAfter)
			}
		}
	}
}

// countWaits returns the values of the waiter's gauges, for a scrape.
func (w *Waiter) countWaits() telemetry.Counts {
	c := telemetry.Counts{InProgress: map[string]int{}, Stuck: map[string]int{}, BlockedWorkers: len(w.budget)}
	threshold := w.now().Add(-w.settings.StuckAfter)
	for _, registration := range w.services.Owners.All() {
		m := w.memories.Find(registration)
		if m == nil {
			continue
		}
		m.eachUnmet(func(wait status.Unmet) {
			if wait.InProgress {
				c.InProgress[wait.Name]++
			}
			if isStuck(wait, threshold) {
				c.Stuck[wait.Name]++
			}
		})
	}
	return c
}

// isStuck reports whether a wait has been unmet since before the threshold. One that only waits for time to pass
// is not stuck.
func isStuck(wait status.Unmet, threshold time.Time) bool {
	return !wait.OnSchedule && wait.Since.Before(threshold)
}
