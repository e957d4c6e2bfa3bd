package objects

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// A step loops if desired returns something new each time, or if someone else keeps undoing its
// work: each write then causes the event that causes the next. One kind of limiter slows both. Each
// object has one, and so has the step's list of names. A new spec starts them afresh.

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

// A limiter spaces out a series of writes in a row.
type limiter struct {
	writes int
	last   time.Time
	// cause says what made the last write necessary.
	cause string
	// isWaiting is set from a write's postponement until it is made or needed no more.
	isWaiting bool
	// isLooping is set from the first postponement until the need for writes has ended.
	isLooping bool
}

// nextAllowed is when the next write may be made.
func (l *limiter) nextAllowed() time.Time {
	if l.writes < freeWrites {
		return l.last
	}
	doublings := min(l.writes-freeWrites, 10)
	return l.last.Add(min(firstDelay<<doublings, finalDelay))
}

// allows reports whether a write that is needed now may be made.
func (l *limiter) allows(now time.Time, gap time.Duration) bool {
	if !l.isWaiting && now.Sub(l.nextAllowed()) > gap {
		*l = limiter{}
	}
	l.isWaiting = l.writes >= freeWrites && now.Before(l.nextAllowed())
	l.isLooping = l.isLooping || l.isWaiting
	return !l.isWaiting
}

func (l *limiter) wrote(now time.Time, cause string) {
	l.writes, l.last, l.cause = l.writes+1, now, cause
}

// noWriteNeeded ends a loop once a whole delay has passed in peace. l may be nil.
func (l *limiter) noWriteNeeded(now time.Time) {
	if l != nil {
		l.isWaiting, l.isLooping = false, l.isLooping && now.Before(l.nextAllowed())
	}
}

// mayWrite asks the limiter, and warns when a loop begins.
func (s *Set) mayWrite(ctx context.Context, l *limiter, gap time.Duration, subject string) bool {
	wasLooping := l.isLooping
	allowed := l.allows(s.Clock.Now(), gap)
	if l.isLooping && !wasLooping {
		s.Owner.Warn(ctx, ReasonLoop, fmt.Sprintf("Step %s: %s: %s", s.Step, subject, l.cause))
	}
	return allowed
}

// isInLoop reports whether l, which may be nil, keeps its step from being ready. It then sets the timer.
func (s *Set) isInLoop(l *limiter) bool {
	if l == nil || !l.isLooping {
		return false
	}
	s.Owner.WakeAt(l.nextAllowed())
	return true
}

func desiredKeepsChanging(field string) string {
	return fmt.Sprintf("desired keeps changing %s: return the same object for the same inputs, or make the step CreateOnly", cmp.Or(field, "its result"))
}

// instability follows the changes of desired under one generation of the owner.
type instability struct {
	names limiter
	// sinceReady counts the changes since the step was last ready, and key is that of its wait.
	sinceReady int
	key        string
	// field is one that the last of them changed.
	field string
}

func (i *instability) hasFrozenKey() bool { return i != nil && i.sinceReady > freshDeadlines }

// noteChange returns the key of the step's wait, and whether next must wait to be applied. last is
// nil in the first pass of a generation.
func (s *Set) noteChange(ctx context.Context, last, next *plan) (key string, isPostponed bool) {
	unstable := s.Memory.unstable
	if last == nil || last.hash == next.hash {
		if unstable != nil {
			unstable.names.noWriteNeeded(s.Clock.Now())
		}
	} else {
		if unstable == nil {
			unstable = &instability{key: last.hash}
			s.Memory.unstable = unstable
		}
		if hasOtherNames(last, next) {
			if !s.mayWrite(ctx, &unstable.names, desiredChangeGap, next.subject) {
				return unstable.key, true
			}
			unstable.names.wrote(s.Clock.Now(), desiredKeepsChanging("metadata.name"))
		}
		unstable.sinceReady++
	}
	if unstable.hasFrozenKey() {
		return unstable.key, false
	}
	if unstable != nil {
		unstable.key = next.hash
	}
	return next.hash, false
}

func hasOtherNames(last, next *plan) bool {
	return len(last.entries) != len(next.entries) || slices.ContainsFunc(next.entries, func(e entry) bool { return last.find(e.key) == nil })
}
