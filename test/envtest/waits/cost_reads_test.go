package waits

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func TestARestartCostsOneReadForEachTargetThatIsNotCached(t *testing.T) {
	t.Parallel()
	const owners, toStartAKind = 20, 4
	for title, tc := range map[string]struct {
		subject func(s space, owner string) waitfor.Subject
		exists  bool
		reads   int
	}{
		"cached objects":  {func(s space, owner string) waitfor.Subject { return waitfor.Object(s.configMap(owner), labelledReady) }, true, 0},
		"missing objects": {func(s space, owner string) waitfor.Subject { return waitfor.Object(s.configMap(owner), labelledReady) }, false, owners},
		"Secrets":         {func(s space, owner string) waitfor.Subject { return waitfor.Object(s.secret(owner), labelledReady) }, true, owners},
		"one Secret":      {func(s space, _ string) waitfor.Subject { return waitfor.Object(s.secret("owner-0"), labelledReady) }, true, 1},
		"selections": {func(s space, owner string) waitfor.Subject {
			return onConfigMapList(1, client.InNamespace(s.ns), client.MatchingLabels{"for": owner})()
		}, true, owners},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			for i := 0; tc.exists && i < owners; i++ {
				s.createLabelled(s.configMap(fmt.Sprint("owner-", i)), fmt.Sprint("for=owner-", i))
				s.create(s.secret(fmt.Sprint("owner-", i)))
			}
			with := setup{wait: func(o *ownerv1.Owner) waitfor.Wait { return waitfor.Wait{Name: name, For: tc.subject(s, o.Name)} }}
			first := s.start(with)
			for i := range owners {
				s.createOwner(fmt.Sprint("owner-", i))
			}
			for i := range owners {
				s.awaitReason(fmt.Sprint("owner-", i), waitfor.ReasonWaiting)
			}
			first.Stop()

			op := s.start(with)
			for reconciles := 1; reconciles <= 2; reconciles++ {
				for i := range owners {
					owner := fmt.Sprint("owner-", i)
					testbed.Eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(op.results(owner)), reconciles) })
					op.waiter.Notify(client.ObjectKey{Namespace: s.ns, Name: owner}, 0)
				}
			}
			op.settle()
			reads := op.Requests.Count(testbed.Match{Verb: testbed.Read, Resource: "configmaps"}) + op.Requests.Count(testbed.Match{Verb: testbed.Read, Resource: "secrets"})
			assert.LessOrEqual(t, reads, tc.reads+toStartAKind)
			assert.Zero(t, op.writes())
		})
	}
}

func TestTheFirstReadsWaitForEveryNamespaceOfTheCache(t *testing.T) {
	s := newSpace(t)
	namespaces := map[string]cache.Config{s.ns: {}}
	for range 5 {
		other := space{t, testbed.Namespace(t)}
		other.create(other.configMap("other"))
		namespaces[other.ns] = cache.Config{}
	}
	s.createLabelled(s.configMap("subject"), "ready=yes")
	s.createOwner("a")
	op := s.start(setup{
		wait:    onObject(s.configMap("subject"), labelledReady, waitfor.Wait{}),
		manager: func(o *manager.Options) { o.Cache.DefaultNamespaces = namespaces },
	})
	s.awaitReason("a", waitfor.ReasonMet)
	assert.Zero(t, op.Requests.Count(testbed.Match{Resource: "configmaps", Name: "subject"}))
}

func TestOwnersThatOneEventWakesShareTheirRead(t *testing.T) {
	s := newSpace(t)
	const owners = 20
	s.create(&corev1.ConfigMap{ObjectMeta: s.meta("subject"), Data: map[string]string{"some": "data"}})
	s.setReady(s.configMap("subject"), "yes")
	op := s.start(setup{wait: onObject(s.configMap("subject"), labelledReady, waitfor.Wait{})})
	awaitAll := func(reason string) {
		for i := range owners {
			s.awaitReason(fmt.Sprint("owner-", i), reason)
		}
		op.settle()
	}
	for i := range owners {
		s.createOwner(fmt.Sprint("owner-", i))
	}
	awaitAll(waitfor.ReasonMet)
	op.Requests.Reset()
	began := time.Now()
	s.setReady(s.configMap("subject"), "no")
	awaitAll(waitfor.ReasonWaiting)
	// A shared read is kept until a sweep, and a loaded machine may need several of those to serve all owners.
	sweeps := int(time.Since(began) / sweepEvery)
	op.Requests.AssertAtMost(t, 2+sweeps, testbed.Match{Verb: "get", Resource: "configmaps"})
}

var secretReads = testbed.Match{Verb: testbed.Read, Resource: "secrets"}

func TestASecretCostsNoReadBetweenItsEvents(t *testing.T) {
	t.Parallel()
	for title, form := range secretForms() {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			form.followChanges(s, func(op *operator, owner *ownerv1.Owner) {
				op.Requests.Reset()
				s.touch(owner)
				s.create(s.secret("unrelated"))
				s.remove(s.secret("unrelated"))
				op.settle()
				granted := secretReads // A wider watch that is refused is tried again now and then.
				granted.Code = http.StatusOK
				op.Requests.AssertAtMost(t, 0, granted)
			})
		})
	}
}

func TestASecretThatIsStillAwaitedIsReadOnce(t *testing.T) {
	s := newSpace(t)
	s.createLabelled(s.secret("login"), "ready=yes")
	op := s.start(setup{wait: onObject(s.secret("login"), labelledReady, waitfor.Wait{})})
	owner := s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonMet)
	s.touch(owner)
	op.settle()
	time.Sleep(twoSweeps)
	s.touch(owner)
	op.settle()
	op.Requests.AssertAtMost(t, 1, testbed.Match{Verb: "get", Resource: "secrets"})
}

func TestAKindThatIsNotToBeCachedCostsOneWatch(t *testing.T) {
	t.Parallel()
	for title, form := range uncachedForms() {
		t.Run(title, func(t *testing.T) {
			op := form.start(newSpace(t), new(atomic.Int64))
			testbed.Eventually(t, func(c *assert.CollectT) { assert.LessOrEqual(c, op.Requests.OpenWatches(onSubjects), 1) })
		})
	}
}

func TestRescheduleNeitherListsNorWatches(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{wait: onObject(s.configMap("subject"), condition.Exists(),
		waitfor.Wait{Mode: waitfor.Reschedule(reschedule.Every(200 * time.Millisecond)), Timeout: time.Hour})})
	s.createOwner("a")
	s.awaitProgress(attempts(2))
	s.create(s.configMap("subject"))
	s.awaitReason("a", waitfor.ReasonMet)
	op.settle()
	op.Requests.AssertAtMost(t, 0, testbed.Match{Verb: "list", Resource: "configmaps"})
	op.Requests.AssertAtMost(t, 0, testbed.Match{Verb: "watch", Resource: "configmaps"})
}

func TestUnsavedEditsCostNoReadOfTheOwner(t *testing.T) {
	s := newSpace(t)
	svc := service{state: condition.Met}
	editAndWait := func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
		o.Status.Note, o.Spec.Value = "unsaved", "unsaved"
		meta.SetStatusCondition(&o.Status.Conditions, theirs("Mine"))
		w.Until(ctx, o, waitfor.Wait{Name: "First", For: svc.subject()})
		return w.Until(ctx, o, waitfor.Wait{Name: name, For: svc.subject()}).Result()
	}
	op := s.start(setup{filtered: true, reconcile: editAndWait})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonMet)
	op.settle()
	op.Requests.AssertAtMost(t, 0, testbed.Match{Verb: "get", Resource: "owners"})
}
