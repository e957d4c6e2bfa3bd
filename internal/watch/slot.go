package watch

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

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

// link enters the interest under each slot.
func (x *Index) link(in *interest, slots []slot) {
	in.links = make([]link, len(slots))
	for i, slot := range slots {
		places := x.slots[slot.aspect]
		if places == nil {
			places = map[place][]*link{}
			x.slots[slot.aspect] = places
		}
		in.links[i] = link{slot, in, len(places[slot.place])}
		places[slot.place] = append(places[slot.place], &in.links[i])
	}
}

func (x *Index) unlink(in *interest) {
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
