package waits

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

var statusPatch = testbed.Match{Verb: "patch", Subresource: "status"}

func theirs(conditionType string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: "Theirs"}
}

// addForeignConditionFirst is a fault by which another controller writes to owner a just ahead of a request.
func (s space) addForeignConditionFirst(
	ctx context.Context, _ testbed.Request, send testbed.Send,
) (*http.Response, error) {
	owner := s.owner(s.t, "a")
	meta.SetStatusCondition(&owner.Status.Conditions, theirs("Foreign"))
	assert.NoError(s.t, testbed.Client().Status().Update(ctx, owner))
	return send()
}

func TestAnotherControllersConditionSurvivesARace(t *testing.T) {
	s := newSpace(t)
	svc := service{state: condition.Met}
	var proceededUnsaved atomic.Bool
	op := s.prepare(setup{reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
		out := w.Until(ctx, o, waitfor.Wait{Name: name, For: svc.subject()})
		if out.Proceed() && s.stored(t, "a", name).Reason != waitfor.ReasonMet {
			proceededUnsaved.Store(true)
		}
		return out.Result()
	}})
	op.Requests.Intercept(statusPatch, testbed.Times(1, s.addForeignConditionFirst))
	op.Run()
	s.createOwner("a")

	s.awaitReason("a", waitfor.ReasonMet)
	op.settle()
	assert.Equal(t, "Theirs", s.stored(t, "a", "Foreign").Reason)
	first := op.results("a")[0]
	assert.NoError(t, first.err)
	assert.Positive(t, first.RequeueAfter)
	assert.False(t, proceededUnsaved.Load())
}

func TestUnsavedEditsSurviveAndAreNotSavedForTheCaller(t *testing.T) {
	s := newSpace(t)
	svc := service{state: condition.Met}
	op := s.start(setup{filtered: true, reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
		o.Status.Note, o.Spec.Value = "unsaved", "unsaved"
		meta.SetStatusCondition(&o.Status.Conditions, theirs("Mine"))
		for _, wait := range []string{name, "Second"} {
			assert.True(t, w.Until(ctx, o, waitfor.Wait{Name: wait, For: svc.subject()}).Met())
		}
		saved := s.owner(t, "a")
		assert.Empty(t, saved.Status.Note)
		assert.Len(t, saved.Status.Conditions, 2)
		assert.Equal(t, "unsaved", o.Spec.Value)
		return reconcile.Result{}, w.Client().Status().Update(ctx, o)
	}})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonMet)
	op.settle()

	assert.Equal(t, []returned{{}}, op.results("a"))
	saved := s.owner(t, "a")
	assert.Equal(t, "unsaved", saved.Status.Note)
	assert.Len(t, saved.Status.Conditions, 3)
}

func TestAStaleOwnerRepeatsNoAttemptAndRestartsNoClock(t *testing.T) {
	t.Parallel()
	for title, fault := range map[string]testbed.Fault{"reply received": testbed.Delay(0), "reply lost": testbed.LoseReply()} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			var svc service
			owner := s.createOwner("a")
			op := s.prepare(setup{wait: always(waitfor.Wait{For: svc.subject(), Mode: hourly, Timeout: 9 * time.Hour})})
			held := make(chan func(), 1)
			op.Requests.Intercept(statusPatch, testbed.Times(1, func(ctx context.Context, r testbed.Request, send testbed.Send) (*http.Response, error) {
				held <- op.Requests.HoldWatches(testbed.Match{Resource: "owners"})
				return fault(ctx, r, send)
			}))
			op.Run()
			first := s.awaitReason("a", waitfor.ReasonWaiting)
			testbed.Eventually(t, func(c *assert.CollectT) {
				op.waiter.Notify(client.ObjectKeyFromObject(owner), 0)
				assert.Greater(c, len(op.results("a")), 5)
			})
			(<-held)()
			op.settle()

			assert.Len(t, svc.called(), 1)
			assert.Equal(t, first, s.stored(t, "a", name))
		})
	}
}

func TestAnOwnerThatStaysStaleIsRequeuedWithBackoffAndLogged(t *testing.T) {
	s := newSpace(t)
	var svc service
	owner := s.createOwner("a")
	op := s.prepare(setup{wait: always(waitfor.Wait{For: svc.subject()}), filtered: true})
	held := make(chan func(), 1)
	op.Requests.Intercept(statusPatch, testbed.Times(1, func(_ context.Context, _ testbed.Request, send testbed.Send) (*http.Response, error) {
		held <- op.Requests.HoldWatches(testbed.Match{Resource: "owners"})
		return send()
	}))
	op.Run()
	s.awaitReason("a", waitfor.ReasonWaiting)
	svc.set(condition.Met)
	op.waiter.Notify(client.ObjectKeyFromObject(owner), 0)
	testbed.Eventually(t, func(c *assert.CollectT) {
		assert.True(c, slices.ContainsFunc(op.results("a"), func(r returned) bool { return r.RequeueAfter > 3*time.Second }))
	})
	assert.Less(t, len(op.results("a")), 12)
	assert.Len(t, op.Log.Lines("The owner is stale"), 1)
	(<-held)()
	s.awaitReason("a", waitfor.ReasonMet)
}

func TestADeploymentJustUpdatedIsNotJudgedOnTheCachesCopy(t *testing.T) {
	s := newSpace(t)
	web, stored := s.deployment("web"), s.recordWait()
	s.create(web)
	rollOut := func(generation int) {
		body := fmt.Sprintf(`{"status":{"observedGeneration":%d,"replicas":1,"updatedReplicas":1,"readyReplicas":1,"availableReplicas":1}}`, generation)
		require.NoError(t, testbed.Client().Status().Patch(t.Context(), web, client.RawPatch(types.MergePatchType, []byte(body))))
	}
	rollOut(1)
	op := s.start(setup{reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
		d := &appsv1.Deployment{ObjectMeta: s.meta("web")}
		body := fmt.Sprintf(`{"spec":{"minReadySeconds":%d}}`, o.Spec.Count)
		if err := w.Client().Patch(ctx, d, client.RawPatch(types.MergePatchType, []byte(body))); err != nil {
			return reconcile.Result{}, err
		}
		return w.Until(ctx, o, waitfor.Wait{Name: name, For: waitfor.Object(d, condition.Ready())}).Result()
	}})
	owner := s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonMet)
	op.settle()

	release := op.Requests.HoldWatches(testbed.Match{Resource: "deployments"})
	s.patch(owner, `{"spec":{"count":5}}`)
	assert.EqualValues(t, 2, s.awaitReason("a", waitfor.ReasonWaiting).ObservedGeneration)
	op.settle()
	for _, form := range stored() {
		assert.False(t, form.Reason == waitfor.ReasonMet && form.ObservedGeneration == 2, "it was met too early")
	}
	release()
	rollOut(2)
	s.awaitReason("a", waitfor.ReasonMet)
}

func TestMessagesThatAlwaysChangeCauseNoLoop(t *testing.T) {
	t.Parallel()
	for title, tc := range map[string]struct {
		state condition.State
		wait  waitfor.Wait
		store waitfor.Store
	}{
		"waiting":             {state: condition.Pending},
		"met":                 {state: condition.Met},
		"failed":              {state: condition.Failed},
		"out of attempts":     {state: condition.Pending, wait: waitfor.Wait{Mode: waitfor.Reschedule(reschedule.Backoff{Initial: time.Second, MaxAttempts: 1})}},
		"saved by the caller": {state: condition.Pending, store: waitfor.StoreCaller},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			var calls atomic.Int32
			tc.wait.For = waitfor.Probe("counter", func(context.Context) (condition.Verdict, error) {
				return condition.Verdict{State: tc.state, Message: fmt.Sprint("call ", calls.Add(1))}, nil
			})
			op := s.start(setup{
				options: []waitfor.Option{waitfor.WithStore(tc.store)},
				reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
					out := w.Until(ctx, o, always(tc.wait)(o))
					if tc.store == waitfor.StoreCaller {
						assert.NoError(t, w.Client().Status().Update(ctx, o))
					}
					return out.Result()
				},
			})
			s.createOwner("a")
			testbed.Eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, 2, calls.Load()) })
			op.settle()
			assert.EqualValues(t, 2, calls.Load())
			assert.Equal(t, "counter: call 1", reschedule.TextOf(s.stored(t, "a", name)))
		})
	}
}

func TestTextThatWasHeldBackIsStoredInTheEnd(t *testing.T) {
	s := newSpace(t)
	s.start(setup{wait: onObject(s.configMap("subject"), labelledReady, waitfor.Wait{})})
	s.createOwner("a")
	first := s.awaitReason("a", waitfor.ReasonWaiting)
	s.create(s.configMap("subject"))

	second := s.awaitChange(first)
	assert.GreaterOrEqual(t, time.Since(progressOf(t, first).Since), 30*time.Second)
	assert.NotEqual(t, first.Message, second.Message)
	assert.Equal(t, progressOf(t, first), progressOf(t, second))
}

// awkwardMessages cannot be stored as they are, or could be misread. Each is for the owner of that name.
var awkwardMessages = map[string]string{
	"long":      strings.Repeat("é", 50_000),
	"binary":    "bad \xff\xfe\x00 bytes",
	"format":    "100%s %d %!",
	"lookalike": "old [since=2001-01-01T00:00:00.000Z attempt=99 released=true]",
}

func awkwardWait(o *ownerv1.Owner) waitfor.Wait {
	message := awkwardMessages[o.Name]
	found := condition.Verdict{State: condition.Pending, Reason: "not a valid reason!", Message: message}
	probe := waitfor.Probe("p", func(context.Context) (condition.Verdict, error) { return found, nil })
	return waitfor.Wait{Name: name, For: probe, Mode: hourly, Timeout: 9 * time.Hour}
}

func TestAwkwardMessagesAreStored(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{wait: awkwardWait})
	for owner, message := range awkwardMessages {
		s.createOwner(owner)
		stored := s.awaitReason(owner, waitfor.ReasonWaiting)
		assert.True(t, utf8.ValidString(stored.Message))
		assert.Equal(t, 1, progressOf(t, stored).Attempt)
		text := strings.TrimSuffix(reschedule.TextOf(stored), "…")
		assert.True(t, strings.HasPrefix("p: "+strings.ToValidUTF8(message, "\uFFFD"), text), owner)
		assert.GreaterOrEqual(t, len(text), min(len(message), 32_000))
	}
	testbed.Eventually(t, func(c *assert.CollectT) {
		for owner := range awkwardMessages {
			assert.Len(c, s.events(c, owner), 1, owner)
		}
		assert.Contains(c, s.events(c, "format"), "Normal Waiting SubjectReady: p: 100%s %d %!")
	})
	op.settle()
}

// runFullPass has an operator make every kind of change to owner a's status in each pass, until it settles.
func (s space) runFullPass() *operator {
	svc := service{state: condition.Met}
	owner := s.createOwner("a")
	meta.SetStatusCondition(&owner.Status.Conditions, theirs("Retired"))
	require.NoError(s.t, testbed.Client().Status().Update(s.t.Context(), owner))
	fullPass := func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
		pass := w.Begin(o)
		pass.Until(ctx, waitfor.Wait{Name: name, For: svc.subject()})
		pass.Until(ctx, waitfor.Wait{Name: "example.com/Second", For: svc.subject()})
		pass.Set(theirs("Ready"))
		pass.Remove("Retired")
		pass.Observe()
		return pass.Commit(ctx).Result()
	}
	op := s.start(setup{reconcile: fullPass})
	s.awaitReason("a", waitfor.ReasonMet)
	op.settle()
	return op
}

func TestAPassSavesItsWaitsAndTheCallersChanges(t *testing.T) {
	s := newSpace(t)
	s.runFullPass()

	saved := s.owner(t, "a").Status
	assert.EqualValues(t, 1, saved.ObservedGeneration)
	assert.Len(t, saved.Conditions, 3)
	assert.Nil(t, meta.FindStatusCondition(saved.Conditions, "Retired"))
}

func TestAnUnstructuredOwnerKeepsForeignFields(t *testing.T) {
	s := newSpace(t)
	kind := testbed.NewKind("Widget")
	kind.Status = true
	testbed.InstallCRD(t, kind.CRD())
	widget := kind.Object(s.ns, "a")
	s.create(widget)
	foreign := map[string]any{"type": "Foreign", "status": "True", "severity": "Info"}
	widget.Object["status"] = map[string]any{"conditions": []any{foreign}}
	require.NoError(t, testbed.Client().Status().Update(t.Context(), widget))

	var svc service
	op := s.start(setup{owner: kind.Object("", ""), reconcileAny: func(ctx context.Context, w *waitfor.Waiter, o client.Object) (reconcile.Result, error) {
		return w.Until(ctx, o, waitfor.Wait{Name: name, For: svc.subject(), Mode: hourly, Timeout: 9 * time.Hour}).Result()
	}})
	testbed.Eventually(t, func(c *assert.CollectT) { assert.NotNil(c, entryOf(c, widget, name)) })
	op.settle()
	require.NoError(t, testbed.Client().Get(t.Context(), client.ObjectKeyFromObject(widget), widget))
	conditions, _, err := unstructured.NestedSlice(widget.Object, "status", "conditions")
	require.NoError(t, err)
	require.Len(t, conditions, 2)
	assert.Equal(t, foreign, conditions[0])
	assert.Len(t, svc.called(), 1)
}

func TestABuiltInOwnerWaitsInMemory(t *testing.T) {
	s := newSpace(t)
	var outcome atomic.Pointer[waitfor.Outcome]
	op := s.start(setup{
		owner:   &corev1.Secret{},
		options: []waitfor.Option{waitfor.WithStore(waitfor.StoreMemory)},
		reconcileAny: func(ctx context.Context, w *waitfor.Waiter, o client.Object) (reconcile.Result, error) {
			out := w.Until(ctx, o, waitfor.Wait{Name: name, For: waitfor.Object(s.configMap("subject"), condition.Exists()), Timeout: 500 * time.Millisecond})
			outcome.Store(&out)
			return out.Result()
		},
	})
	timedOut := func(after time.Time) (p reschedule.Progress) {
		testbed.Eventually(t, func(c *assert.CollectT) {
			require.NotNil(c, outcome.Load())
			decided, _ := outcome.Load().Condition(name)
			p, _ = reschedule.ProgressOf(decided)
			assert.True(c, outcome.Load().TimedOut() && p.Since.After(after))
		})
		return p
	}
	secret := &corev1.Secret{ObjectMeta: s.meta("a")}
	s.create(secret)
	first := timedOut(time.Time{})

	s.remove(secret)
	s.create(&corev1.Secret{ObjectMeta: s.meta("a")})
	timedOut(first.Since) // A namesake has a clock of its own.

	s.create(s.configMap("subject"))
	testbed.Eventually(t, func(c *assert.CollectT) { assert.True(c, outcome.Load().Met()) })
	assert.Zero(t, op.Requests.Count(testbed.Match{Verb: testbed.Write, Resource: "secrets"}))
}

func TestACheckThatFailsEveryOtherTimeCausesNoLoop(t *testing.T) {
	s := newSpace(t)
	var calls atomic.Int32
	flaky := waitfor.Probe("flaky", func(context.Context) (condition.Verdict, error) {
		if calls.Add(1)%2 == 0 {
			return condition.Verdict{}, errors.New("one backend is down")
		}
		return condition.Verdict{State: condition.Pending}, nil
	})
	stored := s.recordWait()
	op := s.start(setup{wait: always(waitfor.Wait{For: flaky})})
	s.createOwner("a")
	testbed.Eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, calls.Load(), int32(2)) })
	op.settle()
	assert.Contains(t, reasonsOf(stored()), waitfor.ReasonCheckFailed, "the first failure is reported")
	assert.LessOrEqual(t, op.writes(), 4)
}

func TestACallerThatBuildsItsStatusAnewKeepsTheWait(t *testing.T) {
	s := newSpace(t)
	var svc service
	op := s.start(setup{reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
		o.Status = ownerv1.OwnerStatus{Note: "rebuilt"}
		out := w.Until(ctx, o, waitfor.Wait{Name: name, For: svc.subject(), Mode: hourly, Timeout: 9 * time.Hour})
		if _, decided := out.Condition(name); decided && len(o.Status.Conditions) > 0 {
			return reconcile.Result{}, w.Client().Status().Update(ctx, o)
		}
		return out.Result()
	}})
	owner := s.createOwner("a")
	first := s.awaitReason("a", waitfor.ReasonWaiting)
	op.settle()
	s.touch(owner)
	op.settle()
	assert.Equal(t, first, s.stored(t, "a", name))
	assert.Len(t, svc.called(), 1)
}
