package fleet

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// many is the size of a large fleet.
func many() int { return testbed.Sized(12, 50) }

func (o *operator) awaitQueueLength(want int) {
	o.fleet.t.Helper()
	testbed.Eventually(o.fleet.t, func(c *assert.CollectT) {
		assert.EqualValues(c, want, metric(c, "kubewait_rollout_queue_length", o.waiter.Name()))
	})
}

// allowLooks gives the head of the operator's queue the time to find the holder alive n more times.
func (o *operator) allowLooks(holder string, n int) {
	looks := testbed.Match{Verb: "get", Resource: "owners", Name: holder, Code: http.StatusOK}
	o.Requests.WaitFor(looks, o.Requests.Count(looks)+n, 15*time.Second)
}

// awaitCached waits until the operator's cache holds the owner as it is stored.
func (o *operator) awaitCached(name string) {
	o.fleet.t.Helper()
	testbed.Eventually(o.fleet.t, func(c *assert.CollectT) {
		stored, cached := o.fleet.owner(c, name), &ownerv1.Owner{}
		assert.NoError(c, o.GetClient().Get(o.fleet.t.Context(), client.ObjectKeyFromObject(stored), cached))
		assert.Equal(c, stored.ResourceVersion, cached.ResourceVersion)
	})
}

func TestManyOwnersTakeTurns(t *testing.T) {
	t.Parallel()
	f := newFleet(t, many())
	for i, fate := range []string{slow, slow, flaky, flaky, broken} {
		f.label(nameOf(i*many()/5+1), "fate", fate)
	}
	o := f.start()
	f.awaitReasons(map[string]int{waitfor.ReasonMet: many()})

	// All are marked pending while the first is still rolling out.
	holder := f.jam(many())
	o.awaitQueueLength(many() - 1)

	// A first run and a spec change go past the queue.
	f.patch(otherThan(holder), `{"spec":{"value":"new"}}`)
	f.create("newcomer", "0", ownerv1.OwnerSpec{})
	f.awaitRevision("v2", 2)
	o.awaitQueueLength(many() - 2)
	o.allowLooks(holder, 3)
	require.Len(t, f.journal.list(), 1)

	f.unjam()
	f.awaitRevision("v2", many()) // the newcomer, but not the broken one
	f.assertPaced(many()-1, false)
	assert.Len(t, f.awaitTurns(many()-1), many()-1, "neither a retry nor a failure takes a second turn")
	o.awaitQueueLength(0)
}

func TestTheHolderKeepsItsTurnForANewerRevision(t *testing.T) {
	t.Parallel()
	const size = 4
	f := newFleet(t, size)
	f.start()
	holder := f.jam(size)

	f.release("v3")
	f.awaitRevision("v3", size)

	runs := f.journal.list()
	require.Len(t, runs, size+1, "those in line skip v2")
	assert.Equal(t, holder, runs[1].name)
	assert.Len(t, f.awaitTurns(size), size)
}

func TestTheGateHoldsAcrossRestarts(t *testing.T) {
	t.Parallel()
	f := newFleet(t, many())
	o := f.start()
	holder := f.jam(many())

	o.Stop()
	o.awaitQueueLength(0)
	o = f.start()
	o.awaitQueueLength(many() - 1)
	o.allowLooks(holder, 3)
	require.Len(t, f.journal.list(), 1)
	assert.Equal(t, waitfor.ReasonMet, conditionOf(f.owner(t, holder), turnWait).Reason)

	f.unjam()
	for _, begun := range []int{many() / 5, 2 * many() / 5, 3 * many() / 5} {
		f.awaitRuns(begun)
		o.Stop()
		o = f.start()
	}
	f.awaitRevision("v2", many())
	f.assertPaced(many(), false)
}

func TestTheCooldownOutlastsARestart(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2)
	f.config.Cooldown = 5 * time.Second
	o := f.start()
	f.release("v2")
	f.awaitRuns(1)
	o.Stop()

	f.start()
	f.awaitRevision("v2", 2)
	f.assertPaced(2, false)
}

func TestTheGateHoldsAcrossTwoManagers(t *testing.T) {
	t.Parallel()
	everything := func(*manager.Options) {}
	for name, caches := range map[string][2]func(*manager.Options){
		"overlapping leaders": {everything, everything},
		"shards":              {shard("0"), shard("1")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, many())
			one, two := f.start(caches[0]), f.start(caches[1])
			holder := f.jam(many())
			one.allowLooks(holder, 3)
			two.allowLooks(holder, 3)
			require.Len(t, f.journal.list(), 1)

			f.unjam()
			f.awaitRevision("v2", many())
			f.assertPaced(many(), false)
		})
	}
}

func TestATurnFollowsItsHolderToAnotherShard(t *testing.T) {
	t.Parallel()
	const size = 6
	f := newFleet(t, size)
	operators := map[string]*operator{"0": f.start(shard("0")), "1": f.start(shard("1"))}
	holder := f.jam(size)

	from := f.owner(t, holder).Labels["shard"]
	f.label(holder, "shard", map[string]string{"0": "1", "1": "0"}[from])
	operators[from].allowLooks(holder, 5)
	require.Len(t, f.journal.list(), 1, "leaving a cache is not deletion")

	f.unjam()
	f.awaitRevision("v2", size)
	f.assertPaced(size, false)
	assert.Len(t, f.awaitTurns(size), size)
}

func TestADeletedHolderFreesTheGate(t *testing.T) {
	t.Parallel()
	tests := map[string]struct {
		size   int
		remove func(f *fleet, o *operator, holder string)
	}{
		"deleted": {many(), func(f *fleet, _ *operator, holder string) { f.remove(holder) }},
		"held back by a finalizer": {4, func(f *fleet, _ *operator, holder string) {
			f.patch(holder, `{"metadata":{"finalizers":["example.com/keep"]}}`)
			f.remove(holder)
		}},
		"re-created": {4, func(f *fleet, _ *operator, holder string) {
			f.remove(holder)
			f.create(holder, "0", ownerv1.OwnerSpec{})
		}},
		"re-created while the operator is down": {4, func(f *fleet, o *operator, holder string) {
			o.Stop()
			f.remove(holder)
			f.create(holder, "0", ownerv1.OwnerSpec{})
			f.start()
		}},
		"deleted out of sight": {4, func(f *fleet, o *operator, holder string) {
			o.Stop()
			for i := range 4 {
				f.label(nameOf(i), "shard", "0")
			}
			f.label(holder, "shard", "1")
			f.start(shard("0")).allowLooks(holder, 3)
			require.Len(f.t, f.journal.list(), 1)
			f.remove(holder)
		}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, tt.size)
			o := f.start()
			tt.remove(f, o, f.jam(tt.size))
			f.assertPaced(tt.size, true)
		})
	}
}

func TestAHolderThatNeverFinishesLosesItsTurn(t *testing.T) {
	t.Parallel()
	f := newFleet(t, many())
	f.config.MaxHold = 8 * time.Second
	f.jammed.Store(true)
	f.start()
	f.release("v2")

	f.awaitRuns(2)
	f.label(f.journal.list()[0].name, "asks", "again")
	f.awaitRevision("v2", many()-1)
	f.assertPaced(many(), true)
	turns := f.awaitTurns(many())
	assert.GreaterOrEqual(t, turns[1].began.Sub(turns[0].began), f.config.MaxHold)
	for _, turn := range turns[1:many()] {
		assert.NotEqual(t, turns[0].holder, turn.holder, "it goes to the back")
	}
}

func TestDeletedAndSilentWaitersHoldUpNobody(t *testing.T) {
	t.Parallel()
	const size = 8
	f := newFleet(t, size)
	o := f.start()
	holder := f.jam(size)

	// The latecomer is behind every owner that then goes or falls silent.
	late := f.create("late", "none", ownerv1.OwnerSpec{})
	f.awaitRevision("v2", 1)
	testbed.Eventually(t, func(c *assert.CollectT) {
		late = f.owner(c, late.Name)
		late.Status.Revision = "v1"
		assert.NoError(c, testbed.Client().Status().Update(t.Context(), late))
	})
	o.awaitQueueLength(size)
	for i := range size {
		switch name := nameOf(i); {
		case name == holder:
		case i%3 == 0:
			f.label(name, "fate", silent)
		default:
			f.remove(name)
		}
	}
	o.awaitQueueLength(1)

	f.unjam()
	f.awaitRevision("v2", 2)
	f.assertPaced(2, false)
	o.awaitQueueLength(0)
}

func TestEveryModeTakesTurns(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]waitfor.Mode{
		"Reschedule": waitfor.Reschedule(reschedule.Every(300 * time.Millisecond)),
		"Poll":       waitfor.Poll(300 * time.Millisecond),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const size = 6
			f := newFleet(t, size)
			f.mode = mode
			f.start()
			f.jam(size)
			f.unjam()
			f.awaitRevision("v2", size)
			f.assertPaced(size, false)
		})
	}
}

func TestALaggingCacheTakesNoSecondTurn(t *testing.T) {
	t.Parallel()
	const size = 4
	f := newFleet(t, size)
	o := f.start()
	holder := f.jam(size)
	o.awaitCached(holder)

	catchUp := o.Requests.HoldWatches(testbed.Match{Resource: "owners"})
	f.jammed.Store(false)
	testbed.Eventually(t, func(c *assert.CollectT) {
		o.waiter.Notify(client.ObjectKey{Namespace: f.ns, Name: holder}, 0)
		assert.GreaterOrEqual(c, f.journal.list()[0].tries, 20, "reconciles of the holder as it was before Done")
	})
	catchUp()
	f.awaitRevision("v2", size)
	f.assertPaced(size, false)
	assert.Len(t, f.awaitTurns(size), size)
}
