package watch

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// changeDetector compares events with what a read has found. Its calls never overlap.
//
// An event may be older than the read. That can wake an owner for nothing, and never
// hides a change: the latest event always comes last.
type changeDetector interface {
	detect(*event) change
}

// change is how an event differs from the read.
type change struct {
	// verdict is set if the owner must look again, and message if only words differ.
	verdict, message bool
	// isBreak is set if the subject is not met, or is another object by now.
	isBreak bool
}

// keyedCondition is a condition with a key under which its verdicts can be shared.
type keyedCondition struct {
	condition.Condition
	// key is the same for conditions that always agree. It is empty if a user's code is called.
	key string
}

// objectDetector compares each event of one object with the verdict of its read.
type objectDetector struct {
	condition *keyedCondition
	// verdict is the read's. uid is empty if it found no object.
	verdict condition.Verdict
	uid     types.UID
}

func (d *objectDetector) detect(e *event) change {
	verdict := e.verdict(d.condition)
	// An object that has left the cache may still exist, and only a read can tell.
	isSameObject := e.object != nil && e.object.GetUID() == d.uid
	return change{
		verdict: !sameOutcome(verdict.State, d.verdict.State) || !isSameObject,
		message: verdict != d.verdict,
		isBreak: verdict.State != condition.Met || !isSameObject,
	}
}

// sameOutcome reports whether a wait does the same for both states. To a wait, Unknown is Pending.
func sameOutcome(a, b condition.State) bool {
	isOpen := func(s condition.State) bool { return s != condition.Met && s != condition.Failed }
	return a == b || isOpen(a) && isOpen(b)
}

// Counts sums up the verdicts on a selection.
type Counts struct{ Total, Met, Failed int }

// add counts n objects in the state. n is negative for objects that leave.
func (c *Counts) add(state condition.State, n int) {
	c.Total += n
	switch state {
	case condition.Met:
		c.Met += n
	case condition.Failed:
		c.Failed += n
	}
}

// selectionDetector keeps the verdict on a selection up to date from its events, at one evaluation for each.
type selectionDetector struct {
	condition *keyedCondition
	selector  labels.Selector
	// byField is set if a field selector applies too, which an event cannot be tested against.
	// No object joins members then, and every event counts as a change of the verdict.
	byField bool
	// sum gives the verdict on the whole. state is what it gave for the read.
	sum   func(Counts) condition.State
	state condition.State

	members map[client.ObjectKey]condition.Verdict
	counts  Counts
}

func (d *selectionDetector) detect(e *event) change {
	before, wasMember := d.members[e.key]
	isMember := e.object != nil && d.selector.Matches(labels.Set(e.object.GetLabels())) && (wasMember || !d.byField) &&
		!isLeftOut(e.object, d.condition.Condition)
	var after condition.Verdict
	if isMember {
		after = e.verdict(d.condition)
	}
	if wasMember {
		d.counts.add(before.State, -1)
		delete(d.members, e.key)
	}
	if isMember {
		d.counts.add(after.State, 1)
		d.members[e.key] = after
	}
	state := d.sum(d.counts)
	return change{
		verdict: d.byField || !sameOutcome(state, d.state),
		message: isMember != wasMember || after != before,
		isBreak: state != condition.Met,
	}
}
