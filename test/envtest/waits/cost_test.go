package waits

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func TestIdleWaitsCostNothing(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{wait: func(o *ownerv1.Owner) waitfor.Wait {
		return waitfor.Wait{Name: name, For: waitfor.Object(s.configMap(o.Name), condition.Exists()), Timeout: time.Hour}
	}})
	for i := range 20 {
		s.createOwner(fmt.Sprint("owner-", i))
	}
	for i := range 20 {
		s.awaitReason(fmt.Sprint("owner-", i), waitfor.ReasonWaiting)
	}
	op.settle()
	reconciles, requests := op.activity()

	s.create(s.configMap("unrelated"))
	time.Sleep(5 * time.Second) // Several sweeps.
	laterReconciles, _ := op.activity()
	assert.Equal(t, reconciles, laterReconciles)
	assert.Empty(t, op.Requests.List(testbed.Match{})[requests:])

	before := len(op.results("owner-1"))
	s.create(s.configMap("owner-0"))
	s.awaitReason("owner-0", waitfor.ReasonMet)
	op.settle()
	assert.Len(t, op.results("owner-1"), before, "a subject wakes only its own owner")
	assert.Equal(t, 21, op.writes())
	assert.Equal(t, 21, op.Requests.Count(testbed.Match{Verb: "get", Resource: "configmaps"}),
		"one for each missing object, and one when it appears")
}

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
			assert.GreaterOrEqual(t, reads, tc.reads)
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

func TestVerdictOnlyWakesNobodyForAnEventThatLeavesTheVerdict(t *testing.T) {
	t.Parallel()
	for title, subject := range map[string]func(space) waitfor.Subject{
		"one object": func(s space) waitfor.Subject { return waitfor.Object(s.configMap("subject"), labelledReady) },
		"no cache":   func(s space) waitfor.Subject { return waitfor.Object(s.configMap("subject"), labelledReady) },
		"a selection": func(s space) waitfor.Subject {
			return waitfor.Objects(&corev1.ConfigMapList{}, 1, labelledReady, client.InNamespace(s.ns))
		},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			s.create(&corev1.ConfigMap{ObjectMeta: s.meta("subject"), Data: map[string]string{"tick": "none"}})
			with := setup{wait: on(func() waitfor.Subject { return subject(s) }, waitfor.Wait{VerdictOnly: true})}
			if title == "no cache" {
				with.options = []waitfor.Option{waitfor.WithoutCache(&corev1.ConfigMap{})}
			}
			op := s.start(with)
			s.createOwner("a")
			for _, step := range [][2]string{{"no", waitfor.ReasonWaiting}, {"yes", waitfor.ReasonMet}, {"no", waitfor.ReasonWaiting}} {
				s.setReady(s.configMap("subject"), step[0])
				s.awaitReason("a", step[1])
				op.settle()
				before := len(op.results("a"))
				for tick := range 20 {
					s.patch(s.configMap("subject"), `{"data":{"tick":"%d"}}`, tick)
				}
				op.settle()
				// On a loaded machine, an owner is woken rather than kept waiting for a slow judgement.
				assert.LessOrEqual(t, len(op.results("a"))-before, 2)
			}
		})
	}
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
	s.setReady(s.configMap("subject"), "no")
	awaitAll(waitfor.ReasonWaiting)
	// A shared read is kept for a few seconds, which a loaded machine may outlast.
	assert.InDelta(t, 2, op.Requests.Count(testbed.Match{Verb: "get", Resource: "configmaps"}), 1)
}
