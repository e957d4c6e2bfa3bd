package waits

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

var hourly = waitfor.Reschedule(reschedule.Every(time.Hour))

func TestRescheduleMakesOneCallPerAttempt(t *testing.T) {
	s := newSpace(t)
	var svc service
	backoff := reschedule.Backoff{Initial: 200 * time.Millisecond, Max: 800 * time.Millisecond, Factor: 2, MaxAttempts: 5}
	op := s.start(setup{wait: always(waitfor.Wait{For: svc.subject(), Mode: waitfor.Reschedule(backoff), OnTimeout: waitfor.GiveUp()})})
	s.createOwner("a")

	final := s.awaitReason("a", waitfor.ReasonTimedOut)
	op.settle()
	assert.Equal(t, 5, progressOf(t, final).Attempt)
	calls := svc.called()
	require.Contains(t, []int{5, 6}, len(calls), "the last status event may cause one more check")
	for i, least := range []time.Duration{backoff.Initial, 2 * backoff.Initial, backoff.Max, backoff.Max} {
		assert.GreaterOrEqual(t, calls[i+1].Sub(calls[i]), least, "pause %d", i+1)
	}
	for _, r := range op.results("a") {
		assert.NoError(t, r.err)
		assert.LessOrEqual(t, r.RequeueAfter, backoff.Max+time.Millisecond)
	}
}

func TestUnrelatedEventsNeitherSpendNorMoveAttempts(t *testing.T) {
	s := newSpace(t)
	var svc service
	op := s.start(setup{wait: always(waitfor.Wait{For: svc.subject(), Mode: hourly, Timeout: 9 * time.Hour})})
	owner := s.createOwner("a")
	first := s.awaitReason("a", waitfor.ReasonWaiting)

	for range 10 {
		before := len(op.results("a"))
		s.touch(owner)
		testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, len(op.results("a")), before) })
	}
	op.settle()
	assert.Len(t, svc.called(), 1)
	assert.Equal(t, first, s.stored(t, "a", name))
	results := op.results("a")
	remaining := results[len(results)-1].RequeueAfter
	assert.Less(t, remaining, time.Hour)
	assert.GreaterOrEqual(t, remaining, time.Until(progressOf(t, first).Next))
}

func TestAttemptsGoOnThroughAStormOfEvents(t *testing.T) {
	s := newSpace(t)
	var svc service
	const every = 400 * time.Millisecond
	s.start(setup{wait: always(waitfor.Wait{For: svc.subject(), Mode: waitfor.Reschedule(reschedule.Every(every)), Timeout: time.Hour})})
	owner := s.createOwner("a")
	testbed.Eventually(t, func(c *assert.CollectT) {
		assert.NoError(c, testbed.Client().Patch(t.Context(), owner, touching()))
		assert.GreaterOrEqual(c, len(svc.called()), 5)
	})
	s.awaitProgress(attempts(5))
	calls := svc.called()
	for i := 1; i < len(calls); i++ {
		assert.GreaterOrEqual(t, calls[i].Sub(calls[i-1]), every, "conflicts repeat no attempt")
	}
}

func TestANewManagerKeepsTheDeadlineAndTheCount(t *testing.T) {
	s := newSpace(t)
	var before, after service
	wait := func(svc *service, timeout time.Duration) setup {
		return setup{wait: always(waitfor.Wait{For: svc.subject(), Mode: waitfor.Reschedule(reschedule.Every(time.Second)), Timeout: timeout})}
	}
	first := s.start(wait(&before, time.Hour))
	s.createOwner("a")
	s.awaitProgress(attempts(2))
	first.Stop()
	left := s.awaitProgress(anyProgress)

	second := s.start(wait(&after, time.Hour))
	s.awaitProgress(attempts(left.Attempt + 1))
	second.Stop()
	resumed := s.awaitProgress(anyProgress)
	assert.Equal(t, left.Since, resumed.Since)
	unsaved := left.Attempt + len(after.called()) - resumed.Attempt
	assert.Contains(t, []int{0, 1}, unsaved, "each call is an attempt, but the stop may cut the last one short")
	assert.False(t, after.called()[0].Before(left.Next), "the schedule holds across the restart")

	// This deadline passed while no manager ran.
	s.start(wait(&service{}, time.Second))
	assert.Equal(t, left.Since, progressOf(t, s.awaitReason("a", waitfor.ReasonTimedOut)).Since)
}

func TestANewKeyOrGenerationStartsAfresh(t *testing.T) {
	t.Parallel()
	const newSpec, newKey = `{"spec":{"value":"new"}}`, `{"metadata":{"labels":{"key":"two"}}}`
	for title, tc := range map[string]struct {
		key, change string
		afresh      bool
	}{
		"generation":               {"", newSpec, true},
		"key":                      {"one", newKey, true},
		"a first key":              {"", newKey, true},
		"generation under one key": {"one", newSpec, false},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			var svc service
			op := s.start(setup{wait: func(o *ownerv1.Owner) waitfor.Wait {
				return waitfor.Wait{Name: name, For: svc.subject(), Mode: hourly, Timeout: 9 * time.Hour, Key: o.Labels["key"]}
			}})
			owner := &ownerv1.Owner{ObjectMeta: s.meta("a")}
			owner.Labels = map[string]string{"key": tc.key}
			s.create(owner)
			old := s.awaitReason("a", waitfor.ReasonWaiting)
			op.settle()

			s.patch(owner, "%s", tc.change)
			stored := s.awaitChange(old)
			assert.Equal(t, owner.Generation, stored.ObservedGeneration)
			assert.Equal(t, tc.afresh, progressOf(t, stored).Since.After(progressOf(t, old).Since))
			assert.Equal(t, tc.afresh, len(svc.called()) == 2)
			assert.Equal(t, 1, progressOf(t, stored).Attempt)
		})
	}
}

func TestRememberSkipsEarlierChecksWhileALaterOneIsRescheduled(t *testing.T) {
	s := newSpace(t)
	services := map[string]*service{"Network": {state: condition.Met}, "Bucket": {state: condition.Met}, name: {}}
	var finished atomic.Bool
	s.start(setup{reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
		for _, step := range []string{"Network", "Bucket", name} {
			out := w.Until(ctx, o, waitfor.Wait{
				Name: step, For: services[step].subject(), Remember: time.Hour,
				Mode: waitfor.Reschedule(reschedule.Every(150 * time.Millisecond)), Timeout: time.Hour,
			})
			if !out.Proceed() {
				return out.Result()
			}
		}
		finished.Store(true)
		return reconcile.Result{}, nil
	}})
	s.createOwner("a")
	s.awaitProgress(attempts(5))
	services[name].set(condition.Met)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.True(c, finished.Load()) })

	assert.Len(t, services["Network"].called(), 1)
	assert.Len(t, services["Bucket"].called(), 1)
	assert.Greater(t, len(services[name].called()), 5)
}

func TestRememberChecksAgainWhenItRunsOut(t *testing.T) {
	s := newSpace(t)
	svc := service{state: condition.Met}
	wait := always(waitfor.Wait{For: svc.subject(), Remember: 2 * time.Second})
	s.start(setup{reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
		w.Until(ctx, o, wait(o))
		return reconcile.Result{}, nil // A caller that proceeds has no use for the result.
	}})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonMet)
	svc.set(condition.Pending)
	s.awaitReason("a", waitfor.ReasonWaiting)
	calls := svc.called()
	assert.GreaterOrEqual(t, calls[1].Sub(calls[0]), 2*time.Second)
}
