package waits

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// ending is one way for a wait to end badly, in one mode.
type ending struct {
	wait     waitfor.Wait
	verdict  condition.State
	reason   string
	sentinel error
}

func endings() map[string]ending {
	const tick, timeout = 100 * time.Millisecond, 400 * time.Millisecond
	all := map[string]ending{"reschedule-attempts": {
		waitfor.Wait{Mode: waitfor.Reschedule(reschedule.Backoff{Initial: tick, MaxAttempts: 3})}, condition.Pending, waitfor.ReasonTimedOut, waitfor.ErrTimedOut,
	}}
	for title, mode := range map[string]waitfor.Mode{"await": waitfor.Await(), "reschedule": waitfor.Reschedule(reschedule.Every(tick)), "poll": waitfor.Poll(tick)} {
		all[title+"-timeout"] = ending{waitfor.Wait{Mode: mode, Timeout: timeout}, condition.Pending, waitfor.ReasonTimedOut, waitfor.ErrTimedOut}
		all[title+"-failed"] = ending{waitfor.Wait{Mode: mode, Timeout: time.Hour}, condition.Failed, waitfor.ReasonFailed, waitfor.ErrFailed}
	}
	return all
}

func TestEveryPolicyInEveryMode(t *testing.T) {
	t.Parallel()
	const slowly = 700 * time.Millisecond
	for title, tc := range map[string]struct {
		policy           waitfor.Policy
		fails, terminal  bool
		proceeds         bool
		requeue          time.Duration
		recoversByItself bool
	}{
		"Fail":         {policy: waitfor.Fail(), fails: true, terminal: true},
		"Retry":        {policy: waitfor.Retry(), fails: true, recoversByItself: true},
		"RequeueAfter": {policy: waitfor.RequeueAfter(slowly), requeue: slowly, recoversByItself: true},
		"GiveUp":       {policy: waitfor.GiveUp()},
		"Proceed":      {policy: waitfor.Proceed(), proceeds: true},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			type observed struct {
				service
				ending
				ended atomic.Pointer[waitfor.Outcome]
			}
			cases := map[string]*observed{}
			for owner, e := range endings() {
				cases[owner] = &observed{service: service{state: e.verdict}, ending: e}
			}
			s.start(setup{reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
				c := cases[o.Name]
				wait := c.wait
				wait.Name, wait.For, wait.OnTimeout = name, c.subject(), tc.policy
				out := w.Until(ctx, o, wait)
				if stored, _ := out.Condition(name); stored.Reason == c.reason && s.stored(t, o.Name, name).Reason == c.reason {
					c.ended.CompareAndSwap(nil, &out)
				}
				return out.Result()
			}})

			for owner, c := range cases {
				created := s.createOwner(owner)
				assert.Equal(t, metav1.ConditionFalse, s.awaitReason(owner, c.reason).Status, owner)
				testbed.Eventually(t, func(ct *assert.CollectT) { assert.NotNil(ct, c.ended.Load()) })
				out := c.ended.Load()
				result, err := out.Result()
				assert.Equal(t, tc.proceeds, out.Proceed(), owner)
				assert.False(t, out.Met(), owner)
				assert.Equal(t, c.reason == waitfor.ReasonTimedOut, out.TimedOut(), owner)
				assert.Equal(t, tc.fails, err != nil, owner)
				assert.Equal(t, tc.fails, errors.Is(err, c.sentinel), owner)
				assert.Equal(t, tc.terminal, errors.Is(err, reconcile.TerminalError(nil)), owner)
				keepsChecking := tc.proceeds && c.wait.Mode != waitfor.Await()
				if keepsChecking {
					assert.Positive(t, result.RequeueAfter, owner)
				} else {
					assert.Equal(t, tc.requeue, result.RequeueAfter, owner)
				}

				c.set(condition.Met)
				if !tc.recoversByItself && !keepsChecking {
					s.touch(created)
				}
				assert.Equal(t, metav1.ConditionTrue, s.awaitReason(owner, waitfor.ReasonMet).Status, owner)
			}
		})
	}
}

func TestAnAwaitedObjectRecoversATimedOutWait(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{wait: onObject(s.configMap("late"), condition.Exists(), waitfor.Wait{Timeout: 200 * time.Millisecond})})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonTimedOut)
	op.settle()
	s.create(s.configMap("late"))
	s.awaitReason("a", waitfor.ReasonMet)
}

func TestAReleasedWaitStaysReleasedAcrossARestart(t *testing.T) {
	s := newSpace(t)
	var held atomic.Int32
	operate := func(timeout time.Duration) *operator {
		wait := onObject(s.configMap("optional"), condition.Exists(), waitfor.Wait{Timeout: timeout, OnTimeout: waitfor.Proceed()})
		return s.start(setup{reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
			out := w.Until(ctx, o, wait(o))
			if !out.Proceed() {
				held.Add(1)
			}
			return out.Result()
		}})
	}
	first := operate(200 * time.Millisecond)
	owner := s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonTimedOut)
	s.create(s.configMap("optional"))
	s.awaitReason("a", waitfor.ReasonMet)
	first.Stop()

	held.Store(0)
	s.remove(s.configMap("optional"))
	second := operate(time.Hour)
	s.awaitReason("a", waitfor.ReasonWaiting)
	second.settle()
	assert.Zero(t, held.Load())

	s.patch(owner, `{"spec":{"value":"new"}}`)
	s.awaitProgress(func(p reschedule.Progress) bool { return !p.Released })
	second.settle()
	assert.Positive(t, held.Load())
}
