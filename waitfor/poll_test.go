package waitfor_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

// metAfter is a Poll, every second for a minute, that is met d from now.
func metAfter(name string, d time.Duration) waitfor.Wait {
	at := time.Now().Add(d)
	return waitfor.Wait{Name: name, Mode: waitfor.Poll(time.Second), Timeout: time.Minute,
		For: waitfor.Probe("clock", func(context.Context) (condition.Verdict, error) {
			if time.Now().Before(at) {
				return condition.Verdict{State: condition.Pending}, nil
			}
			return condition.Verdict{State: condition.Met}, nil
		})}
}

func timed(f func() waitfor.Outcome) (waitfor.Outcome, time.Duration) {
	began := time.Now()
	out := f()
	return out, time.Since(began)
}

// A pollCase is one call of Until, with how long it blocks and whether it proceeds.
type pollCase struct {
	waits   func() []waitfor.Wait
	blocks  time.Duration
	proceed bool
}

func pollCases() map[string]pollCase {
	with := func(w waitfor.Wait, change func(*waitfor.Wait)) waitfor.Wait {
		change(&w)
		return w
	}
	hanging := waitfor.Probe("hanging", func(ctx context.Context) (condition.Verdict, error) {
		<-ctx.Done()
		return condition.Verdict{}, ctx.Err()
	})
	return map[string]pollCase{
		"met at once": {func() []waitfor.Wait { return []waitfor.Wait{metAfter("A", 0)} }, 0, true},
		"until met": {func() []waitfor.Wait {
			return []waitfor.Wait{metAfter("A", 5*time.Second)}
		}, 5 * time.Second, true},
		"to the deadline": {func() []waitfor.Wait {
			return []waitfor.Wait{metAfter("A", time.Hour)}
		}, time.Minute, false},
		"met by the last check": {func() []waitfor.Wait {
			return []waitfor.Wait{with(metAfter("A", time.Minute), func(w *waitfor.Wait) { w.Mode = waitfor.Poll(45 * time.Second) })}
		}, time.Minute, true},
		"a hanging probe": {func() []waitfor.Wait {
			return []waitfor.Wait{with(metAfter("A", 0), func(w *waitfor.Wait) { w.For = hanging })}
		}, time.Minute, false},
		"several share one loop": {func() []waitfor.Wait {
			return []waitfor.Wait{metAfter("A", 5*time.Second), metAfter("B", 7*time.Second)}
		}, 7 * time.Second, true},
		"not for a sibling that holds anyway": {func() []waitfor.Wait {
			return []waitfor.Wait{metAfter("A", 5*time.Second), {Name: "B", For: fixed(condition.Pending)}}
		}, 0, false},
		"until a sibling times out": {func() []waitfor.Wait {
			return []waitfor.Wait{metAfter("A", time.Hour), with(metAfter("B", time.Hour), func(w *waitfor.Wait) { w.Timeout = 3 * time.Second })}
		}, 3 * time.Second, false},
		"past a sibling that is released": {func() []waitfor.Wait {
			optional := func(w *waitfor.Wait) { w.Timeout, w.OnTimeout = 3*time.Second, waitfor.Proceed() }
			return []waitfor.Wait{metAfter("A", 9*time.Second), with(metAfter("B", time.Hour), optional)}
		}, 9 * time.Second, true},
	}
}

func TestHowLongAPollBlocks(t *testing.T) {
	for title, tc := range pollCases() {
		t.Run(title, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				out, took := timed(func() waitfor.Outcome { return r.until(tc.waits()...) })
				assert.InDelta(t, tc.blocks, took, float64(time.Millisecond))
				assert.Equal(t, tc.proceed, out.Proceed())
			})
		})
	}
}

func TestAPollThatHasTimedOutDoesNotBlockAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, wait := newRig(t), metAfter("A", time.Hour)
		r.until(wait)
		out, took := timed(func() waitfor.Outcome { return r.until(wait) })
		assert.True(t, out.TimedOut())
		assert.Zero(t, took)
	})
}

func TestAnInterruptedPollGoesOnWithTheRemainder(t *testing.T) {
	for title, interrupt := range map[string]func(*rig, context.CancelFunc){
		"context": func(_ *rig, cancel context.CancelFunc) { cancel() },
		"label": func(r *rig, _ context.CancelFunc) {
			owner := r.owner()
			owner.Labels = map[string]string{"a": "b"}
			assert.NoError(t, r.client.Update(r.t.Context(), owner))
		},
	} {
		t.Run(title, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, wait := newRig(t), metAfter("A", time.Hour)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				time.AfterFunc(19500*time.Millisecond, func() { interrupt(r, cancel) })
				out, first := timed(func() waitfor.Outcome { return r.waiter.Until(ctx, r.owner(), wait) })
				assert.InDelta(t, 20*time.Second, first, float64(time.Second))
				assert.Positive(t, r.requeue(out))

				out, second := timed(func() waitfor.Outcome { return r.until(wait) })
				assert.True(t, out.TimedOut())
				assert.Equal(t, time.Minute, first+second)
			})
		})
	}
}

func TestAPollStopsInTimeToSaveBeforeTheContextExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		out, took := timed(func() waitfor.Outcome { return r.waiter.Until(ctx, r.owner(), metAfter("A", time.Hour)) })
		assert.Equal(t, 8*time.Second, took)
		assert.Positive(t, r.requeue(out))
		assert.Equal(t, 9, r.progress().Attempt)
	})
}

func TestAPollWhoseIntervalOutlastsTheContextComesBackWhenItIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		wait := waitfor.Wait{Name: "A", For: fixed(condition.Pending), Mode: waitfor.Poll(time.Minute), Timeout: time.Hour}
		assert.Equal(t, time.Minute, r.requeue(r.waiter.Until(ctx, r.owner(), wait)))
	})
}

func TestThePollsOfOnePassShareOneWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		other := &App{ObjectMeta: named("other")}
		require.NoError(t, r.client.Create(t.Context(), other))
		pass := r.waiter.Begin(r.owner())
		var steps sync.WaitGroup
		for _, name := range []string{"A", "B"} {
			steps.Go(func() { assert.True(t, pass.Until(t.Context(), metAfter(name, 5*time.Second)).Met()) })
		}
		synctest.Wait()

		wait := metAfter("A", 9*time.Second)
		out, took := timed(func() waitfor.Outcome { return r.waiter.Until(t.Context(), other, wait) })
		assert.Zero(t, took, "beyond the budget, Poll acts as Reschedule")
		assert.Equal(t, time.Second, r.requeue(out))

		steps.Wait()
		assert.True(t, pass.Commit(t.Context()).Met())
		assert.True(t, r.waiter.Until(t.Context(), other, wait).Met(), "the budget is free again")
	})
}
