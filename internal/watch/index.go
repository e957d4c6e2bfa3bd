package watch

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Index maps changes of objects to the owners that wait on them. The cost of an
// event depends on the object's labels and on the owners it wakes, not on how
// many are registered.
type Index struct {
	wake func(client.ObjectKey)

	mu        sync.Mutex
	interests map[interestKey]*interest
	// slots has two levels. Most of an event's look-ups end in the first, which is
	// small enough to stay in the CPU's cache.
	slots map[aspect]map[place][]*link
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
	// name can hold.
	target string
}

// An interest fires once. It then stays in place, unarmed, because its owner is
// about to renew it.
type interest struct {
	interestKey
	selector labels.Selector
	floor    string
	links    []link
	armed    bool
}

// A slot is something that an event can be looked up by.
type slot struct {
	aspect
	place
}

// An aspect is what is looked at in objects of a kind, such as one label's value.
type aspect struct {
	kind  *Kind
	by    match
	label string
}

// A place is what is found there: a name or a label's value, if the aspect has one.
type place struct{ namespace, value string }

type match uint8

const (
	byName match = iota
	byLabelValue
	byLabel
	byNamespace
)

type link struct {
	slot
	interest *interest
	position int
}

// NewIndex returns an Index that calls wake, which must not block.
func NewIndex(wake func(client.ObjectKey)) *Index {
	return &Index{wake: wake, interests: map[interestKey]*interest{}, slots: map[aspect]map[place][]*link{}}
}

// WatchName arms s for the next change to one object. It raises the object's
// floor, the oldest resourceVersion that s may be shown, and returns it.
func (x *Index) WatchName(s *Subscriber, kind *Kind, key client.ObjectKey, floor string) string {
	x.mu.Lock()
	defer x.mu.Unlock()
	if s.closed {
		return floor
	}
	id := interestKey{s, kind, key.Namespace, key.Name}
	in := x.interests[id]
	if in == nil {
		in = x.add(id, nil, slot{aspect{kind: kind}, place{key.Namespace, key.Name}})
	}
	in.armed = true
	if in.floor == "" || Older(in.floor, floor) {
		in.floor = floor
	}
	return in.floor
}

// SetFloor replaces the floor of an object that s watches. Empty clears it.
func (x *Index) SetFloor(s *Subscriber, kind *Kind, key client.ObjectKey, floor string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if in := x.interests[interestKey{s, kind, key.Namespace, key.Name}]; in != nil {
		in.floor = floor
	}
}

// WatchSelector arms s for the next change to an object that matches selector,
// before or after the change. An empty namespace means all of them.
func (x *Index) WatchSelector(s *Subscriber, kind *Kind, namespace string, selector labels.Selector) {
	id := interestKey{s, kind, namespace, "/" + selector.String()}
	requirements, selects := selector.Requirements()
	x.mu.Lock()
	defer x.mu.Unlock()
	if s.closed || !selects {
		return
	}
	in := x.interests[id]
	if in == nil {
		in = x.add(id, selector, x.emptiestSlots(kind, namespace, requirements)...)
	}
	in.armed = true
}

// emptiestSlots picks the requirement whose slots hold the fewest interests, so
// that a label which every selector shares does not make one long list.
func (x *Index) emptiestSlots(kind *Kind, namespace string, requirements labels.Requirements) []slot {
	best, fewest := []slot{{aspect{kind: kind, by: byNamespace}, place{namespace: namespace}}}, -1
	for _, r := range requirements {
		var slots []slot
		switch r.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In:
			for value := range r.Values() {
				slots = append(slots, slot{aspect{kind, byLabelValue, r.Key()}, place{namespace, value}})
			}
		case selection.Exists, selection.GreaterThan, selection.LessThan:
			slots = []slot{{aspect{kind, byLabel, r.Key()}, place{namespace: namespace}}}
		default:
			continue
		}
		held := 0
		for _, s := range slots {
			held += len(x.slots[s.aspect][s.place])
		}
		if fewest < 0 || held < fewest {
			best, fewest = slots, held
		}
	}
	return best
}

func (x *Index) add(id interestKey, selector labels.Selector, slots ...slot) *interest {
	s := id.subscriber
	if len(s.interests) == cap(s.interests) {
		// Before the list grows, drop what has fired and was not renewed.
		s.interests = slices.DeleteFunc(s.interests, func(in *interest) bool {
			spent := !in.armed && in.floor == ""
			if spent {
				x.remove(in)
			}
			return spent
		})
	}
	in := &interest{interestKey: id, selector: selector, links: make([]link, len(slots))}
	for i, slot := range slots {
		places := x.slots[slot.aspect]
		if places == nil {
			places = map[place][]*link{}
			x.slots[slot.aspect] = places
		}
		in.links[i] = link{slot, in, len(places[slot.place])}
		places[slot.place] = append(places[slot.place], &in.links[i])
	}
	x.interests[id] = in
	s.interests = append(s.interests, in)
	return in
}

func (x *Index) remove(in *interest) {
	delete(x.interests, in.interestKey)
	for i := range in.links {
		l := &in.links[i]
		places := x.slots[l.aspect]
		list := places[l.place]
		last := len(list) - 1
		list[l.position], list[last].position = list[last], l.position
		list[last] = nil
		if last > 0 {
			places[l.place] = list[:last]
		} else if delete(places, l.place); len(places) == 0 {
			delete(x.slots, l.aspect)
		}
	}
}

// Disarm cancels everything that s waits on, until it is renewed.
func (x *Index) Disarm(s *Subscriber) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, in := range s.interests {
		in.armed = false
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

// Changed wakes the owners that wait on obj. For an update, call it with both
// versions if their labels differ.
func (x *Index) Changed(kind *Kind, obj client.Object) {
	namespace, set := obj.GetNamespace(), labels.Set(obj.GetLabels())
	x.mu.Lock()
	defer x.mu.Unlock()
	x.fire(x.slots[aspect{kind: kind}][place{namespace, obj.GetName()}], set)
	x.fireSelectors(aspect{kind: kind, by: byNamespace}, place{namespace: namespace}, set)
	for label, value := range set {
		x.fireSelectors(aspect{kind, byLabelValue, label}, place{namespace, value}, set)
		x.fireSelectors(aspect{kind, byLabel, label}, place{namespace: namespace}, set)
	}
}

// fireSelectors also fires the selectors that span all namespaces.
func (x *Index) fireSelectors(a aspect, p place, set labels.Set) {
	places := x.slots[a]
	x.fire(places[p], set)
	if p.namespace != "" {
		x.fire(places[place{value: p.value}], set)
	}
}

func (x *Index) fire(links []*link, set labels.Set) {
	for _, l := range links {
		if in := l.interest; in.armed && (in.selector == nil || in.selector.Matches(set)) {
			in.armed = false
			in.subscriber.woken = true
			x.wake(in.subscriber.Key)
		}
	}
}
