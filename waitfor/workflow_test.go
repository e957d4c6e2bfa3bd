package waitfor_test

// This file tests what workflows use of a Waiter and a Pass, beyond the API.

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func (r *rig) pass(run func(*engine.Pass)) waitfor.Outcome {
	pass := r.waiter.Begin(r.owner())
	run((*engine.Pass)(pass))
	return pass.Commit(r.t.Context())
}

func (r *rig) peek(wait waitfor.Wait, formerNames ...string) decide.State {
	return (*engine.Waiter)(r.waiter).Peek(r.owner(), engine.Wait(wait), formerNames...)
}

func TestAWaitThatIsKeptInMemoryIsStoredOnlyWhileItMustBe(t *testing.T) {
	for _, store := range storingStores {
		synctest.Test(t, func(t *testing.T) {
			r, d := newRig(t, waitfor.WithStore(store), pausedBySpec), &dial{state: condition.Pending}
			remembered := waitfor.Wait{Name: "A", For: d.subject(), Remember: time.Hour}
			once := waitfor.Wait{Name: "Once", For: fixed(condition.Met), Once: true}
			run := func(p *engine.Pass) {
				p.Until(t.Context(), engine.Wait(remembered), engine.Wait(once))
				p.KeepInMemory("A")
				p.KeepInMemory("Once")
			}
			r.pass(run)
			assert.Equal(t, waitfor.ReasonWaiting, r.peek(remembered).Reason)

			d.state = condition.Met
			r.pass(run)
			version := r.owner().ResourceVersion
			assert.True(t, r.pass(run).Met())
			r.pass(func(p *engine.Pass) { assert.Equal(t, waitfor.ReasonMet, p.State("A").Reason) })
			assert.Equal(t, version, r.owner().ResourceVersion)

			for _, paused := range []bool{true, false} {
				r.suspend(paused)
				r.pass(run)
				assert.Empty(t, r.peek(remembered).Reason)
			}
			assert.Equal(t, 2, d.calls)
			assert.True(t, r.peek(once).Once)
		})
	}
}

func TestARenamedWaitGoesOn(t *testing.T) {
	for _, store := range storingStores {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			former := waitfor.Wait{Name: "Former", For: fixed(condition.Pending), Timeout: time.Hour}
			r.until(former)
			time.Sleep(time.Minute)
			r.opts = []waitfor.Option{waitfor.WithStore(store)}
			r.restart()
			renamed := former
			renamed.Name = "A"
			assert.Equal(t, waitfor.ReasonWaiting, r.peek(renamed, "Former").Reason)
			for range 2 {
				assert.Equal(t, 59*time.Minute, r.requeue(r.pass(func(p *engine.Pass) {
					p.Rename("Former", "A")
					p.Until(t.Context(), engine.Wait(renamed))
				})))
				assert.Empty(t, r.peek(former).Reason)
				r.restart()
			}
		})
	}
}

func TestBlockedAndSetConditionsOutlastARestart(t *testing.T) {
	for _, store := range storingStores {
		r := newRig(t, waitfor.WithStore(store))
		r.pass(func(p *engine.Pass) {
			p.Block("A", "Deleted", "gone")
			p.Set(metav1.Condition{Type: "Ready", Status: "False", Reason: "Deleting"})
		})
		r.restart()
		r.pass(func(p *engine.Pass) {
			assert.Equal(t, [2]string{"Deleted", "Deleting"}, [2]string{p.State("A").Reason, p.State("Ready").Reason})
		})
	}
}

func TestPeekGoesByKeyAndGeneration(t *testing.T) {
	r := newRig(t)
	plain, keyed := waitfor.Wait{Name: "A", For: fixed(condition.Met)}, waitfor.Wait{Name: "B", For: fixed(condition.Met), Once: true, Key: "first"}
	r.until(plain, keyed)
	assert.Equal(t, waitfor.ReasonMet, r.peek(plain).Reason)
	r.editSpec(func(spec *ownerv1.OwnerSpec) { spec.Value = "new" })
	assert.Empty(t, r.peek(plain).Reason)
	assert.True(t, r.peek(keyed).Once)
	keyed.Key = "second"
	assert.Empty(t, r.peek(keyed).Reason)
}

func TestAPassTellsWhatIsStoredFromWhatIsDecided(t *testing.T) {
	r := newRig(t)
	for _, refusal := range []error{errConflict, nil} {
		r.refuse = refusal
		var pass *engine.Pass
		r.pass(func(p *engine.Pass) {
			pass = p
			p.Block("A", "Deleted", "gone")
			assert.Empty(t, p.Stored("A").Reason)
		})
		assert.Equal(t, refusal == nil, pass.IsSaved())
	}
	r.pass(func(p *engine.Pass) { assert.Equal(t, "Deleted", p.Stored("A").Reason) })
}
