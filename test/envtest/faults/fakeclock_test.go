package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

// The tests in this file run on a fake clock, so they can say to the second when a wait
// ends. No timer in them is short enough to fire in real time.

// epoch is far from the real time, so that a reading of the wrong clock shows.
var epoch = time.Date(2040, time.January, 1, 0, 0, 0, 0, time.UTC)

// A timedScene has one owner, and a ConfigMap that it can wait for.
type timedScene struct {
	t        testing.TB
	clock    *testingclock.FakeClock
	op       *waittest.Operator
	specOnly bool
	// probes counts the calls of pendingProbe.
	probes atomic.Int64
}

func newTimedScene(t testing.TB) *timedScene {
	return &timedScene{t: t, clock: testingclock.NewFakeClock(epoch)}
}

type reconcileFunc func(context.Context, *ownerv1.Owner) (reconcile.Result, error)

func (f reconcileFunc) Reconcile(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
	return f(ctx, owner)
}

func isSuspended(owner client.Object) bool {
	spec := owner.(*ownerv1.Owner).Spec
	return isPaused(owner) || spec.Suspend || spec.Value == "unmanaged"
}

// start creates the subject, not ready, and the owner.
func (s *timedScene) start(build func(*waitfor.Waiter) (reconcileFunc, error)) {
	var only []predicate.Predicate
	if s.specOnly {
		only = append(only, predicate.GenerationChangedPredicate{})
	}
	s.op = waittest.Start(s.t, waittest.Config{
		Server: testbed.Config(), Scheme: testbed.Scheme, Options: testbed.ChooseQueue,
		Setup: func(mgr manager.Manager) error {
			waiter, err := waitfor.New(mgr, "timed", waitfor.WithClock(s.clock), waitfor.WithPause(isSuspended))
			if err != nil {
				return err
			}
			r, err := build(waiter)
			if err != nil {
				return err
			}
			return builder.ControllerManagedBy(mgr).For(&ownerv1.Owner{}, builder.WithPredicates(only...)).
				WatchesRawSource(waiter).Complete(reconcile.AsReconciler(mgr.GetClient(), r))
		},
	})
	require.NoError(s.t, s.op.Client.Create(s.t.Context(), s.subject()))
	require.NoError(s.t, s.op.Client.Create(s.t.Context(), s.owner()))
}

// startWait waits for the ConfigMap if wait has no subject.
func (s *timedScene) startWait(wait waitfor.Wait) {
	s.start(func(waiter *waitfor.Waiter) (reconcileFunc, error) {
		return func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
			wait := wait
			wait.Name = waitName
			if wait.For == (waitfor.Subject{}) {
				wait.For = readyConfigMap(owner)
			}
			return waiter.Until(ctx, owner, wait).Result()
		}, nil
	})
}

func readyConfigMap(owner *ownerv1.Owner) waitfor.Subject {
	subject := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: "subject"}}
	return waitfor.Object(subject, condition.Field("{.data.ready}", "true"))
}

// pendingProbe is never met, and returns err beside its verdict.
func (s *timedScene) pendingProbe(err error) waitfor.Subject {
	return waitfor.Probe("probe", func(context.Context) (condition.Verdict, error) {
		s.probes.Add(1)
		return verdict(false), err
	})
}

func (s *timedScene) owner() *ownerv1.Owner {
	return &ownerv1.Owner{ObjectMeta: metav1.ObjectMeta{Namespace: s.op.Namespace, Name: "owner"}}
}

func (s *timedScene) subject() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.op.Namespace, Name: "subject"}, Data: map[string]string{"ready": "false"}}
}

func (s *timedScene) patch(obj client.Object, patch string) {
	require.NoError(s.t, s.op.Client.Patch(s.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (s *timedScene) setReady(ready bool) {
	s.patch(s.subject(), fmt.Sprintf(`{"data":{"ready":"%t"}}`, ready))
}

// awaitWait returns once the stored wait has the reason, and each of the parts in its message.
func (s *timedScene) awaitWait(reason string, parts ...string) {
	s.t.Helper()
	s.op.Await(waitfor.Object(s.owner(), storedWait{reason, parts}))
}

// reachesAfter steps the clock by d in all, and asserts that the wait changes with the
// last second, and not before.
func (s *timedScene) reachesAfter(d time.Duration, reason string, parts ...string) {
	s.t.Helper()
	s.clock.Step(d - time.Second)
	s.op.Settles(interval / 2)
	owner := s.owner()
	require.NoError(s.t, s.op.Client.Get(s.t.Context(), client.ObjectKeyFromObject(owner), owner))
	early := storedWait{reason, parts}.Evaluate(owner)
	require.NotEqual(s.t, condition.Met, early.State, "a second early, the wait is %s", early.Message)

	s.clock.Step(time.Second)
	s.awaitWait(reason, parts...)
}

// field is how the suffix shows a time that is d after the epoch.
func field(key string, d time.Duration) string {
	return key + "=" + epoch.Add(d).Format("2006-01-02T15:04:05.000Z")
}

// storedWait is met by an owner whose wait has the reason, and the parts in its message.
type storedWait struct {
	reason string
	parts  []string
}

func (w storedWait) String() string { return fmt.Sprint(w.reason, w.parts) }

func (w storedWait) Evaluate(obj client.Object) condition.Verdict {
	var stored metav1.Condition
	if owner, ok := obj.(*ownerv1.Owner); ok && meta.FindStatusCondition(owner.Status.Conditions, waitName) != nil {
		stored = *meta.FindStatusCondition(owner.Status.Conditions, waitName)
	}
	lacksPart := slices.ContainsFunc(w.parts, func(part string) bool { return !strings.Contains(stored.Message, part) })
	found := verdict(stored.Reason == w.reason && !lacksPart)
	found.Message = fmt.Sprintf("%s %q, and the test waits for %v", stored.Reason, stored.Message, w)
	return found
}

// slowCloud takes two calls to come, and two more to go.
type slowCloud struct{ calls, deletes atomic.Int64 }

func (c *slowCloud) Ensure(context.Context, *ownerv1.Owner) (struct{}, condition.Verdict, error) {
	return struct{}{}, verdict(c.calls.Add(1) >= 2), nil
}

func (c *slowCloud) Delete(context.Context, *ownerv1.Owner) (condition.Verdict, error) {
	return verdict(c.deletes.Add(1) >= 2), nil
}

func (s *timedScene) startWorkflow(step dependent.Node[*ownerv1.Owner]) {
	s.start(func(waiter *waitfor.Waiter) (reconcileFunc, error) {
		flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: workflowName}, step)
		return func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
			return flow.Reconcile(ctx, owner).Result()
		}, err
	})
}

// stableAfterABreak has a subject that is unready for so short a time that only its event may show it.
func stableAfterABreak(wait waitfor.Wait) func(*timedScene) {
	wait.StableFor = 10 * time.Minute
	return func(s *timedScene) {
		s.startWait(wait)
		s.setReady(true)
		s.awaitWait(waitfor.ReasonWaiting, field("metSince", 0))
		s.op.Settles(interval / 2)
		s.clock.Step(9 * time.Minute)
		s.setReady(false)
		s.setReady(true)
		s.awaitWait(waitfor.ReasonWaiting, field("metSince", 9*time.Minute))
		s.reachesAfter(10*time.Minute, waitfor.ReasonMet)
	}
}

// timerScenes each step the clock past one kind of timer.
var timerScenes = map[string]func(*timedScene){
	"a deadline": func(s *timedScene) {
		s.startWait(waitfor.Wait{Timeout: 10 * time.Minute})
		s.awaitWait(waitfor.ReasonWaiting, field("since", 0))
		s.reachesAfter(10*time.Minute, waitfor.ReasonTimedOut)
	},
	"a backoff": func(s *timedScene) {
		backoff := reschedule.Backoff{Initial: time.Hour, Factor: 2, Max: 4 * time.Hour, MaxAttempts: 3}
		s.startWait(waitfor.Wait{For: s.pendingProbe(nil), Mode: waitfor.Reschedule(backoff)})
		s.awaitWait(waitfor.ReasonWaiting, "attempt=1")
		s.reachesAfter(time.Hour, waitfor.ReasonWaiting, "attempt=2")
		assert.EqualValues(s.t, 2, s.probes.Load())
		s.reachesAfter(2*time.Hour, waitfor.ReasonTimedOut, "attempt=3")
	},
	"a Poll": func(s *timedScene) {
		s.startWait(waitfor.Wait{Mode: waitfor.Poll(time.Hour), Timeout: 24 * time.Hour})
		s.awaitWait(waitfor.ReasonWaiting)
		s.setReady(true)
		s.reachesAfter(time.Hour, waitfor.ReasonMet)
	},
	"the RequeueAfter policy": func(s *timedScene) {
		s.startWait(waitfor.Wait{Mode: waitfor.Reschedule(reschedule.Every(time.Hour)), Timeout: 10 * time.Minute, OnTimeout: waitfor.RequeueAfter(time.Hour)})
		s.awaitWait(waitfor.ReasonWaiting)
		s.reachesAfter(10*time.Minute, waitfor.ReasonTimedOut)
		s.op.Settles(interval / 2)
		s.setReady(true)
		s.clock.Step(time.Hour)
		s.awaitWait(waitfor.ReasonMet)
	},
	"Time": func(s *timedScene) {
		s.startWait(waitfor.Wait{For: waitfor.Time(epoch.Add(24 * time.Hour))})
		s.awaitWait(waitfor.ReasonWaiting)
		s.reachesAfter(24*time.Hour, waitfor.ReasonMet)
	},
	"StableFor, after a break":                  stableAfterABreak(waitfor.Wait{}),
	"StableFor, after a break, and VerdictOnly": stableAfterABreak(waitfor.Wait{VerdictOnly: true}),
	"a step's deadline": func(s *timedScene) {
		s.startWorkflow(dependent.Object(waitName, &corev1.Secret{}, func(context.Context, *ownerv1.Owner) (*corev1.Secret, error) {
			return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "login"}}, nil
		}).ReadyWhen(condition.Field("{.data.password}")).Timeout(30*time.Minute, waitfor.Fail()))
		s.awaitWait(waitfor.ReasonWaiting, field("since", 0))
		s.reachesAfter(30*time.Minute, waitfor.ReasonTimedOut)
	},
	"a step's backoff, Remember and deletion": func(s *timedScene) {
		cloud := &slowCloud{}
		s.startWorkflow(dependent.External(waitName, cloud, waitfor.Reschedule(reschedule.Every(time.Hour))).
			Timeout(24*time.Hour, waitfor.Fail()).Remember(6 * time.Hour))
		s.awaitWait(waitfor.ReasonWaiting, "attempt=1")
		s.reachesAfter(time.Hour, waitfor.ReasonMet)

		s.op.Settles(interval / 2)
		calls := cloud.calls.Load()
		s.clock.Step(7*time.Hour + 12*time.Minute) // Its timer is up to a fifth late.
		testbed.Eventually(s.t, func(c *assert.CollectT) { assert.Greater(c, cloud.calls.Load(), calls) })

		require.NoError(s.t, s.op.Client.Delete(s.t.Context(), s.owner()))
		s.awaitWait(waitfor.ReasonWaiting, field("next", 9*time.Hour+12*time.Minute))
		s.clock.Step(time.Hour)
		s.op.Await(waitfor.Object(s.owner(), condition.Deleted()))
	},
}

func TestSteppingAFakeClockFiresEveryTimer(t *testing.T) {
	t.Parallel()
	scenes := crowd{t: t}
	defer scenes.wait()
	for name, play := range timerScenes {
		for _, specOnly := range []bool{false, true} {
			scenes.run(fmt.Sprintf("%s/generation predicate=%t", name, specOnly), func(t *testing.T) {
				s := newTimedScene(t)
				s.specOnly = specOnly
				play(s)
			})
		}
	}
}

// pauseForADay uses 4 minutes of a wait's 10, and then pauses its owner for a day.
func (s *timedScene) pauseForADay(pause, resume string) {
	s.startWait(waitfor.Wait{Timeout: 10 * time.Minute})
	s.awaitWait(waitfor.ReasonWaiting)
	s.clock.Step(4 * time.Minute)
	s.patch(s.owner(), pause)
	s.awaitWait(waitfor.ReasonPaused)
	s.clock.Step(24 * time.Hour)
	s.patch(s.owner(), resume)
	s.awaitWait(waitfor.ReasonWaiting)
}

// storedTimeScenes each depend on a time that must survive a kill.
var storedTimeScenes = map[string]func(*timedScene){
	"a pause by annotation": func(s *timedScene) {
		s.pauseForADay(fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}}}`, pausedAnnotation), `{"metadata":{"annotations":null}}`)
		s.reachesAfter(6*time.Minute, waitfor.ReasonTimedOut)
	},
	"a pause in the spec": func(s *timedScene) {
		s.pauseForADay(`{"spec":{"suspend":true}}`, `{"spec":{"suspend":false}}`)
		s.reachesAfter(6*time.Minute, waitfor.ReasonTimedOut)
	},
	"a pause by a string in the spec": func(s *timedScene) {
		s.pauseForADay(`{"spec":{"value":"unmanaged"}}`, `{"spec":{"value":null}}`)
		s.reachesAfter(6*time.Minute, waitfor.ReasonTimedOut)
	},
	"StableFor, with a subject that is replaced unseen": func(s *timedScene) {
		s.startWait(waitfor.Wait{StableFor: 10 * time.Minute})
		s.awaitWait(waitfor.ReasonWaiting)
		s.setReady(true)
		s.awaitWait(waitfor.ReasonWaiting, field("metSince", 0))
		s.op.Restart(func() {
			s.clock.Step(9 * time.Minute)
			require.NoError(s.t, s.op.Client.Delete(s.t.Context(), s.subject()))
			require.NoError(s.t, s.op.Client.Create(s.t.Context(), s.subject()))
			s.setReady(true)
		})
		s.awaitWait(waitfor.ReasonWaiting, field("metSince", 9*time.Minute))
		s.op.Restart(func() { s.clock.Step(4 * time.Minute) })
		s.reachesAfter(6*time.Minute, waitfor.ReasonMet)
	},
	"RetryAfter": func(s *timedScene) {
		s.startWait(waitfor.Wait{
			For: s.pendingProbe(waitfor.RetryAfter(3 * time.Hour)), Mode: waitfor.Reschedule(reschedule.Every(time.Hour)), Timeout: 4 * time.Hour,
		})
		s.awaitWait(waitfor.ReasonWaiting, "attempt=1")
		s.reachesAfter(3*time.Hour, waitfor.ReasonWaiting, "attempt=2")
		s.reachesAfter(time.Hour, waitfor.ReasonTimedOut)
	},
}

func TestStoredTimesAreExactWhenKilledAtEachWrite(t *testing.T) {
	t.Parallel()
	for name, play := range storedTimeScenes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			waittest.KillAtEachWrite(t, func(t testing.TB) { play(newTimedScene(t)) }, waittest.Parallel(4), waittest.Sample(testbed.Sized(2, 0)))
		})
	}
}
