package waitfor

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// alarm puts owners on the controller's queue. It adds them at normal priority,
// so a wait that was resumed from the initial list does not keep its low one.
type alarm struct {
	queue atomic.Pointer[queue]

	// early holds what was set before the controller started.
	mu    sync.Mutex
	early map[client.ObjectKey]time.Time
}

func (a *alarm) set(owner client.ObjectKey, after time.Duration) {
	if a.queue.Load() == nil && a.hold(owner, time.Now().Add(after)) {
		return
	}
	q, request := *a.queue.Load(), reconcile.Request{NamespacedName: owner}
	if after > 0 {
		q.AddAfter(request, after)
	} else {
		q.Add(request)
	}
}

// hold reports false if there is a queue by now.
func (a *alarm) hold(owner client.ObjectKey, at time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.queue.Load() != nil {
		return false
	}
	if a.early == nil {
		a.early = map[client.ObjectKey]time.Time{}
	}
	if held, ok := a.early[owner]; !ok || at.Before(held) {
		a.early[owner] = at
	}
	return true
}

func (a *alarm) connect(q queue) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue.Store(&q)
	for owner, at := range a.early {
		a.set(owner, time.Until(at))
	}
	a.early = nil
}
