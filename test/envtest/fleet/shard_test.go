package fleet

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func (s space) runShards(wait func(shard string, owner *ownerv1.Owner) waitfor.Wait) {
	for _, name := range []string{"0", "1"} {
		runLimited(s.t, testbed.NewManager(s.t, s.ns, shard(name)), controller.Options{},
			func(ctx context.Context, w *waitfor.Waiter, owner *ownerv1.Owner) (reconcile.Result, error) {
				return w.Until(ctx, owner, wait(name, owner)).Result()
			})
	}
}

func TestShardsShareOwnersAndLoseNoWait(t *testing.T) {
	t.Parallel()
	const size = 24
	s := newSpace(t)
	s.runShards(func(_ string, owner *ownerv1.Owner) waitfor.Wait { return s.targetExists(owner, time.Hour) })
	for i := range size {
		s.create(nameOf(i), fmt.Sprint(i%2), ownerv1.OwnerSpec{Target: nameOf(i)})
	}

	for i := range size {
		name, home, away := nameOf(i), fmt.Sprint(i%2), fmt.Sprint(1-i%2)
		s.awaitReason(name, "Target", waitfor.ReasonWaiting)
		switch i / 2 % 4 {
		case 0:
			s.createTarget(name)
		case 1:
			s.label(name, "shard", away)
			s.createTarget(name)
		case 2:
			s.label(name, "shard", away)
			s.label(name, "shard", home)
			s.createTarget(name)
		case 3:
			s.label(name, "shard", "none")
			s.createTarget(name)
			s.label(name, "shard", away)
		}
	}
	for i := range size {
		s.awaitReason(nameOf(i), "Target", waitfor.ReasonMet)
	}
}

func TestAMovedWaitKeepsItsDeadlineAndAttempts(t *testing.T) {
	t.Parallel()
	const timeout = 15 * time.Second
	s := newSpace(t)
	var (
		mu       sync.Mutex
		attempts = map[string][]int{} // shard → the stored count at each of its checks
	)
	s.runShards(func(shard string, owner *ownerv1.Owner) waitfor.Wait {
		stored, _ := reschedule.ProgressOf(conditionOf(owner, "Never"))
		return waitfor.Wait{
			Name: "Never", Mode: waitfor.Reschedule(reschedule.Every(300 * time.Millisecond)), Timeout: timeout,
			For: waitfor.Probe("never", func(context.Context) (condition.Verdict, error) {
				mu.Lock()
				defer mu.Unlock()
				attempts[shard] = append(attempts[shard], stored.Attempt)
				return condition.Verdict{State: condition.Pending}, nil
			}),
		}
	})
	s.create("a", "0", ownerv1.OwnerSpec{})
	var before reschedule.Progress
	testbed.Eventually(t, func(c *assert.CollectT) {
		before, _ = reschedule.ProgressOf(conditionOf(s.owner(c, "a"), "Never"))
		assert.GreaterOrEqual(c, before.Attempt, 3)
	})

	s.label("a", "shard", "1")
	after, _ := reschedule.ProgressOf(s.awaitReason("a", "Never", waitfor.ReasonTimedOut))

	assert.Equal(t, before.Since, after.Since)
	assert.GreaterOrEqual(t, time.Since(before.Since), timeout)
	mu.Lock()
	defer mu.Unlock()
	require.NotEmpty(t, attempts["1"])
	assert.IsNonDecreasing(t, append(attempts["0"], attempts["1"]...))
	assert.Greater(t, after.Attempt, attempts["1"][0])
}

func TestAMovedPollEndsAtOnceAndGoesOnInItsNewShard(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	var ready atomic.Bool
	checks := map[string]*atomic.Int64{"0": {}, "1": {}}
	s.runShards(func(shard string, owner *ownerv1.Owner) waitfor.Wait {
		return waitfor.Wait{
			Name: "Healthy", Mode: waitfor.Poll(50 * time.Millisecond), Timeout: time.Hour,
			For: waitfor.Probe("health", func(context.Context) (condition.Verdict, error) {
				if checks[shard].Add(1); ready.Load() || owner.Name == "bystander" {
					return condition.Verdict{State: condition.Met}, nil
				}
				return condition.Verdict{State: condition.Pending}, nil
			}),
		}
	})
	s.create("a", "0", ownerv1.OwnerSpec{})
	before, _ := reschedule.ProgressOf(s.awaitReason("a", "Healthy", waitfor.ReasonWaiting))

	s.label("a", "shard", "1")
	s.create("bystander", "0", ownerv1.OwnerSpec{})
	s.awaitReason("bystander", "Healthy", waitfor.ReasonMet) // by the old shard's only worker
	testbed.Eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, checks["1"].Load(), int64(3)) })

	after, _ := reschedule.ProgressOf(s.awaitReason("a", "Healthy", waitfor.ReasonWaiting))
	assert.Equal(t, before.Since, after.Since)
	ready.Store(true)
	s.awaitReason("a", "Healthy", waitfor.ReasonMet)
}

func TestOwnersInLineMoveBetweenShardsAndKeepTheirTurn(t *testing.T) {
	t.Parallel()
	const size = 10
	f := newFleet(t, size)
	one, two := f.start(shard("0")), f.start(shard("1"))
	holder := f.jam(size)

	for i := range size {
		if nameOf(i) != holder {
			f.label(nameOf(i), "shard", "1")
		}
	}
	one.awaitQueueLength(0)
	two.awaitQueueLength(size - 1)

	f.unjam()
	f.awaitRevision("v2", size)
	f.assertPaced(size, false)
}

// bounce moves an owner out of shard "0" and back, and returns once it has been reconciled there.
func (o *operator) bounce(name, round string) {
	o.fleet.label(name, "shard", "1")
	o.fleet.patch(name, fmt.Sprintf(`{"metadata":{"labels":{"shard":"0","round":%q}}}`, round))
	testbed.Eventually(o.fleet.t, func(c *assert.CollectT) {
		handled, _ := o.handled.Load(name)
		assert.Equal(c, round, handled)
	})
}

func TestAnOwnerThatIsBackBeforeTheWaiterHearsItLeft(t *testing.T) {
	t.Parallel()
	t.Run("keeps its watch", func(t *testing.T) {
		t.Parallel()
		f, lag := newFleet(t, 0), newLag()
		o := f.newOperator(testbed.NewManager(t, f.ns, shard("0"), lag.install))
		o.run(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
			return o.waiter.Until(ctx, owner, f.targetExists(owner, time.Hour)).Result()
		})
		f.create("a", "0", ownerv1.OwnerSpec{Target: "target"})
		f.awaitReason("a", "Target", waitfor.ReasonWaiting)

		lag.during(func() { o.bounce("a", "1") })

		f.createTarget("target")
		f.awaitReason("a", "Target", waitfor.ReasonMet)
	})
	t.Run("keeps a place in line", func(t *testing.T) {
		t.Parallel()
		const size = 4
		f, lag := newFleet(t, size), newLag()
		for i := range size {
			f.label(nameOf(i), "shard", "0")
		}
		o := f.start(shard("0"), lag.install)
		holder := f.jam(size)

		// The second time it is at the back, where no timer is about to wake it.
		for _, round := range []string{"1", "2"} {
			lag.during(func() { o.bounce(otherThan(holder), round) })
			o.awaitQueueLength(size - 1)
		}

		f.unjam()
		f.awaitRevision("v2", size)
		f.assertPaced(size, false)
	})
}
