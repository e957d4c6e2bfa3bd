package reschedule

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// Backoff spaces attempts. It is a plain value with no state: a delay depends
// only on the attempt's number, so a restarted operator keeps the schedule.
type Backoff struct {
	// Initial is the delay after the first attempt. It must be positive.
	Initial time.Duration
	// Max caps every delay, jitter included. Zero means no cap.
	Max time.Duration
	// Factor multiplies the delay after each attempt. Zero, like one, keeps it
	// constant.
	Factor float64
	// Jitter, from 0 to 1, lengthens each delay by a random fraction up to that
	// much. Near Max the range moves down, so capped delays stay spread out.
	Jitter float64
	// MaxAttempts ends the wait after that many checks. Zero means no limit.
	MaxAttempts int
}

// Every returns a Backoff with the constant delay d.
func Every(d time.Duration) Backoff {
	return Backoff{Initial: d, Max: d, Factor: 1}
}

// Exponential returns a Backoff that doubles from initial up to max, with no
// jitter.
func Exponential(initial, max time.Duration) Backoff { //nolint:revive // The name mirrors the Max field.
	return Backoff{Initial: initial, Max: max, Factor: 2}
}

// Validate reports the first field that is out of range.
func (b Backoff) Validate() error {
	switch {
	case b.Initial <= 0:
		return fmt.Errorf("the backoff's Initial is %v: set a positive delay, or use reschedule.Every or "+
			"reschedule.Exponential", b.Initial)
	case b.Max != 0 && b.Max < b.Initial:
		return fmt.Errorf("the backoff's Max is %v: set it to at least Initial (%v), or to 0 for no cap", b.Max, b.Initial)
	case b.Factor != 0 && !(b.Factor >= 1):
		return fmt.Errorf("the backoff's Factor is %v: set it to 1 or more", b.Factor)
	case !(b.Jitter >= 0 && b.Jitter <= 1):
		return fmt.Errorf("the backoff's Jitter is %v: set a fraction from 0 to 1", b.Jitter)
	case b.MaxAttempts < 0:
		return fmt.Errorf("the backoff's MaxAttempts is %d: set a positive count, or 0 for no limit", b.MaxAttempts)
	}
	return nil
}

// Delay returns the pause after the given attempt, counted from 1. It
// saturates instead of overflowing.
func (b Backoff) Delay(attempt int) time.Duration {
	longest := b.Longest(attempt)
	if !(b.Jitter > 0) {
		return longest
	}
	spread := float64(longest) * (1 - 1/(1+b.Jitter))
	return longest - time.Duration(rand.Float64()*spread)
}

// Longest returns the most that Delay can return for the given attempt.
func (b Backoff) Longest(attempt int) time.Duration {
	growth := 1.0
	if b.Factor > 1 && attempt > 1 {
		growth = math.Pow(b.Factor, float64(attempt-1))
	}
	if b.Jitter > 0 {
		growth *= 1 + b.Jitter
	}
	limit := time.Duration(math.MaxInt64)
	if b.Max > 0 {
		limit = b.Max
	}
	if delay := float64(b.Initial) * growth; delay < float64(limit) {
		return time.Duration(delay)
	}
	return limit
}
