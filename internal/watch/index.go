package watch

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
)

// Index maps changes of objects to the owners that wait on them. The cost of an
// event depends on the object's labels and on the owners it wakes, not on how
// many are registered.
type Index struct {
	wake func(owner client.ObjectKey, after time.Duration)

	// mu guards the topics, shared replies and trackers. It is never held during a request, or while a user's
	// function runs.
	mu sync.Mutex
}

// Subscriber is one owner's side of an Index, which guards its fields.
type Subscriber struct {
	// Key is what gets woken.
	Key client.ObjectKey

	subscriptions []*subscription
	// reconcile is the ID of the owner's latest reconcile. It is nil until the owner reads from the direct source.
	reconcile atomic.Pointer[types.UID]
	woken     bool
	closed    bool
}

// Reconciled notes that the owner has been reconciled, so that replies which that reconcile did not read can be
// dropped.
func (s *Subscriber) Reconciled(ctx context.Context) {
	if s.reconcile.Load() != nil {
		s.reconcileOf(ctx)
	}
}

// addLocked appends a subscription. If the list is full, it first drops those that have woken the owner and were
// not renewed.
func (s *Subscriber) addLocked(sub *subscription) {
	if len(s.subscriptions) == cap(s.subscriptions) {
		s.subscriptions = slices.DeleteFunc(s.subscriptions, func(old *subscription) bool {
			isSpent := !old.awaitsEventLocked() && old.sharedReply == nil
			if isSpent {
				old.removeLocked()
			}
			return isSpent
		})
	}
	s.subscriptions = append(s.subscriptions, sub)
}

// reconcileOf notes the context's reconcile as the latest. It returns the same pointer for all reads of one
// reconcile.
func (s *Subscriber) reconcileOf(ctx context.Context) *types.UID {
	id := controller.ReconcileIDFromContext(ctx)
	if latest := s.reconcile.Load(); latest != nil && *latest == id {
		return latest
	}
	latest := new(id)
	s.reconcile.Store(latest)
	return latest
}

// A subscription has an owner woken by the next change to a target. It does so once, and then stays in place,
// unarmed, because its owner is about to renew it.
type subscription struct {
	subscriber *Subscriber
	// topic is nil once the subscription has been removed. position is its index in the topic's list.
	topic   *topic
	tracker *tracker
	// sharedReply is set while the target is read from the direct source. reconcile is then the ID of the owner's
	// last reconcile that has read it.
	sharedReply *sharedReply
	reconcile   *types.UID
	position    int32
	last        lastRead
	armed       bool
	// missedEvents is set if the target has changed during a gap of its feed, until a tracked read has seen that.
	missedEvents bool
}

// lastRead is what the owner's last read of the target came to.
type lastRead uint8

const (
	notRead lastRead = iota
	readUnmet
	readMet
)

// renewal is a subscription that a read has just armed, with what it had before.
type renewal struct {
	*subscription
	last     lastRead
	isDirect bool
	replaced *tracker
}

// NewIndex returns an Index that calls wake, which must not block.
func NewIndex(wake func(owner client.ObjectKey, after time.Duration)) *Index {
	return &Index{wake: wake}
}

// register arms s for the next change to an object or, with a selector, to an object that
// matches before or after the change. t may be nil.
func (x *Index) register(s *Subscriber, k *kind, what target, selector labels.Selector, t *tracker) renewal {
	x.mu.Lock()
	defer x.mu.Unlock()
	sub := k.topics[what].findLocked(s, t)
	if sub == nil {
		sub = &subscription{subscriber: s}
		if !s.closed {
			s.addLocked(sub)
			k.topicLocked(what, selector).addLocked(sub)
		}
	}
	r := renewal{subscription: sub, last: sub.last, isDirect: sub.sharedReply != nil, replaced: sub.tracker}
	sub.armed, sub.tracker = !s.closed, t
	if sub.armed {
		sub.topic.sharedVerdicts = nil
	}
	if t != nil {
		t.index, t.subscription = x, sub
	}
	return r
}

func (sub *subscription) removeLocked() {
	sub.armed = false
	sub.leaveSharedReplyLocked()
	sub.topic.removeLocked(sub)
}

// awaitsEventLocked reports whether the next event matters.
func (sub *subscription) awaitsEventLocked() bool {
	return sub.armed || sub.tracker != nil && sub.tracker.NoticeBreaks
}

// wakeOnceLocked wakes the subscription's owner, unless that has been done since the last read.
func (x *Index) wakeOnceLocked(sub *subscription) {
	if sub.armed {
		sub.armed, sub.subscriber.woken = false, true
		x.wake(sub.subscriber.Key, 0)
	}
}

// wakeAllOfKind wakes every owner that waits on the kind, as events may have been missed.
func (x *Index) wakeAllOfKind(k *kind) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, t := range k.topics {
		for _, sub := range t.subscriptions {
			sub.tracker.markEventsMissedLocked()
			x.wakeOnceLocked(sub)
		}
	}
}

// Disarm cancels everything that s waits on, until it is renewed. What is renewed
// counts as never read.
func (x *Index) Disarm(s *Subscriber) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, sub := range s.subscriptions {
		sub.armed, sub.last = false, notRead
	}
}

// Close forgets s for good.
func (x *Index) Close(s *Subscriber) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, sub := range s.subscriptions {
		sub.removeLocked()
	}
	s.subscriptions, s.closed = nil, true
}

// TakeWoken reports whether an event has woken s since the last call.
func (x *Index) TakeWoken(s *Subscriber) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	woken := s.woken
	s.woken = false
	return woken
}
