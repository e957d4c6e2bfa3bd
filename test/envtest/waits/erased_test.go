package waits

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// warnings returns the owner's Warning Events that have the reason.
func (s space) warnings(t assert.TestingT, reason string) []string {
	return slices.DeleteFunc(s.events(t, "a"), func(event string) bool { return !strings.HasPrefix(event, "Warning "+reason) })
}

// deadlineWatch notes where a wait with a Timeout of two seconds began and ended.
type deadlineWatch struct {
	t           *testing.T
	first, last atomic.Pointer[metav1.Condition]
}

func (d *deadlineWatch) wait() waitfor.Wait {
	return waitfor.Wait{Name: name, For: (&service{}).subject(), Timeout: 2 * time.Second, OnTimeout: waitfor.GiveUp()}
}

func (d *deadlineWatch) see(out waitfor.Outcome) {
	if c, has := out.Condition(name); has {
		d.first.CompareAndSwap(nil, &c)
		d.last.Store(&c)
	}
}

// assertKept waits for a timeout that counts from the first start. The first erasure starts the wait
// afresh until the second shows, and on a slow machine that start may time out meanwhile.
func (d *deadlineWatch) assertKept() {
	testbed.Eventually(d.t, func(c *assert.CollectT) {
		last := d.last.Load()
		require.NotNil(c, last)
		require.Equal(c, waitfor.ReasonTimedOut, last.Reason)
		assert.Equal(c, progressOf(c, *d.first.Load()).Since, progressOf(c, *last).Since)
	})
}

func TestAnOperatorThatBuildsItsConditionsAfreshDoesNotSpin(t *testing.T) {
	t.Parallel()
	for title, tc := range map[string]struct {
		erasesFirst, filtered bool
		store                 waitfor.Store
	}{
		"after the waits":             {},
		"before the waits":            {erasesFirst: true},
		"with a generation predicate": {filtered: true},
		"and its annotations":         {store: waitfor.StoreAnnotation},
	} {
		t.Run(title, func(t *testing.T) {
			s, action, deadline := newSpace(t), service{state: condition.Met}, deadlineWatch{t: t}
			erase := func(ctx context.Context, c client.Client, o *ownerv1.Owner) error {
				own := metav1.Condition{Type: "Ready", Status: "False", Reason: "Mine", LastTransitionTime: o.CreationTimestamp}
				o.Status = ownerv1.OwnerStatus{Conditions: []metav1.Condition{own}}
				if err := c.Status().Update(ctx, o); err != nil {
					return err
				}
				o.Annotations = nil
				return c.Update(ctx, o)
			}
			op := s.start(setup{
				filtered: tc.filtered, options: []waitfor.Option{waitfor.WithStore(tc.store)},
				reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
					if tc.erasesFirst {
						if err := erase(ctx, w.Client(), o); err != nil {
							return reconcile.Result{}, err
						}
					}
					pass := w.Begin(o)
					pass.Until(ctx, waitfor.Wait{Name: "Action", For: action.subject(), Once: true}, deadline.wait())
					pass.Set(theirs("Ready"))
					pass.Observe()
					out := pass.Commit(ctx)
					deadline.see(out)
					if !tc.erasesFirst {
						if err := erase(ctx, w.Client(), o); err != nil {
							return reconcile.Result{}, err
						}
					}
					return out.Result()
				},
			})
			s.createOwner("a")
			deadline.assertKept()
			op.settle()

			t.Log("reconciles:", len(op.results("a")))
			assert.Less(t, len(op.results("a")), 40)
			assert.LessOrEqual(t, len(action.called()), 2, "the first removal may have been meant")
			testbed.Eventually(t, func(c *assert.CollectT) {
				require.Len(c, s.warnings(c, "ConditionOverwritten"), 1)
				assert.Contains(c, s.warnings(c, "ConditionOverwritten")[0], "builds its conditions")
			})
			assert.Less(t, len(s.events(t, "a")), 8)
		})
	}
}

func TestNamesakesDoNotSpin(t *testing.T) {
	t.Parallel()
	for _, title := range []string{"two waiters", "two workflows of one waiter"} {
		t.Run(title, func(t *testing.T) {
			s, action, deadline := newSpace(t), service{state: condition.Met}, deadlineWatch{t: t}
			run := func(scopes ...string) *operator {
				return s.start(setup{reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
					for _, scope := range scopes {
						pass := w.Begin(o)
						(*engine.Pass)(pass).Scope(scope)
						if scope == "acts" {
							pass.Until(ctx, waitfor.Wait{Name: name, For: action.subject(), Once: true, Key: "first"})
						} else {
							deadline.see(pass.Until(ctx, deadline.wait()))
						}
						pass.Commit(ctx)
					}
					return reconcile.Result{}, nil
				}})
			}
			var operators []*operator
			if title == "two waiters" {
				operators = append(operators, run("acts"), run("waits"))
			} else {
				operators = append(operators, run("acts", "waits"))
			}
			s.createOwner("a")
			deadline.assertKept()
			for _, op := range operators {
				op.settle()
				assert.Less(t, len(op.results("a")), 40)
			}
			assert.Len(t, action.called(), 1)
			testbed.Eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, s.warnings(c, "ConditionOverwritten")) })
			assert.LessOrEqual(t, len(s.warnings(t, "ConditionOverwritten")), len(operators))
		})
	}
}

func TestRemovingAConditionOnceRestartsItsWait(t *testing.T) {
	s, action, slow := newSpace(t), service{state: condition.Met}, service{}
	op := s.start(setup{reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
		return w.Until(ctx, o, waitfor.Wait{Name: "Action", For: action.subject(), Once: true}, waitfor.Wait{Name: name, For: slow.subject()}).Result()
	}})
	owner := s.createOwner("a")
	before := progressOf(t, s.awaitReason("a", waitfor.ReasonWaiting))
	require.NoError(t, testbed.Client().Status().Patch(t.Context(), owner, client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":null}}`))))
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, s.stored(c, "a", "Action").Message, "once=true") })
	op.settle()
	assert.Len(t, action.called(), 2)
	assert.True(t, progressOf(t, s.stored(t, "a", name)).Since.After(before.Since))
	assert.Empty(t, s.warnings(t, ""))
}

// A leader that loses the race to save an attempt must not take the winner for an eraser.
func TestRacingLeadersKeepOneDeadlineAndOneCount(t *testing.T) {
	t.Parallel()
	// In each round an attempt is due, and the named leaders make it in turn on one version of the owner.
	for title, rounds := range map[string][]string{
		"from the first attempt": {"ab", "b", "ab", "b"},
		"from a later attempt":   {"a", "ab", "b", "ab", "b"},
	} {
		t.Run(title, func(t *testing.T) {
			s, clock := newSpace(t), clocktesting.NewFakeClock(time.Now())
			idle := func(context.Context, *waitfor.Waiter, *ownerv1.Owner) (reconcile.Result, error) {
				return reconcile.Result{}, nil
			}
			s.createOwner("a")
			leaders := map[rune]*operator{}
			for _, id := range "ab" {
				leaders[id] = s.start(setup{options: []waitfor.Option{waitfor.WithClock(clock)}, reconcile: idle})
				testbed.Eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, leaders[id].results("a")) })
			}

			wait := waitfor.Wait{Name: name, For: new(service).subject(), Mode: hourly, Timeout: 99 * time.Hour}
			began := clock.Now()
			for i, round := range rounds {
				read := s.owner(t, "a")
				for _, id := range round {
					op := leaders[id]
					op.waiter.Until(log.IntoContext(t.Context(), op.Log.Logger()), read.DeepCopy(), wait)
					clock.Step(time.Second)
				}
				stored := progressOf(t, s.stored(t, "a", name))
				assert.WithinDuration(t, began, stored.Since, time.Millisecond, "round %d", i+1)
				assert.Equal(t, i+1, stored.Attempt, "round %d", i+1)
				clock.Step(time.Hour)
			}
			for _, op := range leaders {
				assert.Empty(t, op.Log.Lines("ConditionOverwritten"))
			}
		})
	}
}

func TestALeaderWithALaggingCacheDoesNotUndoWhatAnotherFoundMet(t *testing.T) {
	t.Parallel()
	cached := func(s space) waitfor.Subject { return waitfor.Object(s.configMap("subject"), labelledReady) }
	for title, subject := range map[string]func(space) waitfor.Subject{
		"a cached object": cached,
		"a Secret":        func(s space) waitfor.Subject { return waitfor.Object(s.secret("subject"), labelledReady) },
		"a selection":     func(s space) waitfor.Subject { return onConfigMapList(1, client.InNamespace(s.ns))() },
		"one of several":  func(s space) waitfor.Subject { return waitfor.Any(cached(s), new(service).subject()) },
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			s.create(s.configMap("subject"))
			s.create(s.secret("subject"))
			with := setup{wait: on(func() waitfor.Subject { return subject(s) }, waitfor.Wait{})}
			stored := s.recordWait()
			s.createOwner("a")
			lagging := s.start(with)
			s.awaitReason("a", waitfor.ReasonWaiting)
			lagging.settle()
			defer lagging.Requests.HoldWatches(onSubjects)()
			s.setReady(s.configMap("subject"), "yes")
			s.setReady(s.secret("subject"), "yes")

			before := len(lagging.results("a"))
			s.start(with)
			testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, len(lagging.results("a")), before) })
			s.awaitReason("a", waitfor.ReasonMet)
			lagging.settle()
			assert.Equal(t, []string{waitfor.ReasonWaiting, waitfor.ReasonMet}, reasonsOf(stored()))
		})
	}
}
