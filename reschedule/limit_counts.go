package reschedule

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// countLifetime is how long a count lasts with no new failure. It frees the counts of objects whose deletion
// Limit never learns of. It spans two of the cache's default resyncs, each of which renews the count of an
// object that still exists and fails.
const countLifetime = 24 * time.Hour

// budgetState is where a failure leaves its object's budget.
type budgetState int

const (
	withinBudget budgetState = iota
	budgetJustSpent
	pastBudget
)

// failureCounts counts consecutive failures per object. It is safe for concurrent use.
type failureCounts struct {
	size prometheus.Gauge // the number of counts

	mu        sync.Mutex
	byRequest map[reconcile.Request]*failureCount
}

// failureCount is the consecutive failures of one object.
type failureCount struct {
	object   identity
	failures int
	spent    bool // Limit has given up on the object
	expiry   *time.Timer
}

func newFailureCounts(size prometheus.Gauge) *failureCounts {
	return &failureCounts{size: size, byRequest: map[reconcile.Request]*failureCount{}}
}

// add records a failure, and returns the object's count and the state of its budget. The budget is spent once
// the count reaches limit. The count starts again if the object's budgetKey has changed.
func (c *failureCounts) add(req reconcile.Request, object identity, limit int) (int, budgetState) {
	c.mu.Lock()
	defer c.mu.Unlock()

	next := &failureCount{object: object}
	if last := c.removeLocked(req); last != nil {
		if !object.known {
			next.object = last.object
		}
		if !last.object.known || last.object.budgetKey == next.object.budgetKey {
			next.failures, next.spent = last.failures, last.spent
		}
	}
	next.expiry = time.AfterFunc(countLifetime, func() { c.expire(req, next) })
	c.byRequest[req] = next
	c.size.Inc()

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

func (c *failureCounts) clear(req reconcile.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removeLocked(req)
}

// expire removes a count whose lifetime is over, unless a later failure has replaced it.
func (c *failureCounts) expire(req reconcile.Request, old *failureCount) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byRequest[req] == old {
		c.removeLocked(req)
	}
}

// removeLocked forgets a request's count and returns it, or nil if there was none.
func (c *failureCounts) removeLocked(req reconcile.Request) *failureCount {
	old := c.byRequest[req]
	if old != nil {
		old.expiry.Stop()
		delete(c.byRequest, req)
		c.size.Dec()
	}
	return old
}
