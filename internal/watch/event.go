package watch

import (
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// Event is one change of an object, as a [Judge] sees it.
type Event struct {
	// Object is the cache's own. For a deletion it is the last that was known.
	Object  client.Object
	Deleted bool

	mu       sync.Mutex
	verdicts map[string]condition.Verdict
}

// verdict judges the event's object, once for all conditions that have the same key.
func (e *Event) verdict(c Condition) condition.Verdict {
	obj := e.Object
	if e.Deleted {
		obj = nil
	}
	if c.Key == "" {
		return c.Evaluate(obj)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	verdict, known := e.verdicts[c.Key]
	if !known {
		if e.verdicts == nil {
			e.verdicts = map[string]condition.Verdict{}
		}
		verdict = c.Evaluate(obj)
		e.verdicts[c.Key] = verdict
	}
	return verdict
}

// delivery is one event on its way through the index.
type delivery struct {
	index   *Index
	object  client.Object
	deleted bool
	// tick and event are filled in when an interest first needs them.
	tick  uint64
	event *Event
	// toJudge has the trackers that no goroutine is working on yet.
	toJudge []*Tracker
}

// Changed wakes the owners that wait on an object. old is nil for a creation, or if it
// is not known, and current is nil for a deletion. It calls no user's code.
func (x *Index) Changed(kind *Kind, old, current client.Object) {
	d := delivery{index: x, object: current}
	if current == nil {
		d.object, d.deleted = old, true
	}
	namespace := d.object.GetNamespace()
	x.mu.Lock()
	d.toAll(x.slots[aspect{kind: kind}][place{namespace, d.object.GetName()}], nil)
	d.toSelectors(kind, namespace, d.object.GetLabels())
	if old != nil && current != nil && !maps.Equal(old.GetLabels(), current.GetLabels()) {
		d.toSelectors(kind, namespace, old.GetLabels())
	}
	x.mu.Unlock()
	if len(d.toJudge) > 0 {
		go judgeAll(d.toJudge)
	}
}

// Reset wakes every owner that waits on the kind, as events may have been missed.
func (x *Index) Reset(kind *Kind) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, in := range x.interests {
		if in.kind == kind {
			in.changedAt, in.last.Kept = x.Tick(), nil
			if in.tracker != nil {
				in.tracker.loseTrack()
			}
			x.fire(in)
		}
	}
}

func (d *delivery) toSelectors(kind *Kind, namespace string, set labels.Set) {
	d.toPlace(aspect{kind: kind, by: byNamespace}, place{namespace: namespace}, set)
	for label, value := range set {
		d.toPlace(aspect{kind, byLabelValue, label}, place{namespace, value}, set)
		d.toPlace(aspect{kind, byLabel, label}, place{namespace: namespace}, set)
	}
}

// toPlace also reaches the selectors that span all namespaces.
func (d *delivery) toPlace(a aspect, p place, set labels.Set) {
	places := d.index.slots[a]
	d.toAll(places[p], set)
	if p.namespace != "" {
		d.toAll(places[place{value: p.value}], set)
	}
}

func (d *delivery) toAll(links []*link, set labels.Set) {
	for _, l := range links {
		if in := l.interest; in.selector == nil || in.selector.Matches(set) || d.mayHaveLeft(in) {
			d.to(in)
		}
	}
}

// mayHaveLeft reports whether the object may have matched the interest's selector
// before this event, where the event itself cannot say.
func (d *delivery) mayHaveLeft(in *interest) bool {
	if !in.kind.NoOldLabels {
		return false
	}
	if in.last.Kept == nil {
		return true
	}
	_, wasMember := in.last.Kept.Members[client.ObjectKeyFromObject(d.object)]
	return wasMember
}

func (d *delivery) to(in *interest) {
	if d.tick == 0 {
		d.tick = d.index.Tick()
	} else if in.changedAt == d.tick {
		return // The old labels and the new both match.
	}
	in.changedAt = d.tick
	if kept := in.last.Kept; kept != nil {
		isNoNews := kept.Content != nil && !d.deleted && AtLeast(kept.Version, d.object.GetResourceVersion())
		if !isNoNews {
			in.last.Kept = nil
		}
	}
	if t := in.tracker; t != nil {
		if d.event == nil {
			d.event = &Event{Object: d.object, Deleted: d.deleted}
		}
		accepted := t.accept(d.event)
		if accepted && t.schedule() {
			d.toJudge = append(d.toJudge, t)
		}
		if accepted && t.VerdictOnly {
			return
		}
	}
	d.index.fire(in)
}

// fire wakes the interest's owner, unless that has been done. It is called with mu held.
func (x *Index) fire(in *interest) {
	if !in.armed {
		return
	}
	if in.armed = false; !in.looksForBreaks() {
		in.setArmed(false)
	}
	in.subscriber.woken = true
	x.wake(in.subscriber.Key, 0)
}
