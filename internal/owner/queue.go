package owner

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Queue puts owners on the controller's queue. It adds them at normal priority, so a
// wait that was resumed from the initial list does not keep its low one. A nil Queue,
// as under NewForClient, does nothing. No method blocks.
type Queue struct {
	// clock is nil for the real one, whose timers the controller's queue keeps.
	clock clock.WithDelayedExecution
	queue atomic.Pointer[workQueue]

	mu sync.Mutex
	// early holds the wake-ups from before the controller started.
	early map[client.ObjectKey]time.Time
	// timers has each owner's earliest timer on clock.
	timers map[client.ObjectKey]*timer
}

// timer is an owner's wake-up on a clock that is not the real one.
type timer struct {
	at time.Time
	// done is set once it has fired, or an earlier one has taken its place.
	done atomic.Bool
}

// NewQueue returns a Queue whose WakeAt goes by c, or by the real clock if c is nil.
func NewQueue(c clock.WithDelayedExecution) *Queue {
	return &Queue{clock: c, early: map[client.ObjectKey]time.Time{}, timers: map[client.ObjectKey]*timer{}}
}

// Connect hands over the controller's queue, and the wake-ups so far.
func (q *Queue) Connect(queue workQueue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queue.Store(&queue)
	for owner, at := range q.early {
		q.Wake(owner, time.Until(at))
	}
	q.early = nil
}

// Wake enqueues the owner after a delay on the real clock, or at once if that is not
// positive. Use it to wait for a cache or the API server.
func (q *Queue) Wake(owner client.ObjectKey, after time.Duration) {
	if q == nil || q.queue.Load() == nil && q.keepUntilConnected(owner, time.Now().Add(after)) {
		return
	}
	queue, request := *q.queue.Load(), reconcile.Request{NamespacedName: owner}
	if after > 0 {
		queue.AddAfter(request, after)
	} else {
		queue.Add(request)
	}
}

// keepUntilConnected holds a wake-up until Connect, keeping the earliest for each owner. It reports false if the
// queue has been connected meanwhile.
func (q *Queue) keepUntilConnected(owner client.ObjectKey, at time.Time) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.queue.Load() != nil {
		return false
	}
	if held, ok := q.early[owner]; !ok || at.Before(held) {
		q.early[owner] = at
	}
	return true
}

// WakeAt enqueues the owner when the waiter's clock reaches at. Use it for deadlines,
// backoffs and whatever else a test should be able to step through. Only an owner's
// earliest timer is kept, so every reconcile must set its timers again.
func (q *Queue) WakeAt(owner client.ObjectKey, at time.Time) {
	switch {
	case q == nil:
		return
	case q.clock == nil:
		q.Wake(owner, time.Until(at))
		return
	}
	t := q.replaceTimer(owner, at)
	if t == nil {
		return
	}
	// A fake clock calls this under its own lock, so it must not ask the time.
	fire := func() {
		if !t.done.Swap(true) {
			q.forgetTimer(owner, t)
			q.Wake(owner, 0)
		}
	}
	callAt(q.clock, at, fire)
}

// replaceTimer makes a timer for at the owner's only one, and returns it. It returns nil if the owner already has
// a timer that is no later.
func (q *Queue) replaceTimer(owner client.ObjectKey, at time.Time) *timer {
	q.mu.Lock()
	defer q.mu.Unlock()
	if held := q.timers[owner]; held != nil && !held.done.Load() {
		if !at.Before(held.at) {
			return nil
		}
		held.done.Store(true)
	}
	q.timers[owner] = &timer{at: at}
	return q.timers[owner]
}

func (q *Queue) forgetTimer(owner client.ObjectKey, t *timer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.timers[owner] == t {
		delete(q.timers, owner)
	}
}
