package waits

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func goroutine() string { return strings.Fields(string(debug.Stack()))[1] }

func TestPollBlocksTheCallersGoroutineUntilItIsMet(t *testing.T) {
	s := newSpace(t)
	var calls atomic.Int32
	op := s.start(setup{filtered: true, reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
		caller := goroutine()
		out := w.Until(ctx, o, waitfor.Wait{
			Name: name, Mode: waitfor.Poll(50 * time.Millisecond), Timeout: time.Hour,
			For: waitfor.Probe("fifth time", func(context.Context) (condition.Verdict, error) {
				assert.Equal(t, caller, goroutine())
				switch calls.Add(1) {
				case 2:
					assert.Equal(t, waitfor.ReasonWaiting, s.stored(t, "a", name).Reason, "the state is saved before blocking")
				case 5:
					return condition.Verdict{State: condition.Met}, nil
				}
				return condition.Verdict{State: condition.Pending}, nil
			}),
		})
		assert.True(t, out.Met())
		o.Status.Note = "after the poll"
		return reconcile.Result{}, w.Client().Status().Update(ctx, o)
	}})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonMet)
	op.settle()
	assert.Equal(t, []returned{{}}, op.results("a"))
	assert.EqualValues(t, 5, calls.Load())
	assert.Equal(t, "after the poll", s.owner(t, "a").Status.Note)
}

func TestPollEndsAtOnce(t *testing.T) {
	t.Parallel()
	patch := func(body string) func(space, *operator, *ownerv1.Owner) {
		return func(s space, _ *operator, o *ownerv1.Owner) { s.patch(o, "%s", body) }
	}
	remove := func(s space, _ *operator, o *ownerv1.Owner) { s.remove(o) }
	for title, tc := range map[string]struct {
		finalizers []string
		do         func(space, *operator, *ownerv1.Owner)
		cause      string
	}{
		"spec":       {do: patch(`{"spec":{"value":"new"}}`), cause: "spec changed"},
		"label":      {do: patch(`{"metadata":{"labels":{"a":"b"}}}`), cause: "labels or annotations"},
		"annotation": {do: patch(`{"metadata":{"annotations":{"a":"b"}}}`), cause: "labels or annotations"},
		"deleted":    {do: remove, cause: "is gone"},
		"deleting":   {do: remove, cause: "being deleted", finalizers: []string{"example.com/hold"}},
		"shutdown":   {do: func(_ space, op *operator, _ *ownerv1.Owner) { op.Stop() }, cause: ""},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			var svc service
			// Nothing but an interruption can end this within the test's patience.
			op := s.start(setup{wait: always(waitfor.Wait{For: svc.subject(), Mode: waitfor.Poll(time.Hour), Timeout: 9 * time.Hour, Key: "fixed"})})
			owner := &ownerv1.Owner{ObjectMeta: s.meta("a")}
			owner.Finalizers = tc.finalizers
			s.create(owner)
			began := s.awaitProgress(anyProgress)
			testbed.Eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, op.Log.Lines(`"Polling"`)) })

			tc.do(s, op, owner)
			testbed.Eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, op.results("a")) })
			assert.NoError(t, op.results("a")[0].err)
			assert.Positive(t, op.results("a")[0].RequeueAfter)
			assert.NotEmpty(t, op.Log.Lines("Poll interrupted", tc.cause, `"intended"="9h0m0s"`, `"remaining"="8h5`))
			if title != "deleted" {
				assert.Equal(t, began.Since, s.awaitProgress(anyProgress).Since, "the next reconcile goes on with the remainder")
			}
		})
	}
}

func TestAStatusWriteDoesNotEndAPoll(t *testing.T) {
	s := newSpace(t)
	var svc service
	op := s.start(setup{wait: always(waitfor.Wait{For: svc.subject(), Mode: waitfor.Poll(50 * time.Millisecond), Timeout: time.Hour})})
	owner := s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	require.NoError(t, testbed.Client().Status().Patch(t.Context(), owner, client.RawPatch(types.MergePatchType, []byte(`{"status":{"note":"theirs"}}`))))
	calls := len(svc.called())
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, len(svc.called()), calls+20) })
	assert.Empty(t, op.results("a"))

	svc.set(condition.Met)
	s.awaitReason("a", waitfor.ReasonMet)
	assert.Equal(t, "theirs", s.owner(t, "a").Status.Note)
}

func TestAChangeEndsAPollWhoseProbeHangs(t *testing.T) {
	s := newSpace(t)
	var calls atomic.Int32
	op := s.start(setup{
		owner:   &corev1.Secret{},
		options: []waitfor.Option{waitfor.WithStore(waitfor.StoreMemory)},
		reconcileAny: func(ctx context.Context, w *waitfor.Waiter, o client.Object) (reconcile.Result, error) {
			return w.Until(ctx, o, waitfor.Wait{Name: name, Mode: waitfor.Poll(time.Second), Timeout: time.Hour,
				For: waitfor.Probe("hanging", func(ctx context.Context) (condition.Verdict, error) {
					calls.Add(1)
					<-ctx.Done()
					return condition.Verdict{}, ctx.Err()
				})}).Result()
		},
	})
	secret := &corev1.Secret{ObjectMeta: s.meta("a")}
	s.create(secret)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Positive(c, calls.Load()) })

	s.patch(secret, `{"stringData":{"a":"a Secret has no generation"}}`)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, op.results("a")) })
	assert.NoError(t, op.results("a")[0].err)
}

func TestPollsLeaveWorkersForOtherOwners(t *testing.T) {
	s := newSpace(t)
	var slow service
	quick := service{state: condition.Met}
	op := s.start(setup{
		controller: testbed.Workers(4),
		wait: func(o *ownerv1.Owner) waitfor.Wait {
			if o.Name == "unrelated" {
				return waitfor.Wait{Name: name, For: quick.subject()}
			}
			return waitfor.Wait{Name: name, For: slow.subject(), Mode: waitfor.Poll(3 * time.Second), Timeout: time.Hour}
		},
	})
	for i := range 50 {
		s.createOwner(fmt.Sprint("owner-", i))
	}
	for i := range 50 {
		s.awaitReason(fmt.Sprint("owner-", i), waitfor.ReasonWaiting)
	}
	s.createOwner("unrelated")
	s.awaitReason("unrelated", waitfor.ReasonMet)
	assert.Len(t, op.Log.Lines(`"Polling"`), 1, "one poll blocks, and has not ended")
	assert.EqualValues(t, 1, op.metric(t, "kubewait_poll_workers_blocked"))

	slow.set(condition.Met)
	for i := range 50 {
		s.awaitReason(fmt.Sprint("owner-", i), waitfor.ReasonMet)
	}
	op.settle()
	assert.Zero(t, op.metric(t, "kubewait_poll_workers_blocked"))
}

func TestAPollOutlastsTheReconciliationTimeout(t *testing.T) {
	s := newSpace(t)
	var svc service
	op := s.start(setup{
		controller: controller.Options{ReconciliationTimeout: 2 * time.Second},
		wait:       always(waitfor.Wait{For: svc.subject(), Mode: waitfor.Poll(100 * time.Millisecond), Timeout: 5 * time.Second, OnTimeout: waitfor.GiveUp()}),
	})
	s.createOwner("a")
	began := s.awaitProgress(anyProgress)
	assert.Equal(t, began.Since, progressOf(t, s.awaitReason("a", waitfor.ReasonTimedOut)).Since)
	op.settle()
	assert.Greater(t, len(op.results("a")), 1)
	for _, r := range op.results("a") {
		assert.NoError(t, r.err)
	}
}
