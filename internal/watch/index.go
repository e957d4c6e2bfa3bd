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

	// mu guards the topics, answers and trackers. It is never held during a request,
	// or while a user's function runs.
	mu sync.Mutex
}

// Subscriber is one owner's side of an Index, which guards its fields.
type Subscriber struct {
	// Key is what gets woken.
	Key client.ObjectKey

	interests []*interest
	// reconcile identifies the latest. It is nil until the owner reads from the direct source.
	reconcile atomic.Pointer[types.UID]
	woken     bool
	closed    bool
}

// Reconciled tells of a reconcile of the owner. What that does not read may be let go of.
func (s *Subscriber) Reconciled(ctx context.Context) {
	if s.reconcile.Load() != nil {
		s.reconcileOf(ctx)
	}
}

// add first drops what has fired and was not renewed, if the list would otherwise grow.
func (s *Subscriber) add(in *interest) {
	if len(s.interests) == cap(s.interests) {
		s.interests = slices.DeleteFunc(s.interests, func(old *interest) bool {
			isSpent := !old.isAwaited() && old.answer == nil
			if isSpent {
				old.remove()
			}
			return isSpent
		})
	}
	s.interests = append(s.interests, in)
}

func (s *Subscriber) reconcileOf(ctx context.Context) *types.UID {
	id := controller.ReconcileIDFromContext(ctx)
	if latest := s.reconcile.Load(); latest != nil && *latest == id {
		return latest
	}
	latest := new(id)
	s.reconcile.Store(latest)
	return latest
}

// An interest is an owner's wish to be woken by the next change to a target. It fires
// once, and then stays in place, unarmed, because its owner is about to renew it.
type interest struct {
	subscriber *Subscriber
	// topic is nil once the interest has been removed. position is its place there.
	topic   *topic
	tracker *tracker
	// answer is set while the direct source answers for the target. reconcile is then the
	// owner's that last read it.
	answer    *answer
	reconcile *types.UID
	position  int32
	last      lastRead
	armed     bool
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

// registration is an interest as it was before a read renewed it.
type registration struct {
	*interest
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
func (x *Index) register(s *Subscriber, k *kind, what target, selector labels.Selector, t *tracker) registration {
	x.mu.Lock()
	defer x.mu.Unlock()
	in := k.topics[what].find(s, t)
	if in == nil {
		in = &interest{subscriber: s}
		if !s.closed {
			s.add(in)
			k.topicOf(what, selector).add(in)
		}
	}
	r := registration{interest: in, last: in.last, isDirect: in.answer != nil, replaced: in.tracker}
	in.armed, in.tracker = !s.closed, t
	if in.armed {
		in.topic.crowd = nil
	}
	if t != nil {
		t.index, t.interest = x, in
	}
	return r
}

func (in *interest) remove() {
	in.armed = false
	in.unfollow()
	in.topic.remove(in)
}

// isAwaited reports whether the next event matters.
func (in *interest) isAwaited() bool { return in.armed || in.tracker != nil && in.tracker.NoticeBreaks }

// fire wakes the interest's owner, unless that has been done. It is called with mu held.
func (x *Index) fire(in *interest) {
	if in.armed {
		in.armed, in.subscriber.woken = false, true
		x.wake(in.subscriber.Key, 0)
	}
}

// reset wakes every owner that waits on the kind, as events may have been missed.
func (x *Index) reset(k *kind) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, t := range k.topics {
		for _, in := range t.interests {
			in.tracker.loseTrack()
			x.fire(in)
		}
	}
}

// Disarm cancels everything that s waits on, until it is renewed. What is renewed
// counts as never read.
func (x *Index) Disarm(s *Subscriber) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, in := range s.interests {
		in.armed, in.last = false, notRead
	}
}

// Close forgets s for good.
func (x *Index) Close(s *Subscriber) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, in := range s.interests {
		in.remove()
	}
	s.interests, s.closed = nil, true
}

// TakeWoken reports whether an event has woken s since the last call.
func (x *Index) TakeWoken(s *Subscriber) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	woken := s.woken
	s.woken = false
	return woken
}
