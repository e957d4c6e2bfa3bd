package fleet

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// runLimited starts a controller with one worker, under Limit.
func runLimited(t *testing.T, mgr *testbed.Manager, options controller.Options, r func(context.Context, *waitfor.Waiter, *ownerv1.Owner) (reconcile.Result, error)) {
	waiter, err := waitfor.New(mgr, controllerName())
	require.NoError(t, err)
	inner := ownerFunc(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
		return r(ctx, waiter, owner)
	})
	require.NoError(t, ctrl.NewControllerManagedBy(mgr).Named(waiter.Name()).For(&ownerv1.Owner{}).
		WatchesRawSource(waiter).WithOptions(options).
		Complete(reschedule.Limit(reconcile.AsReconciler(mgr.GetClient(), inner), 3)))
	mgr.Run()
}

// targetExists waits for the ConfigMap that the owner's spec names.
func (s space) targetExists(owner *ownerv1.Owner, timeout time.Duration) waitfor.Wait {
	return waitfor.Wait{
		Name:    "Target",
		For:     waitfor.Object(&corev1.ConfigMap{ObjectMeta: s.meta(owner.Spec.Target)}, condition.Exists()),
		Timeout: timeout,
	}
}

func (s space) createTarget(name string) {
	require.NoError(s.t, testbed.Client().Create(s.t.Context(), &corev1.ConfigMap{ObjectMeta: s.meta(name)}))
}

func TestChangesMadeWhileDownAreHandledAtStart(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	start := func() *testbed.Manager {
		mgr := testbed.NewManager(t, s.ns)
		runLimited(t, mgr, controller.Options{}, func(ctx context.Context, w *waitfor.Waiter, owner *ownerv1.Owner) (reconcile.Result, error) {
			return w.Until(ctx, owner, s.targetExists(owner, time.Hour)).Result()
		})
		return mgr
	}
	s.createTarget("present")
	mgr := start()
	for _, name := range []string{"edited", "satisfied", "still-waiting"} {
		s.create(name, "0", ownerv1.OwnerSpec{Target: name})
		s.awaitReason(name, "Target", waitfor.ReasonWaiting)
	}
	mgr.Stop()

	s.create("created", "0", ownerv1.OwnerSpec{Target: "present"})
	s.patch("edited", `{"spec":{"target":"present"}}`)
	s.createTarget("satisfied")
	start()
	for _, name := range []string{"created", "edited", "satisfied"} {
		s.awaitReason(name, "Target", waitfor.ReasonMet)
	}
	s.createTarget("still-waiting")
	s.awaitReason("still-waiting", "Target", waitfor.ReasonMet)
}

func TestResumedWaitsOvertakeTheInitialList(t *testing.T) {
	t.Parallel()
	size := testbed.Sized(120, 400)
	fillers := int64(size * 17 / 20)
	s := newSpace(t)
	// Each role recurs, since the order of the initial list is not promised.
	roles := map[int]string{0: "event", 1: "deadline", 2: "requeue"}
	waits := func(owner *ownerv1.Owner) bool { return owner.Spec.Value == "event" || owner.Spec.Value == "deadline" }

	first := testbed.NewManager(t, s.ns)
	runLimited(t, first, controller.Options{}, func(ctx context.Context, w *waitfor.Waiter, owner *ownerv1.Owner) (reconcile.Result, error) {
		if !waits(owner) {
			return reconcile.Result{}, nil
		}
		return w.Until(ctx, owner, s.targetExists(owner, time.Hour)).Result()
	})
	for i := range size {
		if owner := s.create(nameOf(i), "0", ownerv1.OwnerSpec{Value: roles[i%20], Target: nameOf(i)}); waits(owner) {
			s.awaitReason(owner.Name, "Target", waitfor.ReasonWaiting)
		}
	}
	first.Stop()

	var (
		backlog  atomic.Int64
		hurry    atomic.Bool
		timeouts = map[string]time.Duration{} // of the owners that have resumed
		left     sync.Map                     // role → the backlog when its first owner came back
	)
	backlog.Store(fillers)
	runLimited(t, testbed.NewManager(t, s.ns), controller.Options{UsePriorityQueue: new(true)},
		func(ctx context.Context, w *waitfor.Waiter, owner *ownerv1.Owner) (reconcile.Result, error) {
			role := owner.Spec.Value
			_, resumed := timeouts[owner.Name]
			if !resumed {
				timeouts[owner.Name] = time.Hour
			}
			switch {
			case role == "":
				if !hurry.Load() {
					time.Sleep(200 * time.Millisecond) // stands for a reconcile's work
				}
				backlog.Add(-1)
				return reconcile.Result{}, nil
			case role == "requeue" && resumed:
				left.LoadOrStore(role, backlog.Load())
				return reconcile.Result{}, nil
			case role == "requeue":
				return reconcile.Result{RequeueAfter: time.Millisecond}, nil
			case role == "deadline" && !resumed:
				stored, _ := reschedule.ProgressOf(conditionOf(owner, "Target"))
				timeouts[owner.Name] = time.Since(stored.Since) + time.Second
			}

			// Resuming writes nothing, so no event of the owner's own raises its priority.
			out := w.Until(ctx, owner, s.targetExists(owner, timeouts[owner.Name]))
			if resumed && (out.Met() || out.TimedOut()) {
				left.LoadOrStore(role, backlog.Load())
			}
			if role == "event" && !resumed {
				return reconcile.Result{}, testbed.Client().Create(ctx, &corev1.ConfigMap{ObjectMeta: s.meta(owner.Name)})
			}
			return out.Result()
		})

	backlogAt := func(role string) (n any) {
		testbed.Eventually(t, func(c *assert.CollectT) {
			n, _ = left.Load(role)
			assert.NotNil(c, n, role)
		})
		return n
	}
	assert.Positive(t, backlogAt("event"))
	assert.Positive(t, backlogAt("deadline"))
	hurry.Store(true)
	assert.Zero(t, backlogAt("requeue"), "the control: a plain RequeueAfter waits for the whole list")
}
