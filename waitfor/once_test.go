package waitfor_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func TestOnceStaysMetUntilItsKeyChanges(t *testing.T) {
	for _, mode := range modes(time.Second) {
		synctest.Test(t, func(t *testing.T) {
			r, d := newRig(t, waitfor.WithPollBudget(0)), &dial{state: condition.Met}
			wait := waitfor.Wait{Name: "A", For: d.subject(), Mode: mode, Timeout: time.Minute, Once: true, Key: "first"}
			assert.True(t, r.until(wait).Met())
			d.state = condition.Pending
			time.Sleep(time.Hour)
			r.restart()
			out := r.until(wait)
			assert.Equal(t, [2]bool{true, false}, [2]bool{out.Met(), out.Checked()}, mode)
			assert.Zero(t, r.requeue(out))

			r.editSpec(func(spec *ownerv1.OwnerSpec) { spec.Value = "new" })
			assert.True(t, r.until(wait).Met(), mode)
			assert.EqualValues(t, 2, r.stored("A").ObservedGeneration)
			assert.Equal(t, 1, d.calls)

			wait.Key = "second"
			assert.False(t, r.until(wait).Met(), mode)
		})
	}
}

func TestOnceWithNoKeyLastsForAGeneration(t *testing.T) {
	r, d := newRig(t), &dial{state: condition.Met}
	wait := waitfor.Wait{Name: "A", For: d.subject(), Once: true}
	r.until(wait)
	d.state = condition.Pending
	assert.True(t, r.until(wait).Met())
	r.editSpec(func(spec *ownerv1.OwnerSpec) { spec.Value = "new" })
	assert.False(t, r.until(wait).Met())
}

func TestAWaitThatLosesOnceIsCheckedAgain(t *testing.T) {
	r, d := newRig(t), &dial{state: condition.Met}
	r.until(waitfor.Wait{Name: "A", For: d.subject(), Once: true})
	d.state = condition.Pending
	assert.False(t, r.until(waitfor.Wait{Name: "A", For: d.subject()}).Met())
}
