package objects

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A step can loop in two ways: desired returns something new each time, or someone else
// keeps undoing its work. Each write then causes the event that causes the next. Both
// loops are slowed by a backoff and reported, and a new spec starts them afresh.

// ReasonLoop is that of the Warning Event about a loop.
const ReasonLoop = "ApplyLoop"

const (
	// freeWrites is how many writes in a row are not slowed.
	freeWrites             = 5
	firstDelay, finalDelay = time.Second, 30 * time.Second

	// Writes are in a row if each comes this soon after it was allowed. Desired may
	// well change every few seconds for a good reason, but drift may not.
	desiredChangeGap, repairGap = 2 * time.Second, 10 * time.Second

	// freshDeadlines is how often desired may change under one spec, with the step never
	// ready in between, and still restart the deadline. That bounds a loop of any speed.
	freshDeadlines = 2
)

// A streak is a series of writes in a row.
type streak struct {
	writes int
	last   time.Time
	// waiting is set from a write's postponement until it is made or needed no more.
	waiting bool
	// looping is set from the first postponement until the need for writes has ended.
	looping bool
}

// nextAllowed is when the next write may be made.
func (s *streak) nextAllowed() time.Time {
	if s.writes < freeWrites {
		return s.last
	}
	doublings := min(s.writes-freeWrites, 10)
	return s.last.Add(min(firstDelay<<doublings, finalDelay))
}

// allows reports whether a write that is needed now may be made.
func (s *streak) allows(now time.Time, gap time.Duration) bool {
	if !s.waiting && now.Sub(s.nextAllowed()) > gap {
		*s = streak{}
	}
	s.waiting = s.writes >= freeWrites && now.Before(s.nextAllowed())
	s.looping = s.looping || s.waiting
	return !s.waiting
}

func (s *streak) wrote(now time.Time) { s.writes, s.last = s.writes+1, now }

// noWriteNeeded ends a loop once a whole delay has passed in peace.
func (s *streak) noWriteNeeded(now time.Time) {
	s.waiting = false
	s.looping = s.looping && now.Before(s.nextAllowed())
}

func (s *Set) forgetLoops() {
	s.Memory.changes = desiredChanges{}
	for _, known := range s.Memory.objects {
		known.repairs = repairs{}
	}
}

// desiredChanges follows the changes of desired under one generation of the owner.
type desiredChanges struct {
	streak streak
	// sinceReady counts them since the step was last ready.
	sinceReady int
	// key is that of the step's wait.
	key string
	// sample is the object that changed last. It is kept to name the field that changes next.
	sample *unstructured.Unstructured
	field  string
	warned bool
}

func (c *desiredChanges) isUnstable() bool { return c.streak.looping || c.sinceReady > freshDeadlines }

func (c *desiredChanges) message() string {
	return fmt.Sprintf("desired keeps changing %s: return the same object for the same inputs, or make the step CreateOnly", cmp.Or(c.field, "its result"))
}

// noteDesired returns the key of the step's wait, and whether next must wait to be applied.
func (s *Set) noteDesired(ctx context.Context, last, next *plan, values []any) (key string, postponed bool) {
	changes, now := &s.Memory.changes, s.Clock.Now()
	changed := s.firstChange(last, next)
	isFirstOfGeneration := changes.key == ""
	if isFirstOfGeneration || changed < 0 {
		changes.streak.noWriteNeeded(now)
		if changes.sinceReady == 0 && now.Sub(changes.streak.nextAllowed()) > desiredChangeGap {
			changes.sample, changes.warned = nil, false
		}
	} else {
		if changed < len(values) {
			changes.compareWithSample(s.Settings.Kind, values[changed])
		}
		if postponed = !changes.streak.allows(now, desiredChangeGap); !postponed {
			changes.streak.wrote(now)
			changes.sinceReady++
		}
	}
	if !changes.isUnstable() {
		changes.key = next.hash
	} else if !changes.warned {
		changes.warned = true
		s.Owner.Warn(ctx, ReasonLoop, fmt.Sprintf("Step %s: %s: %s", s.Settings.Step, next.subject, changes.message()))
	}
	if changes.streak.looping {
		s.Owner.WakeAt(changes.streak.nextAllowed())
	}
	return changes.key, postponed
}

// firstChange returns the index in next of an object that needs a write, the number of
// objects if some have only left, or else -1.
func (s *Set) firstChange(last, next *plan) int {
	if last == nil || last == next {
		return -1
	}
	changed := slices.IndexFunc(next.entries, func(e entry) bool {
		before := last.byKey[e.key]
		return before == nil || before.digest != e.digest && !s.Settings.CreateOnly
	})
	if changed < 0 && len(next.entries) < len(last.entries) {
		return len(next.entries)
	}
	return changed
}

func (c *desiredChanges) compareWithSample(kind *Kind, value any) {
	body, err := render(kind, value)
	if err != nil {
		return // The plan has rendered it already.
	}
	if c.sample != nil {
		path := firstDifference(body.Object, c.sample.Object)
		if path == nil {
			path = firstDifference(c.sample.Object, body.Object)
		}
		c.field = cmp.Or(path.String(), c.field)
	}
	c.sample = body
}

// repairs follows the writes that bring one object back to an unchanged desired state.
type repairs struct {
	streak streak
	// desired is what was last applied. Applying it again is a repair.
	desired digest
	// cause says who undid what.
	cause string
}

// repairedState is the desired state that a write of the object brings back. Under
// CreateOnly it is a constant, since desired may then give a new value in each pass.
func (s *Set) repairedState(m *member) digest {
	if s.Settings.CreateOnly {
		return digest{1}
	}
	return m.digest
}

// allowsRepair reports whether the object may be written now. live may be nil.
func (s *Set) allowsRepair(ctx context.Context, m *member, body *unstructured.Unstructured, live client.Object) bool {
	r := &m.known.repairs
	if r.desired != s.repairedState(m) {
		*r = repairs{}
		return true
	}
	wasLooping := r.streak.looping
	if r.streak.allows(s.Clock.Now(), repairGap) {
		return true
	}
	s.Owner.WakeAt(r.streak.nextAllowed())
	r.cause = s.describeDrift(body, live)
	if !wasLooping {
		s.Owner.Warn(ctx, ReasonLoop, fmt.Sprintf("Step %s: %s: %s", s.Settings.Step, s.Settings.Kind.describe(m.key), r.cause))
	}
	return false
}

// noteWrite counts a write that has changed the object, if it was a repair.
func (s *Set) noteWrite(m *member) {
	if r := &m.known.repairs; r.desired == s.repairedState(m) {
		r.streak.wrote(s.Clock.Now())
	}
}

func (s *Set) describeDrift(body *unstructured.Unstructured, live client.Object) string {
	if live == nil {
		return "something keeps deleting it: stop that, or leave the object out of the workflow"
	}
	have := decoded(live)
	have["apiVersion"], have["kind"] = body.GetAPIVersion(), body.GetKind() // A typed object may lack them.
	path := firstDifference(body.Object, have)
	who := "something"
	if manager := s.managerOf(live, path); manager != "" {
		who = fmt.Sprintf("field manager %q", manager)
	}
	return fmt.Sprintf("%s keeps changing %s: stop that, or leave the field out of desired", who, cmp.Or(path.String(), "it"))
}
