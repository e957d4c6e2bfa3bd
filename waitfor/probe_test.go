package waitfor_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func TestRetryAfterOutlastsTheBackoffAndARestart(t *testing.T) {
	for _, mode := range append(modes(time.Second), waitfor.Reschedule(reschedule.Exponential(time.Second, 5*time.Second))) {
		synctest.Test(t, func(t *testing.T) {
			r, d := newRig(t, waitfor.WithPollBudget(0)), &dial{state: condition.Pending, err: waitfor.RetryAfter(10 * time.Minute)}
			wait := waitfor.Wait{Name: "A", For: waitfor.All(d.subject(), fixed(condition.Pending)), Mode: mode, Timeout: 15 * time.Minute}
			assert.Equal(t, 10*time.Minute, r.requeue(r.until(wait)), mode)
			time.Sleep(9 * time.Minute)
			r.restart()
			assert.Equal(t, time.Minute, r.requeue(r.until(wait)), mode)
			assert.Equal(t, 1, d.calls, mode)

			time.Sleep(time.Minute)
			assert.Equal(t, 5*time.Minute, r.requeue(r.until(wait)), "the deadline still holds")
			time.Sleep(5 * time.Minute)
			assert.True(t, r.until(wait).TimedOut(), mode)
		})
	}
}

func TestRetryAfterAloneIsNoFailure(t *testing.T) {
	later := waitfor.RetryAfter(time.Minute)
	for _, tc := range []struct {
		state   condition.State
		err     error
		reason  string
		requeue time.Duration
	}{
		{condition.Pending, later, waitfor.ReasonWaiting, time.Minute},
		{condition.Pending, fmt.Errorf("202: %w", later), waitfor.ReasonWaiting, time.Minute},
		{condition.Pending, errors.Join(later, waitfor.RetryAfter(time.Hour)), waitfor.ReasonWaiting, time.Hour},
		{condition.Pending, waitfor.RetryAfter(0), waitfor.ReasonWaiting, time.Second},
		{condition.Met, later, waitfor.ReasonMet, 0},
		{condition.Met, errors.Join(errors.New("429"), later), waitfor.ReasonCheckFailed, time.Minute},
		{condition.Met, fmt.Errorf("%w: %w", errors.New("429"), later), waitfor.ReasonCheckFailed, time.Minute},
		{condition.Met, waitfor.RetryAfter(-1), waitfor.ReasonCheckFailed, time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, d := newRig(t), &dial{state: tc.state, err: tc.err}
			out := r.until(waitfor.Wait{Name: "A", For: d.subject(), Mode: every(time.Millisecond), Timeout: 24 * time.Hour})
			assert.Equal(t, tc.reason, r.stored("A").Reason, tc.err)
			assert.Equal(t, tc.requeue, r.requeue(out), tc.err)
		})
	}
	assert.ErrorContains(t, waitfor.RetryAfter(-time.Second), "pass 0 or more")
}

func TestRetryAfterHoldsBackTheChecksOfAWaitThatHasEnded(t *testing.T) {
	for _, state := range []condition.State{condition.Met, condition.Failed} {
		synctest.Test(t, func(t *testing.T) {
			r, d := newRig(t), &dial{state: state, err: waitfor.RetryAfter(time.Minute)}
			wait := waitfor.Wait{Name: "A", For: d.subject()}
			for _, calls := range []int{1, 1, 2} {
				assert.Equal(t, state == condition.Met, r.until(wait).Met())
				assert.Equal(t, calls, d.calls)
				time.Sleep(30 * time.Second)
			}
		})
	}
}

func TestABlockingPollSleepsThroughRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, d := newRig(t), &dial{state: condition.Pending, err: waitfor.RetryAfter(20 * time.Second)}
		assert.True(t, r.until(waitfor.Wait{Name: "A", For: d.subject(), Mode: waitfor.Poll(time.Second), Timeout: 50 * time.Second}).TimedOut())
		assert.Equal(t, 4, d.calls, "at 0, 20 and 40 s, and at the deadline")
	})
}

func TestAnEndlessRescheduleKeepsItsPaceOnceItsDelayHasStoppedGrowing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, d := newRig(t), &dial{state: condition.Pending}
		wait := waitfor.Wait{Name: "A", For: d.subject(), Mode: waitfor.Reschedule(reschedule.Exponential(time.Minute, 4*time.Minute)), Timeout: waitfor.Forever}
		for attempt := range 100 {
			delay := r.requeue(r.until(wait))
			assert.Equal(t, time.Minute<<min(attempt, 2), delay)
			time.Sleep(delay / 2)
			assert.False(t, r.until(wait).Checked(), "an early reconcile is still no attempt")
			time.Sleep(delay / 2)
		}
		assert.Equal(t, 100, d.calls)

		r.restart()
		assert.Equal(t, 4*time.Minute, r.requeue(r.until(wait)))
		time.Sleep(4 * time.Minute)
		d.state = condition.Met
		assert.True(t, r.until(wait).Met())
		assert.Equal(t, waitfor.ReasonMet, r.stored("A").Reason)
	})
}

func TestOverdueAttemptsAreSpreadByJitterButNotPastTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff := reschedule.Every(10 * time.Minute)
		backoff.Jitter = 0.5
		for timeout, latest := range map[time.Duration]time.Duration{24 * time.Hour: 5 * time.Minute, 61 * time.Minute: time.Minute} {
			minutes := map[time.Duration]bool{}
			for range 60 {
				r, d := newRig(t), &dial{}
				wait := waitfor.Wait{Name: "A", For: d.subject(), Mode: waitfor.Reschedule(backoff), Timeout: timeout}
				r.until(wait)
				time.Sleep(time.Hour)
				r.restart()
				delay := r.requeue(r.until(wait))
				assert.LessOrEqual(t, delay, latest+time.Millisecond)
				minutes[delay.Truncate(latest/5)] = true
				time.Sleep(delay)
				r.until(wait)
				assert.Equal(t, 2, d.calls, "the attempt is put off only once")
			}
			assert.Greater(t, len(minutes), 1)
		}
	})
}
