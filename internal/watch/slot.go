package watch

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// slots finds the Ts that an object may concern, by its name or labels, without a scan. Most
// look-ups end in the first level, which is small enough to stay in the CPU's cache.
type slots[T any] map[aspect]map[place][]*link[T]

// A slot is something that an object can be looked up by.
type slot struct {
	aspect
	place
}

// An aspect is what is looked at in an object, such as one label's value.
type aspect struct {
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

type link[T any] struct {
	slot
	to       T
	position int
}

func nameSlot(namespace, name string) slot { return slot{place: place{namespace, name}} }

// emptiest picks the selector's requirement whose slots hold the fewest links, so that a
// label which every selector shares does not make one long list.
func (s slots[T]) emptiest(namespace string, selector labels.Selector) []slot {
	best, fewest := []slot{{aspect{by: byNamespace}, place{namespace: namespace}}}, -1
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		var candidates []slot
		switch r.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In:
			for value := range r.Values() {
				candidates = append(candidates, slot{aspect{byLabelValue, r.Key()}, place{namespace, value}})
			}
		case selection.Exists, selection.GreaterThan, selection.LessThan:
			candidates = []slot{{aspect{byLabel, r.Key()}, place{namespace: namespace}}}
		default:
			continue
		}
		held := 0
		for _, candidate := range candidates {
			held += len(s.at(candidate))
		}
		if fewest < 0 || held < fewest {
			best, fewest = candidates, held
		}
	}
	return best
}

func (s slots[T]) at(slot slot) []*link[T] { return s[slot.aspect][slot.place] }

// eachSelecting visits whatever is linked under a selector that may match the labels.
func (s slots[T]) eachSelecting(namespace string, set labels.Set, visit func(T)) {
	visitPlace := func(a aspect, value string) {
		places := s[a]
		for _, l := range places[place{namespace, value}] {
			visit(l.to)
		}
		if namespace != "" { // These selectors span all namespaces.
			for _, l := range places[place{value: value}] {
				visit(l.to)
			}
		}
	}
	visitPlace(aspect{by: byNamespace}, "")
	for label, value := range set {
		visitPlace(aspect{byLabelValue, label}, value)
		visitPlace(aspect{byLabel, label}, "")
	}
}

// link enters to under each slot. Pass the result to unlink.
func (s slots[T]) link(to T, under ...slot) []link[T] {
	links := make([]link[T], len(under))
	for i, slot := range under {
		places := s[slot.aspect]
		if places == nil {
			places = map[place][]*link[T]{}
			s[slot.aspect] = places
		}
		links[i] = link[T]{slot, to, len(places[slot.place])}
		places[slot.place] = append(places[slot.place], &links[i])
	}
	return links
}

func (s slots[T]) unlink(links []link[T]) {
	for i := range links {
		l := &links[i]
		places := s[l.aspect]
		list := places[l.place]
		last := len(list) - 1
		list[l.position], list[last].position = list[last], l.position
		list[last] = nil
		if last > 0 {
			places[l.place] = list[:last]
			continue
		}
		delete(places, l.place)
		if len(places) == 0 {
			delete(s, l.aspect)
		}
	}
}
