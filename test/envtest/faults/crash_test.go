package faults

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/internal/testbed"
)

// An owner lives its life once for each write in it. The operator is killed at
// that write, either before the server has it or before the reply is back.
func TestOperatorKilledAtEachWrite(t *testing.T) {
	t.Parallel()
	sweeps := crowd{t: t}
	defer sweeps.wait()
	for _, r := range sized([]role{inWorkflow, awaitObject, polled, expiring, counted}, allRoles[:len(allRoles)-1]) {
		for when, loss := range map[string]testbed.Fault{"before": testbed.Drop(), "after": testbed.LoseReply()} {
			sweeps.run(r.name+"/"+when, func(t *testing.T) {
				kills := 0
				for killed := true; killed && !t.Failed(); {
					killed = false
					t.Run(fmt.Sprint("write ", kills+1), func(t *testing.T) { killed = liveWithCrash(t, r, kills+1, loss) })
					if killed {
						kills++
					}
				}
				t.Logf("killed at %d writes", kills)
				assert.GreaterOrEqual(t, kills, 2, "a wait is saved at its start and at its end")
			})
		}
	}
}

// liveWithCrash reports false if the life had fewer than n writes.
func liveWithCrash(t *testing.T, r role, n int, loss testbed.Fault) bool {
	w := newWorld(t, setup{})
	w.revive()
	first := w.operators[0]
	var count atomic.Int64
	first.Requests.Intercept(writes, func(ctx context.Context, request testbed.Request, send testbed.Send) (*http.Response, error) {
		if count.Add(1) != int64(n) {
			return send()
		}
		defer first.kill()
		return loss(ctx, request, send)
	})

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
	w.awaitSilence(sized(interval, time.Second))
	w.assertNoOrphans()
	return count.Load() >= int64(n)
}
