package watch

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Index maps changes of objects to the owners that wait on them. The cost of an
// event depends on the object's labels and on the owners it wakes, not on how
// many are registered.
type Index struct {
	wake  func(owner client.ObjectKey, after time.Duration)
	ticks atomic.Uint64

	mu        sync.Mutex
	interests map[interestKey]*interest
	// slots has two levels. Most of an event's look-ups end in the first, which is
	// small enough to stay in the CPU's cache.
	slots map[aspect]map[place][]*link
}

// Kind stands for one stream of events, such as an informer's. Its Index guards it.
type Kind struct {
	// NoOldLabels is set if an update comes without the object as it was before.
	NoOldLabels bool
	// awaited counts the interests that need the stream.
	awaited int
}

// Subscriber is one owner's side of an Index, which guards its fields.
type Subscriber struct {
	// Key is what gets woken.
	Key client.ObjectKey

	interests []*interest
	woken     bool
	closed    bool
}

type interestKey struct {
	subscriber *Subscriber
	kind       *Kind
	namespace  string
	// target is an object's name, or a selector's text after a slash, which no
	// name can hold. The name of a Tracker comes before it, with a slash of its own.
	target string
}

// An interest fires once. It then stays in place, unarmed, because its owner is
// about to renew it.
type interest struct {
	interestKey
	selector labels.Selector
	links    []link
	tracker  *Tracker
	last     LastRead
	// changedAt is the tick of the latest event, or of the interest's creation.
	changedAt uint64
	armed     bool
	// awaited is armed, but outlasts the firing if later events count as breaks.
	awaited bool
}

// NewIndex returns an Index that calls wake, which must not block.
func NewIndex(wake func(owner client.ObjectKey, after time.Duration)) *Index {
	return &Index{wake: wake, interests: map[interestKey]*interest{}, slots: map[aspect]map[place][]*link{}}
}

// Tick returns a number above all before it. It orders reads and events.
func (x *Index) Tick() uint64 { return x.ticks.Add(1) }

// WatchName arms s for the next change to one object. It raises the object's floor,
// the oldest resourceVersion that s may be shown. tracker may be nil.
func (x *Index) WatchName(s *Subscriber, kind *Kind, key client.ObjectKey, floor string, tracker *Tracker) Registration {
	id := interestKey{s, kind, key.Namespace, tracker.prefix() + key.Name}
	x.mu.Lock()
	defer x.mu.Unlock()
	if s.closed {
		return Registration{Last: LastRead{Floor: floor}, ChangedAt: x.Tick()}
	}
	in := x.interests[id]
	if in == nil {
		in = x.add(id, nil, slot{aspect{kind: kind}, place{key.Namespace, key.Name}})
	}
	if in.last.Floor == "" || Older(in.last.Floor, floor) {
		in.last.Floor = floor
	}
	return x.renew(in, tracker)
}

// WatchSelector arms s for the next change to an object that matches selector,
// before or after the change. An empty namespace means all of them. fields is the text
// of a field selector, which only tells lists apart. tracker may be nil.
func (x *Index) WatchSelector(s *Subscriber, kind *Kind, namespace string, selector labels.Selector, fields string, tracker *Tracker) Registration {
	id := interestKey{s, kind, namespace, tracker.prefix() + "/" + selector.String() + " " + fields}
	requirements, selects := selector.Requirements()
	if kind.NoOldLabels {
		requirements = nil // An object that leaves the selection may have any labels.
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if s.closed || !selects {
		return Registration{ChangedAt: x.Tick()}
	}
	in := x.interests[id]
	if in == nil {
		in = x.add(id, selector, x.emptiestSlots(kind, namespace, requirements)...)
	}
	return x.renew(in, tracker)
}

func (x *Index) renew(in *interest, tracker *Tracker) Registration {
	r := Registration{Last: in.last, ChangedAt: in.changedAt, Replaced: in.tracker, index: x, interest: in}
	in.last.Tick, in.tracker = x.Tick(), tracker
	if tracker != nil {
		tracker.index, tracker.interest = x, in
	}
	in.setArmed(true)
	return r
}

func (x *Index) add(id interestKey, selector labels.Selector, slots ...slot) *interest {
	s := id.subscriber
	if len(s.interests) == cap(s.interests) {
		// Before the list grows, drop what has fired and was not renewed.
		s.interests = slices.DeleteFunc(s.interests, func(in *interest) bool {
			spent := in.isSpent()
			if spent {
				x.remove(in)
			}
			return spent
		})
	}
	in := &interest{interestKey: id, selector: selector, changedAt: x.Tick()}
	x.link(in, slots)
	x.interests[id] = in
	s.interests = append(s.interests, in)
	return in
}

// isSpent reports whether dropping the interest would cost nothing but a request.
func (in *interest) isSpent() bool {
	return !in.armed && in.last.Floor == "" && !in.looksForBreaks()
}

func (in *interest) looksForBreaks() bool { return in.tracker != nil && in.tracker.NoticeBreaks }

func (in *interest) setArmed(armed bool) {
	switch {
	case armed && !in.awaited:
		in.kind.awaited++
	case !armed && in.awaited:
		in.kind.awaited--
	}
	in.armed, in.awaited = armed, armed
}

func (x *Index) remove(in *interest) {
	in.setArmed(false)
	delete(x.interests, in.interestKey)
	x.unlink(in)
}

// Disarm cancels everything that s waits on, until it is renewed. What is renewed
// counts as never confirmed.
func (x *Index) Disarm(s *Subscriber) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, in := range s.interests {
		in.setArmed(false)
		in.last.Confirmed = ""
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

// IsAwaited reports whether any owner waits for an event of the kind.
func (x *Index) IsAwaited(kind *Kind) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return kind.awaited > 0
}
