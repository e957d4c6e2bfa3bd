//go:build !race

package waitfor_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

func TestAMetWaitWithNothingToWriteAllocatesLittle(t *testing.T) {
	r := newRig(t)
	owner, wait := r.owner(), waitfor.Wait{Name: "A", For: fixed(condition.Met), CheckTimeout: waitfor.Forever}
	owner.UID = "as-in-a-cluster"
	assert.NoError(t, r.client.Update(t.Context(), owner))
	allocations := testing.AllocsPerRun(100, func() {
		if !r.waiter.Until(t.Context(), owner, wait).Met() {
			t.Fatal("the wait is not met")
		}
	})
	assert.LessOrEqual(t, allocations, 2.0, "the message and the outcome")
	assert.LessOrEqual(t, r.writes, 1)
}
