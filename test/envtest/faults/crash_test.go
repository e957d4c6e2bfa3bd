package faults

import (
	"testing"
	"time"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waittest"
)

// An owner lives its life twice for each write in it. The operator is killed at
// that write, either before the server has it or before the reply is back.
// The quick form samples the roles and the writes.
func TestOperatorKilledAtEachWrite(t *testing.T) {
	t.Parallel()
	for _, r := range testbed.Sized([]role{inWorkflow, awaitObject, polled, expiring, counted, stable, metOnce}, append([]role{inWorkflow}, waitRoles...)) {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			waittest.KillAtEachWrite(t, func(t testing.TB) { live(t, r) }, waittest.Parallel(4), waittest.Sample(testbed.Sized(3, 0)))
		})
	}
}

func live(t testing.TB, r role) {
	w, op := newSweptWorld(t, setup{})
	w.create(r)
	if !r.runsOut() {
		w.awaitStanding(r.name, "the wait begins", standing.inProgress)
		w.release(r.name)
	}
	w.awaitEnds()
	if r.workflow {
		w.delete(r.name)
		w.awaitEnds()
	}
	if r.once {
		w.tryToReopen(r.name)
		op.Restart()
	}
	op.Settles(testbed.Sized(interval, 500*time.Millisecond))
	w.assertNoOrphans()
}
