package apply

import (
	"cmp"
	"fmt"
	"time"
)

// A step loops if desired returns something new each time, or if someone else keeps undoing its
// work: each write then causes the event that causes the next. One kind of limiter slows both. Each
// object has one, and so has the step's list of names. A new spec starts them afresh.

const (
	// freeWrites is how many writes in a row are not slowed.
	freeWrites             = 5
	firstDelay, finalDelay = time.Second, 30 * time.Second
	// Writes are in a row if each comes this soon after it was allowed. Desired may
	// well change every few seconds for a good reason, but drift may not.
	desiredChangeGap, repairGap = 2 * time.Second, 10 * time.Second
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

// ask reports whether a write that is needed now may be made. Otherwise its effects have the timer for that write
// and, if a loop has just begun, a warning about the step's subject.
func (l *limiter) ask(now time.Time, gap time.Duration, step, subject string) (bool, Effects) {
	if !l.isWaiting && now.Sub(l.nextAllowed()) > gap {
		*l = limiter{}
	}
	if l.writes < freeWrites || !now.Before(l.nextAllowed()) {
		return true, Effects{}
	}
	effects := Effects{WakeAt: l.nextAllowed()}
	if !l.isLooping {
		effects.LoopWarnings = []string{fmt.Sprintf("Step %s: %s: %s", step, subject, l.cause)}
	}
	l.isWaiting, l.isLooping = true, true
	return false, effects
}

func (l *limiter) wrote(now time.Time, cause string) {
	l.writes, l.last, l.cause, l.isWaiting = l.writes+1, now, cause, false
}

// noWriteNeeded ends a loop once a whole delay has passed in peace.
func (l *limiter) noWriteNeeded(now time.Time) {
	l.isWaiting, l.isLooping = false, l.isLooping && now.Before(l.nextAllowed())
}

// isInLoop reports whether l, which may be nil, keeps its step from being ready until nextAllowed.
func (l *limiter) isInLoop() bool { return l != nil && l.isLooping }

func desiredKeepsChanging(field string) string {
	return fmt.Sprintf("desired keeps changing %s: "+
		"return the same object for the same inputs, or make the step CreateOnly", cmp.Or(field, "its result"))
}
