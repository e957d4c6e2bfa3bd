package watch

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// Judge compares events with what a read has found. Its calls never overlap.
//
// An event may be older than the read. That can wake an owner for nothing, and never
// hides a change: the latest event always comes last.
type Judge interface {
	See(*Event) Change
}

// Change is how an event differs from the read.
type Change struct {
	// Verdict is set if the owner must look again, and Message if only words differ.
	Verdict, Message bool
	// Break is set if the subject is not met, or is another object by now.
	Break bool
}

// Condition judges one object, which is nil if it does not exist.
type Condition struct {
	Evaluate func(client.Object) condition.Verdict
	// Key is the same for conditions that always agree. It may be empty.
	Key string
}

// ObjectJudge is the Judge of one object.
type ObjectJudge struct {
	Condition Condition
	// Verdict is the read's. UID is empty if it found no object.
	Verdict condition.Verdict
	UID     types.UID
}

// See implements Judge.
func (j *ObjectJudge) See(e *Event) Change {
	verdict := e.verdict(j.Condition)
	var uid types.UID
	if !e.Deleted {
		uid = e.Object.GetUID()
	}
	// A cache may have stripped a new object of what is awaited, and only a read can tell.
	hasAppeared := j.UID == "" && uid != ""
	return Change{
		Verdict: !sameOutcome(verdict.State, j.Verdict.State) || hasAppeared,
		Message: verdict != j.Verdict,
		Break:   verdict.State != condition.Met || uid != j.UID,
	}
}

// sameOutcome takes Unknown for Pending, as a wait does.
func sameOutcome(a, b condition.State) bool {
	isOpen := func(s condition.State) bool { return s != condition.Met && s != condition.Failed }
	return a == b || isOpen(a) && isOpen(b)
}

// Counts sums up the verdicts on a selection.
type Counts struct{ Total, Met, Failed int }

// Add counts n objects in the state. n is negative for objects that leave.
func (c *Counts) Add(state condition.State, n int) {
	c.Total += n
	switch state {
	case condition.Met:
		c.Met += n
	case condition.Failed:
		c.Failed += n
	}
}

// ListJudge is the Judge of a selection. An event costs it one evaluation.
type ListJudge struct {
	Condition Condition
	Selector  labels.Selector
	// ByField is set if a field selector applies too, which only the cache can evaluate.
	// No object joins Members then, and every event counts as a change of the verdict.
	ByField bool
	// Sum gives the verdict on the whole. State is what it gave for the read.
	Sum   func(Counts) condition.State
	State condition.State

	Members map[client.ObjectKey]condition.Verdict
	Counts  Counts
}

// See implements Judge.
func (j *ListJudge) See(e *Event) Change {
	key := client.ObjectKeyFromObject(e.Object)
	before, wasMember := j.Members[key]
	isMember := !e.Deleted && j.Selector.Matches(labels.Set(e.Object.GetLabels())) && (wasMember || !j.ByField)
	var after condition.Verdict
	if isMember {
		after = e.verdict(j.Condition)
	}
	if wasMember {
		j.Counts.Add(before.State, -1)
		delete(j.Members, key)
	}
	if isMember {
		j.Counts.Add(after.State, 1)
		j.Members[key] = after
	}
	state := j.Sum(j.Counts)
	return Change{
		Verdict: j.ByField || !sameOutcome(state, j.State),
		Message: isMember != wasMember || after != before,
		Break:   state != condition.Met,
	}
}
