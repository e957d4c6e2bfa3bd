package waits

import (
	"context"
	"errors"
	"slices"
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

// An awaitedForm is one way to wait for an object to be labelled ready.
type awaitedForm struct {
	object  func(space) client.Object
	subject func(client.Object) waitfor.Subject
	setup   setup
}

func awaitedForms() map[string]awaitedForm {
	configMapKind := metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}
	plain := func(s space) client.Object { return s.configMap("subject") }
	same := func(obj client.Object) waitfor.Subject { return waitfor.Object(obj, labelledReady) }
	return map[string]awaitedForm{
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
	}
}

// followChanges has the object come, change and go, and expects the wait to follow with five
// transitions. It calls between before each change.
func (form awaitedForm) followChanges(s space, between func(*operator)) *operator {
	template := form.object(s)
	fresh := func() client.Object { return template.DeepCopyObject().(client.Object) }
	createReady := func() { s.createLabelled(fresh(), "ready=yes") }
	form.setup.wait = on(func() waitfor.Subject { return form.subject(fresh()) }, waitfor.Wait{})
	op := s.start(form.setup)
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)

	for _, change := range []struct {
		do   func()
		want string
	}{
		{createReady, waitfor.ReasonMet},
		{func() { s.setReady(fresh(), "no") }, waitfor.ReasonWaiting},
		{func() { s.setReady(fresh(), "yes") }, waitfor.ReasonMet},
		{func() { s.remove(fresh()) }, waitfor.ReasonWaiting},
		{createReady, waitfor.ReasonMet},
	} {
		between(op)
		change.do()
		s.awaitReason("a", change.want)
	}
	op.settle()
	return op
}

func TestAwaitWakesOnEveryKindOfChange(t *testing.T) {
	t.Parallel()
	for title, form := range awaitedForms() {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			stored := s.recordWait()
			// Once the operator has settled, only the subject's event can cause a reconcile.
			form.followChanges(s, (*operator).settle)
			assert.Equal(t, slices.Repeat([]string{waitfor.ReasonWaiting, waitfor.ReasonMet}, 3), reasonsOf(stored()))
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
			assert.Empty(t, cm.Labels, "the first check is of the old object")
		})
		return labelledReady.Evaluate(cm)
	})
	// The predicate keeps the status write from causing a second check.
	op = s.prepare(setup{filtered: true, wait: onObject(s.configMap("subject"), changeWhileChecking, waitfor.Wait{})})
	op.Run()
	s.createOwner("a")

	s.awaitReason("a", waitfor.ReasonMet)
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
		})
	}
}

func TestALaggingCacheCausesNoTimeout(t *testing.T) {
	s := newSpace(t)
	clock, stored := clocktesting.NewFakeClock(time.Now()), s.recordWait()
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
	assert.Equal(t, []string{waitfor.ReasonWaiting, waitfor.ReasonMet}, reasonsOf(stored()),
		"the cache's older view neither times it out nor undoes it")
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
