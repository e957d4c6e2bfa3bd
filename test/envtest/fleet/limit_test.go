package fleet

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func TestLimitEndsAControllersRetries(t *testing.T) {
	t.Parallel()
	s, name := newSpace(t), controllerName()
	mgr := testbed.NewManager(t, s.ns)
	var tries, giveUps atomic.Int64
	inner := reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		tries.Add(1)
		owner := &ownerv1.Owner{}
		if err := mgr.GetClient().Get(ctx, req.NamespacedName, owner); err != nil {
			return reconcile.Result{}, err
		}
		if owner.Spec.Value == "panic" {
			panic("boom")
		}
		return reconcile.Result{}, errors.New("broken")
	})
	require.NoError(t, ctrl.NewControllerManagedBy(mgr).Named(name).For(&ownerv1.Owner{}).Complete(
		reschedule.Limit(inner, 3,
			reschedule.WithName(name),
			reschedule.WithObject(mgr.GetCache(), &ownerv1.Owner{}),
			reschedule.OnGiveUp(func(context.Context, reconcile.Request, error) { giveUps.Add(1) }))))
	mgr.Run()

	steps := []struct {
		name                   string
		act                    func()
		tries, giveUps, counts int
	}{
		{"a budget", func() { s.create("a", "0", ownerv1.OwnerSpec{}) }, 3, 1, 1},
		{"one try for an event", func() { s.label("a", "touched", "yes") }, 4, 1, 1},
		{"a budget for a generation", func() { s.patch("a", `{"spec":{"value":"new"}}`) }, 7, 2, 1},
		{"one try for a panic", func() { s.patch("a", `{"spec":{"value":"panic"}}`) }, 8, 3, 1},
		{"one try for an unignored NotFound", func() { s.remove("a") }, 9, 3, 0},
		{"a budget for a namesake", func() { s.create("a", "0", ownerv1.OwnerSpec{}) }, 12, 4, 1},
	}
	for i, step := range steps {
		step.act()
		// The controller schedules no retry for an error that it counts as terminal.
		testbed.Eventually(t, func(c *assert.CollectT) {
			assert.EqualValues(c, i+1, metric(c, "controller_runtime_terminal_reconcile_errors_total", name))
		}, step.name)
		assert.EqualValues(t, step.tries, tries.Load(), step.name)
		assert.EqualValues(t, step.giveUps, giveUps.Load(), step.name)
		assert.EqualValues(t, step.giveUps, metric(t, "kubewait_limit_give_ups_total", name), step.name)
		assert.EqualValues(t, step.counts, metric(t, "kubewait_limit_failing_objects", name), step.name)
	}
	assert.Len(t, mgr.Log.Lines(`"Giving up"`, "panic: boom", "limit_test.go"), 1)
}

func TestLimitCountsOnlyConsecutiveFailuresOfOneObject(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	mgr := testbed.NewManager(t, s.ns)
	// Each f fails, and each w is a wait that is not met yet. Under a limit of three,
	// the scripts run to their ends only if counts are apart and a wait clears them.
	scripts := map[string]string{"a": "ffwffwwwwff", "b": "fwffwff"}
	played := map[string]int{}
	runLimited(t, mgr, controller.Options{}, func(ctx context.Context, w *waitfor.Waiter, owner *ownerv1.Owner) (reconcile.Result, error) {
		script, at := scripts[owner.Name], played[owner.Name]
		played[owner.Name]++
		if at < len(script) && script[at] == 'f' {
			return reconcile.Result{}, errors.New("flaky")
		}
		state := condition.Met
		if at < len(script) {
			state = condition.Pending
			w.Notify(client.ObjectKeyFromObject(owner), 0)
		}
		return w.Until(ctx, owner, waitfor.Wait{Name: "Played", Timeout: time.Hour,
			For: waitfor.Probe("script", func(context.Context) (condition.Verdict, error) { return condition.Verdict{State: state}, nil }),
		}).Result()
	})

	for name := range scripts {
		s.create(name, "0", ownerv1.OwnerSpec{})
	}
	for name := range scripts {
		s.awaitReason(name, "Played", waitfor.ReasonMet)
	}
	assert.Empty(t, mgr.Log.Lines(`"Giving up"`))
	assert.Len(t, mgr.Log.Lines(`"Retrying after a failure"`, `"failures"=1`), 6)
	assert.Len(t, mgr.Log.Lines(`"Retrying after a failure"`, `"failures"=2`), 5)
}

func TestPastTheLimitAResyncEarnsOneTry(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	mgr := testbed.NewManager(t, s.ns, func(o *manager.Options) { o.Cache.SyncPeriod = new(time.Second) })
	runLimited(t, mgr, controller.Options{}, func(context.Context, *waitfor.Waiter, *ownerv1.Owner) (reconcile.Result, error) {
		return reconcile.Result{}, errors.New("broken")
	})
	s.create("a", "0", ownerv1.OwnerSpec{})

	testbed.Eventually(t, func(c *assert.CollectT) {
		assert.NotEmpty(c, mgr.Log.Lines(`"Reconciler error"`, "terminal error: giving up at failure 5: broken"))
	})
	assert.Len(t, mgr.Log.Lines(`"Retrying after a failure"`), 2)
	assert.Len(t, mgr.Log.Lines(`"Giving up"`, `"error"="giving up at failure 3: broken"`), 1)
}
