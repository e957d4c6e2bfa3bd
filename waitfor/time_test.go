package waitfor_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func TestTimeWakesItsOwnerOnceAndSpendsNoAttempt(t *testing.T) {
	oneAttempt := reschedule.Every(time.Second)
	oneAttempt.MaxAttempts = 1
	for _, mode := range append(modes(time.Second), waitfor.Reschedule(oneAttempt)) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, waitfor.WithPollBudget(0))
			wait := waitfor.Wait{Name: "A", For: waitfor.Time(time.Now().Add(time.Hour)), Mode: mode, Timeout: 2 * time.Hour}
			assert.Equal(t, time.Hour, r.requeue(r.until(wait)), mode)
			time.Sleep(time.Hour - time.Millisecond)
			assert.Equal(t, time.Millisecond, r.requeue(r.until(wait)), mode)
			assert.Zero(t, r.progress().Attempt, mode)
			time.Sleep(time.Millisecond)
			assert.True(t, r.until(wait).Met(), mode)
		})
	}
}

func TestABlockingPollSleepsUntilTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, at := newRig(t), time.Now().Add(2500*time.Millisecond)
		assert.True(t, r.until(waitfor.Wait{Name: "A", For: waitfor.Time(at), Mode: waitfor.Poll(time.Second), Timeout: time.Minute}).Met())
		assert.Equal(t, at, time.Now())
	})
}

func TestTheDeadlineComesBeforeALaterTime(t *testing.T) {
	for _, mode := range modes(time.Second) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, waitfor.WithPollBudget(0))
			wait := waitfor.Wait{Name: "A", For: waitfor.Time(time.Now().Add(time.Hour)), Mode: mode, Timeout: time.Minute}
			assert.Equal(t, time.Minute, r.requeue(r.until(wait)), mode)
			time.Sleep(time.Minute)
			assert.True(t, r.until(wait).TimedOut(), mode)
		})
	}
}

func TestATimeInAGroupCutsALongBackoffShort(t *testing.T) {
	for _, mode := range modes(time.Hour) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, waitfor.WithPollBudget(0))
			soon, later := waitfor.Time(time.Now().Add(time.Minute)), waitfor.Time(time.Now().Add(2*time.Minute))
			either := waitfor.Wait{Name: "A", For: waitfor.Any(fixed(condition.Pending), later, soon), Mode: mode, Timeout: 24 * time.Hour}
			both := waitfor.Wait{Name: "B", For: waitfor.All(fixed(condition.Met), later, soon), Mode: mode, Timeout: 24 * time.Hour}
			assert.Equal(t, time.Minute, r.requeue(r.until(either)), mode)
			assert.Equal(t, 2*time.Minute, r.requeue(r.until(both)), mode)
			time.Sleep(time.Minute)
			assert.True(t, r.until(either).Met(), mode)
			assert.False(t, r.until(both).Met(), mode)
			time.Sleep(time.Minute)
			assert.True(t, r.until(both).Met(), mode)
		})
	}
}
