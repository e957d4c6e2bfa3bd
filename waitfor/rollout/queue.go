package rollout

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// fallbackInterval is how often a waiting owner checks again when nothing wakes it.
const fallbackInterval = 5 * time.Minute

var queueLength = prometheus.NewGaugeVec(prometheus.GaugeOpts{
	Name: "kubewait_rollout_queue_length",
	Help: "Owners of this manager that are in line for a turn at a rollout gate.",
}, []string{"controller", "lease"})

func init() {
	metrics.Registry.MustRegister(queueLength)
}

// waker has owners reconciled: after a real delay, or at a time on the waiter's clock.
type waker interface {
	Wake(owner client.ObjectKey, after time.Duration)
	WakeAt(owner client.ObjectKey, at time.Time)
}

// queue orders the waiting owners by arrival. An owner is woken when it becomes the head and when it is
// skipped, so none is left waiting with nothing to wake it.
type queue struct {
	mu          sync.Locker // Gate.mu
	waker       waker
	clock       clock.PassiveClock
	maxLateness time.Duration
	length      prometheus.Gauge

	owners      []*ownerState // by arrival
	lastArrival uint64
	// skipTimer runs, in real time, while the head is expected to check.
	skipTimer *time.Timer
}

// headLocked returns the owner that has waited longest, or nil if the queue is empty.
func (q *queue) headLocked() *ownerState {
	if len(q.owners) == 0 {
		return nil
	}
	return q.owners[0]
}

// joinLocked puts s at the back, or in its old place if it was skipped. The caller must follow it with
// leaveLocked or scheduleCheckLocked.
func (q *queue) joinLocked(s *ownerState) {
	if !s.isWaitingLocked() {
		q.lastArrival++
		s.arrival = q.lastArrival
	}
	i, found := q.findLocked(s)
	if found {
		return
	}
	q.owners = slices.Insert(q.owners, i, s)
	q.length.Inc()
	if i == 0 {
		// The former head is no longer expected to check.
		q.stopSkipTimerLocked()
	}
}

// leaveLocked gives up s's place, if it has one.
func (q *queue) leaveLocked(s *ownerState) {
	q.removeLocked(s)
	s.arrival = 0
}

// removeLocked takes s out of the queue, and wakes the next owner if s was the head. s keeps its arrival, so
// joinLocked can give it its place back.
func (q *queue) removeLocked(s *ownerState) {
	i, found := q.findLocked(s)
	if !found {
		return
	}
	q.owners = slices.Delete(q.owners, i, i+1)
	q.length.Dec()
	if len(q.owners) == 0 {
		q.owners = nil // frees the memory of a long queue
	}
	if i == 0 {
		q.wakeHeadLocked()
	}
}

// findLocked returns the index that s has in the queue, or would have, and whether it is there.
func (q *queue) findLocked(s *ownerState) (int, bool) {
	return slices.BinarySearchFunc(q.owners, s.arrival, func(other *ownerState, arrival uint64) int {
		return cmp.Compare(other.arrival, arrival)
	})
}

// wakeHeadLocked has the head, if there is one, check now.
func (q *queue) wakeHeadLocked() {
	q.stopSkipTimerLocked()
	if head := q.headLocked(); head != nil {
		q.waker.Wake(head.id.ObjectKey, 0)
		q.skipIfLateLocked(head, 0)
	}
}

// scheduleCheckLocked arranges s's next check. That is at the given time only for the
// head: the others are woken when they become the head.
func (q *queue) scheduleCheckLocked(s *ownerState, at time.Time) {
	if q.headLocked() != s {
		q.waker.Wake(s.id.ObjectKey, fallbackInterval)
		return
	}
	// Wake it by both the waiter's clock and the real one, which differ under a fake clock. Stepping
	// that clock then brings the check forward, and while it stands still the Lease is still polled.
	delay := min(max(at.Sub(q.clock.Now()), 0), fallbackInterval)
	q.waker.WakeAt(s.id.ObjectKey, at)
	q.waker.Wake(s.id.ObjectKey, delay)
	q.skipIfLateLocked(s, delay)
}

// skipIfLateLocked skips the head unless it checks soon after the delay, so that an owner
// that has stopped checking, or is on a slow backoff, holds up nobody.
func (q *queue) skipIfLateLocked(head *ownerState, delay time.Duration) {
	q.stopSkipTimerLocked()
	var timer *time.Timer
	timer = time.AfterFunc(delay+q.maxLateness, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		switch {
		case q.skipTimer != timer: // The timer was stopped after it had fired.
		case head.updatingLease: // It is the API server that is late.
			q.waker.Wake(head.id.ObjectKey, q.maxLateness)
			q.skipIfLateLocked(head, q.maxLateness)
		default:
			// It keeps its arrival, and gets its place back with its next check.
			q.removeLocked(head)
			q.waker.Wake(head.id.ObjectKey, 0)
		}
	})
	q.skipTimer = timer
}

func (q *queue) stopSkipTimerLocked() {
	if q.skipTimer != nil {
		q.skipTimer.Stop()
		q.skipTimer = nil
	}
}
