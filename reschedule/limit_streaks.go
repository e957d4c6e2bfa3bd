package reschedule

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// streakLifetime ends the counts of objects whose deletion Limit never learns
// of. It spans two of the cache's default resyncs, each of which renews the
// count of an object that still exists and fails.
const streakLifetime = 24 * time.Hour

// standing is where a failure leaves its object's budget.
type standing int

const (
	withinBudget standing = iota
	budgetJustSpent
	pastBudget
)

// streaks counts consecutive failures per object. It is safe for concurrent use.
type streaks struct {
	size prometheus.Gauge

	mu        sync.Mutex
	byRequest map[reconcile.Request]*streak
}

type streak struct {
	of       identity
	failures int
	spent    bool
	expiry   *time.Timer
}

func newStreaks(size prometheus.Gauge) *streaks {
	return &streaks{size: size, byRequest: map[reconcile.Request]*streak{}}
}

// add records a failure, which spends the budget if it is at least number limit.
func (s *streaks) add(req reconcile.Request, target identity, limit int) (int, standing) {
	s.mu.Lock()
	defer s.mu.Unlock()

	next := &streak{of: target}
	if last := s.remove(req); last != nil {
		if !target.known {
			next.of = last.of
		}
		if !last.of.known || last.of.incarnation == next.of.incarnation {
			next.failures, next.spent = last.failures, last.spent
		}
	}
	next.expiry = time.AfterFunc(streakLifetime, func() { s.expire(req, next) })
	s.byRequest[req] = next
	s.size.Inc()

	next.failures++
	switch {
	case next.spent:
		return next.failures, pastBudget
	case next.failures >= limit:
		next.spent = true
		return next.failures, budgetJustSpent
	}
	return next.failures, withinBudget
}

func (s *streaks) clear(req reconcile.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(req)
}

func (s *streaks) expire(req reconcile.Request, old *streak) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byRequest[req] == old {
		s.remove(req)
	}
}

func (s *streaks) remove(req reconcile.Request) *streak {
	old := s.byRequest[req]
	if old != nil {
		old.expiry.Stop()
		delete(s.byRequest, req)
		s.size.Dec()
	}
	return old
}
