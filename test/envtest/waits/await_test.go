package waits

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/workqueue"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

var labelledReady = condition.Field("{.metadata.labels.ready}", "yes")

func TestAwaitWakesOnEveryKindOfChange(t *testing.T) {
	t.Parallel()
	configMapKind := metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}
	plain := func(s space) client.Object { return s.configMap("subject") }
	same := func(obj client.Object) waitfor.Subject { return waitfor.Object(obj, labelledReady) }
	for title, tc := range map[string]struct {
		object  func(space) client.Object
		subject func(client.Object) waitfor.Subject
		setup   setup
	}{
		"typed":                          {object: plain, subject: same},
		"under a controller's predicate": {object: plain, subject: same, setup: setup{filtered: true}},
		"in another namespace": {subject: same, setup: setup{wideCache: true}, object: func(s space) client.Object {
			return space{s.t, testbed.Namespace(s.t)}.configMap("subject")
		}},
		"cluster-scoped": {subject: same, object: func(s space) client.Object {
			return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: s.ns}}
		}},
		"unstructured": {object: plain, subject: func(obj client.Object) waitfor.Subject {
			u := &unstructured.Unstructured{}
			u.SetGroupVersionKind(configMapKind.GroupVersionKind())
			u.SetNamespace(obj.GetNamespace())
			u.SetName(obj.GetName())
			return same(u)
		}},
		"metadata only": {object: plain, subject: func(obj client.Object) waitfor.Subject {
			return same(&metav1.PartialObjectMetadata{TypeMeta: configMapKind, ObjectMeta: obj.(*corev1.ConfigMap).ObjectMeta})
		}},
		"by label selector": {object: plain, subject: func(obj client.Object) waitfor.Subject {
			return waitfor.Objects(&corev1.ConfigMapList{}, 1, condition.Exists(), client.InNamespace(obj.GetNamespace()), client.MatchingLabels{"ready": "yes"})
		}},
		"one of several": {object: plain, subject: func(obj client.Object) waitfor.Subject {
			return waitfor.All(waitfor.Object(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, condition.Exists()), same(obj))
		}},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			template := tc.object(s)
			fresh := func() client.Object { return template.DeepCopyObject().(client.Object) }
			createReady := func() {
				obj := fresh()
				obj.SetLabels(map[string]string{"ready": "yes"})
				s.create(obj)
			}
			tc.setup.wait = func(*ownerv1.Owner) waitfor.Wait { return waitfor.Wait{Name: name, For: tc.subject(fresh())} }
			op := s.start(tc.setup)
			s.createOwner("a")
			s.awaitReason("a", waitfor.ReasonWaiting)

			for _, change := range []struct {
				do   func()
				want string
			}{
				{createReady, waitfor.ReasonMet},
				{func() { s.patch(fresh(), `{"metadata":{"labels":{"ready":"no"}}}`) }, waitfor.ReasonWaiting},
				{func() { s.patch(fresh(), `{"metadata":{"labels":{"ready":"yes"}}}`) }, waitfor.ReasonMet},
				{func() { s.remove(fresh()) }, waitfor.ReasonWaiting},
				{createReady, waitfor.ReasonMet},
			} {
				op.settle() // From here on, only the subject's event can cause a reconcile.
				change.do()
				s.awaitReason("a", change.want)
			}
			op.settle() // No further write may follow.
			assert.Equal(t, 6, op.writes())
		})
	}
}

func TestAwaitKeepsAChangeBetweenTheCheckAndTheReturn(t *testing.T) {
	s := newSpace(t)
	s.create(s.configMap("subject"))
	var op *operator
	var once sync.Once
	changeWhileChecking := condition.Func("racing", func(cm *corev1.ConfigMap) condition.Verdict {
		once.Do(func() {
			s.patch(s.configMap("subject"), `{"metadata":{"labels":{"ready":"yes"}}}`)
			testbed.Eventually(t, func(c *assert.CollectT) {
				cached := s.configMap("subject")
				assert.NoError(c, op.GetCache().Get(t.Context(), client.ObjectKeyFromObject(cached), cached))
				assert.NotEmpty(c, cached.Labels)
			})
			time.Sleep(200 * time.Millisecond) // The handlers run after the cache is updated.
		})
		return labelledReady.Evaluate(cm)
	})
	// The predicate keeps the status write from causing a second check.
	op = s.prepare(setup{filtered: true, wait: onObject(s.configMap("subject"), changeWhileChecking, waitfor.Wait{})})
	op.Run()
	s.createOwner("a")

	s.awaitReason("a", waitfor.ReasonMet)
	assert.Equal(t, 2, op.writes(), "the first check saw the old object")
}

func TestTheDeadlineFiresWithNoEvent(t *testing.T) {
	t.Parallel()
	const timeout = 2500 * time.Millisecond
	for title, handle := range map[string]func(waitfor.Outcome) (reconcile.Result, error){
		"result returned": waitfor.Outcome.Result,
		"result dropped":  func(waitfor.Outcome) (reconcile.Result, error) { return reconcile.Result{}, nil },
		"error returned":  func(waitfor.Outcome) (reconcile.Result, error) { return reconcile.Result{}, errors.New("unrelated") },
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			wait := onObject(s.configMap("never"), condition.Exists(), waitfor.Wait{Timeout: timeout})
			var began, timedOut time.Time
			op := s.start(setup{
				controller: controller.Options{RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Hour, time.Hour)},
				reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
					if began.IsZero() {
						began = time.Now()
					}
					out := w.Until(ctx, o, wait(o))
					if out.TimedOut() && timedOut.IsZero() {
						timedOut = time.Now()
					}
					return handle(out)
				},
			})
			owner := s.createOwner("a")
			s.awaitProgress(anyProgress)
			s.touch(owner) // This consumes the queue's timer.

			s.awaitReason("a", waitfor.ReasonTimedOut)
			op.settle()
			op.Stop()
			assert.GreaterOrEqual(t, timedOut.Sub(began), timeout)
			assert.Positive(t, op.Requests.Count(testbed.Match{Verb: "get", Resource: "configmaps"}), "a timeout is confirmed uncached")
		})
	}
}

func TestALaggingCacheCausesNoTimeout(t *testing.T) {
	s := newSpace(t)
	clock := clocktesting.NewFakeClock(time.Now())
	op := s.start(setup{
		wait:    onObject(s.configMap("subject"), condition.Exists(), waitfor.Wait{Timeout: time.Minute}),
		options: []waitfor.Option{waitfor.WithClock(clock)},
	})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	op.settle()
	defer op.Requests.HoldWatches(testbed.Match{Resource: "configmaps"})()
	s.create(s.configMap("subject"))
	clock.Step(2 * time.Minute)

	s.awaitReason("a", waitfor.ReasonMet)
	op.settle()
	assert.Equal(t, waitfor.ReasonMet, s.stored(t, "a", name).Reason, "the cache's older view does not undo it")
	assert.Equal(t, 2, op.writes())
}

func TestNotifyWakesAProbe(t *testing.T) {
	s := newSpace(t)
	var svc service
	op := s.start(setup{wait: always(waitfor.Wait{For: svc.subject()})})
	owner := s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	op.settle()
	calls := len(svc.called())

	svc.set(condition.Met)
	notified := time.Now()
	op.waiter.Notify(client.ObjectKeyFromObject(owner), 300*time.Millisecond)
	s.awaitReason("a", waitfor.ReasonMet)
	require.Greater(t, len(svc.called()), calls)
	assert.GreaterOrEqual(t, svc.called()[calls].Sub(notified), 300*time.Millisecond)
}

func TestTheReaderOfAPassWatchesWhatItReads(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
		pass := w.Begin(o)
		pass.Until(ctx, waitfor.Wait{Name: name, For: waitfor.Probe("secrets", func(ctx context.Context) (condition.Verdict, error) {
			var secrets corev1.SecretList
			if err := pass.Reader().List(ctx, &secrets, client.InNamespace(s.ns)); err != nil || len(secrets.Items) == 0 {
				return condition.Verdict{State: condition.Pending}, err
			}
			return condition.Verdict{State: condition.Met}, nil
		})})
		return pass.Commit(ctx).Result()
	}})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	op.settle()
	s.create(&corev1.Secret{ObjectMeta: s.meta("any")})
	s.awaitReason("a", waitfor.ReasonMet)
}
