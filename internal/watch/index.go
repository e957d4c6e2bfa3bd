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

	// mu also guards the streams, answers and trackers. It is never held during a request,
	// or while a user's function runs.
	mu        sync.Mutex
	interests map[interestKey]*interest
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

func (s *Subscriber) reconcileOf(ctx context.Context) *types.UID {
	id := controller.ReconcileIDFromContext(ctx)
	if latest := s.reconcile.Load(); latest != nil && *latest == id {
		return latest
	}
	latest := new(id)
	s.reconcile.Store(latest)
	return latest
}

// target is an object or a selection.
type target struct {
	namespace string
	// text is an object's name, or a slash and the selectors. No name can hold a slash.
	text string
}

type interestKey struct {
	subscriber *Subscriber
	kind       *kind
	// target has the name of a tracker before its text.
	target
}

// An interest is an owner's wish to be woken by the next change to a target. It fires
// once, and then stays in place, unarmed, because its owner is about to renew it.
type interest struct {
	interestKey
	selector labels.Selector // nil for an object
	links    []link[*interest]
	tracker  *tracker
	// following is set while the direct source answers for the target.
	following *following
	last      lastRead
	armed     bool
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
	return &Index{wake: wake, interests: map[interestKey]*interest{}}
}

// register arms s for the next change to an object or, with a selector, to an object that
// matches before or after the change. t may be nil.
func (x *Index) register(s *Subscriber, k *kind, what target, selector labels.Selector, t *tracker) registration {
	id := interestKey{s, k, what}
	if t != nil {
		id.text = t.name + "/" + what.text
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(k.crowds, place{what.namespace, what.text})
	in := x.interests[id]
	if in == nil {
		in = &interest{interestKey: id, selector: selector}
		if !s.closed {
			x.add(in, what)
		}
	}
	r := registration{interest: in, last: in.last, isDirect: in.following != nil, replaced: in.tracker}
	in.armed, in.tracker = !s.closed, t
	if t != nil {
		t.index, t.interest = x, in
	}
	return r
}

func (x *Index) add(in *interest, what target) {
	s, slots := in.subscriber, in.kind.interests
	if len(s.interests) == cap(s.interests) {
		// Before the list grows, drop what has fired and was not renewed.
		s.interests = slices.DeleteFunc(s.interests, func(old *interest) bool {
			isSpent := !old.isAwaited() && old.following == nil
			if isSpent {
				x.remove(old)
			}
			return isSpent
		})
	}
	if in.selector == nil {
		in.links = slots.link(in, nameSlot(what.namespace, what.text))
	} else {
		in.links = slots.link(in, slots.emptiest(what.namespace, in.selector)...)
	}
	x.interests[in.interestKey] = in
	s.interests = append(s.interests, in)
}

func (x *Index) remove(in *interest) {
	in.armed = false
	in.unfollow()
	for i := range in.links {
		delete(in.kind.crowds, in.links[i].place)
	}
	in.kind.interests.unlink(in.links)
	in.links = nil
	delete(x.interests, in.interestKey)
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
	for _, in := range x.interests {
		if in.kind == k {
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
		x.remove(in)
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
