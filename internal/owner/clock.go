package owner

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// steppedBy is how far a clock must move while a timer is being set to count as stepped, as by a test.
const steppedBy = time.Millisecond

// callAt calls f when the clock reaches at, and perhaps again. A clock takes only delays,
// so a timer is set anew if the clock was stepped between reading it and setting the timer.
func callAt(c clock.WithDelayedExecution, at time.Time, f func()) (stop func()) {
	timers := make([]clock.Timer, 0, 1)
	for stepped := true; stepped; {
		now := c.Now()
		if !now.Before(at) {
			f()
			break
		}
		timers = append(timers, c.AfterFunc(at.Sub(now), f))
		stepped = c.Since(now) >= steppedBy
	}
	return func() {
		for _, t := range timers {
			t.Stop()
		}
	}
}

// SleepUntil returns when the clock reaches at, or with the cause of the context's end.
func SleepUntil(ctx context.Context, c clock.WithDelayedExecution, at time.Time) error {
	reached := make(chan struct{})
	defer callAt(c, at, sync.OnceFunc(func() { close(reached) }))()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-reached:
		return nil
	}
}
