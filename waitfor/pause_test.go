package waitfor_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

var (
	pausedBySpec       = waitfor.WithPause(func(o client.Object) bool { return o.(*App).Spec.Suspend })
	pausedByAnnotation = waitfor.WithPause(func(o client.Object) bool { return o.GetAnnotations()["paused"] == "true" })
	pausedByText       = waitfor.WithPause(func(o client.Object) bool { return o.(*App).Spec.Data["state"] == "Unmanaged" })
)

func (r *rig) unmanage(paused bool) {
	state := map[bool]string{true: "Unmanaged", false: "Managed"}[paused]
	r.editSpec(func(spec *ownerv1.OwnerSpec) { spec.Data = map[string]string{"state": state} })
}

func (r *rig) suspend(paused bool) {
	r.editSpec(func(spec *ownerv1.OwnerSpec) { spec.Suspend = paused })
}

func (r *rig) annotate(paused bool) {
	owner := r.owner()
	if owner.Annotations = nil; paused {
		owner.Annotations = map[string]string{"paused": "true"}
	}
	require.NoError(r.t, r.client.Update(r.t.Context(), owner))
}

// pauses has the usual ways to pause an owner.
var pauses = []struct {
	option waitfor.Option
	set    func(*rig, bool)
}{{pausedBySpec, (*rig).suspend}, {pausedByAnnotation, (*rig).annotate}, {pausedByText, (*rig).unmanage}}

func TestAPauseStopsTheClocks(t *testing.T) {
	for _, pause := range pauses {
		for _, mode := range modes(4 * time.Minute) {
			synctest.Test(t, func(t *testing.T) {
				r, d := newRig(t, pause.option, waitfor.WithPollBudget(0)), &dial{state: condition.Pending}
				wait := waitfor.Wait{Name: "A", For: d.subject(), Mode: mode, Timeout: 10 * time.Minute}
				next := r.requeue(r.until(wait))
				time.Sleep(time.Minute)

				pause.set(r, true)
				for range 3 {
					out := r.until(wait)
					assert.False(t, out.Proceed())
					assert.Zero(t, r.requeue(out))
					time.Sleep(time.Hour)
					r.restart()
				}
				assert.Equal(t, waitfor.ReasonPaused, r.stored("A").Reason)
				assert.Contains(t, r.stored("A").Message, "the owner is paused")
				assert.Equal(t, 1, d.calls)

				pause.set(r, false)
				assert.Equal(t, next-time.Minute, r.requeue(r.until(wait)), mode)
				time.Sleep(9*time.Minute - time.Millisecond)
				assert.False(t, r.until(wait).TimedOut(), mode)
				time.Sleep(time.Millisecond)
				assert.True(t, r.until(wait).TimedOut(), mode)
			})
		}
	}
}

func TestNothingOfAPausedOwnerProceeds(t *testing.T) {
	for _, pause := range pauses {
		synctest.Test(t, func(t *testing.T) {
			r, d := newRig(t, pause.option), &dial{state: condition.Met}
			gate := waitfor.Wait{Name: "Gate", For: d.subject(), Once: true}
			optional := waitfor.Wait{Name: "Optional", For: fixed(condition.Failed), OnTimeout: waitfor.Proceed()}
			require.True(t, r.until(gate, optional).Proceed())

			pause.set(r, true)
			d.state = condition.Pending
			for _, waits := range [][]waitfor.Wait{{gate}, {optional}, nil} {
				assert.False(t, r.until(waits...).Proceed())
			}
			assert.Equal(t, metav1.ConditionTrue, r.stored("Gate").Status, "others may be relying on it")

			pause.set(r, false)
			optional.For = fixed(condition.Pending)
			assert.True(t, r.until(gate, optional).Proceed(), "Once and the release have lasted")
		})
	}
}

func TestAPauseReachesTheWaitsThatAnEarlyReturnSkips(t *testing.T) {
	for _, pause := range pauses {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, pause.option)
			reconcile := func() waitfor.Outcome {
				if out := r.until(waitfor.Wait{Name: "First", For: fixed(condition.Met)}); !out.Proceed() {
					return out
				}
				return r.until(waitfor.Wait{Name: "Second", For: fixed(condition.Pending), Timeout: 10 * time.Minute})
			}
			reconcile()
			time.Sleep(time.Minute)
			pause.set(r, true)
			reconcile()
			assert.Equal(t, waitfor.ReasonPaused, r.stored("Second").Reason)

			time.Sleep(time.Hour)
			r.restart()
			pause.set(r, false)
			assert.Equal(t, 9*time.Minute, r.requeue(reconcile()))
		})
	}
}

func TestASpecThatChangesDuringAPauseStartsTheWaitAfresh(t *testing.T) {
	for _, pause := range pauses {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, pause.option)
			wait := waitfor.Wait{Name: "A", For: fixed(condition.Pending), Timeout: 10 * time.Minute}
			r.until(wait)
			time.Sleep(time.Minute)
			pause.set(r, true)
			r.until(wait)
			r.editSpec(func(spec *ownerv1.OwnerSpec) { spec.Value = "new" })
			pause.set(r, false)
			assert.Equal(t, 10*time.Minute, r.requeue(r.until(wait)))
		})
	}
}

func TestASpecThatChangesInTheUpdateThatPausesItStartsTheWaitAfresh(t *testing.T) {
	r, d := newRig(t, pausedBySpec), &dial{state: condition.Met}
	wait := waitfor.Wait{Name: "A", For: d.subject(), Once: true}
	r.until(wait)
	r.editSpec(func(spec *ownerv1.OwnerSpec) { spec.Suspend, spec.Value = true, "new" })
	r.until(wait)
	r.suspend(false)
	assert.True(t, r.until(wait).Checked())
}

func TestAPauseFunctionMayRelyOnItsFieldsBeingSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, waitfor.WithPause(func(o client.Object) bool { return o.(*App).Spec.Value[0] == 'p' }))
		wait := waitfor.Wait{Name: "A", For: fixed(condition.Pending), Timeout: 10 * time.Minute}
		for _, value := range []string{"running", "paused", "running"} {
			r.editSpec(func(spec *ownerv1.OwnerSpec) { spec.Value = value })
			r.until(wait)
			time.Sleep(time.Minute)
		}
		assert.Equal(t, 8*time.Minute, r.requeue(r.until(wait)))
	})
}

func TestAnOwnerThatIsCreatedPausedGetsItsWholeTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, d := newRig(t, pausedBySpec), &dial{}
		wait := waitfor.Wait{Name: "A", For: d.subject(), Timeout: 10 * time.Minute}
		r.suspend(true)
		r.until(wait)
		assert.Equal(t, waitfor.ReasonPaused, r.stored("A").Reason)
		assert.Zero(t, d.calls)
		time.Sleep(time.Hour)
		r.suspend(false)
		assert.Equal(t, 10*time.Minute, r.requeue(r.until(wait)))
	})
}
