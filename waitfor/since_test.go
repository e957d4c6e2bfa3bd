package waitfor_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

func TestTheTimeoutCountsFromSince(t *testing.T) {
	for _, mode := range modes(24 * time.Hour) {
		for _, store := range []waitfor.Store{waitfor.StoreStatus, waitfor.StoreAnnotation, waitfor.StoreMemory} {
			for _, age := range []time.Duration{45 * time.Minute, -time.Second} { // The API server's clock may be ahead.
				synctest.Test(t, func(t *testing.T) {
					r := newRig(t, waitfor.WithStore(store), waitfor.WithPollBudget(0))
					wait := waitfor.Wait{Name: "A", For: fixed(condition.Pending), Mode: mode, Timeout: time.Hour, Since: time.Now().Add(-age)}
					r.until(wait)
					version := r.owner().ResourceVersion
					r.until(wait)
					assert.Equal(t, version, r.owner().ResourceVersion)

					time.Sleep(time.Hour - age - time.Minute)
					r.restart()
					assert.Equal(t, time.Minute, r.requeue(r.until(wait)), mode)
					time.Sleep(time.Minute)
					assert.ErrorIs(t, errorOf(r.until(wait)), waitfor.ErrTimedOut, mode)
				})
			}
		}
	}
}

func TestOneCheckDecidesAWaitThatBeginsAfterItsDeadline(t *testing.T) {
	for _, mode := range modes(time.Second) {
		for _, state := range []condition.State{condition.Met, condition.Pending} {
			r, d := newRig(t), &dial{state: state}
			out := r.until(waitfor.Wait{Name: "A", For: d.subject(), Mode: mode, Timeout: time.Minute, Since: time.Now().Add(-time.Hour)})
			assert.Equal(t, [2]bool{state == condition.Met, state != condition.Met}, [2]bool{out.Met(), out.TimedOut()}, mode)
			assert.Equal(t, 1, d.calls)
		}
	}
}

func TestTheDeadlineFollowsSinceAndPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pausedBySpec)
		wait := waitfor.Wait{Name: "A", For: fixed(condition.Pending), Timeout: time.Hour, Since: time.Now().Add(-2 * time.Hour)}
		assert.True(t, r.until(wait).TimedOut())
		wait.Since = time.Now().Add(-time.Minute)
		assert.Equal(t, 59*time.Minute, r.requeue(r.until(wait)))

		r.suspend(true)
		r.until(wait)
		time.Sleep(5 * time.Hour)
		r.suspend(false)
		for range 2 {
			r.restart()
			assert.Equal(t, 59*time.Minute, r.requeue(r.until(wait)))
		}
	})
}

func TestASinceThatIsAlwaysNowCausesNoLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for range 10 {
			r.until(waitfor.Wait{Name: "A", For: fixed(condition.Pending), Timeout: time.Hour, Since: time.Now()})
			time.Sleep(time.Second)
		}
		assert.LessOrEqual(t, r.writes, 1)
	})
}
