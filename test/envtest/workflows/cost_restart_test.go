package workflows

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

// listsByLabel are the lists that fill a workflow's cache. Only a first page counts, since the objects of other
// tests can give a list of all namespaces more.
var listsByLabel = testbed.Match{Verb: "list", Where: func(r testbed.Request) bool {
	return r.Query.Has("labelSelector") && !r.Query.Has("continue")
}}

func TestRestartCostsRequestsOnlyForEachKindAndForWhatHasChanged(t *testing.T) {
	const owners, kinds = 12, 3
	o := newOperator(t)
	apps := o.startWithOwners(owners)

	o.start(ownedSteps("obsolete")...)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, o.passes.Load(), int64(owners)) })
	for _, app := range apps {
		o.poke(app)
	}
	o.Requests.AssertAtMost(t, 0, testbed.Match{Verb: testbed.Write})
	// Until an informer has synced, a read may go to the API server in its place.
	o.Requests.AssertAtMost(t, owners-1, testbed.Match{Verb: "get", Namespace: o.ns})
	o.Requests.AssertAtMost(t, 0, testbed.Match{Verb: "get", Resource: "owners"})
	o.Requests.AssertAtMost(t, kinds, listsByLabel)

	o.restartOverChanges(apps)
	o.Requests.AssertAtMost(t, 7, applies)
}

func TestRestartOverManyNamespacesSharesOneList(t *testing.T) {
	const namespaces = 6
	t.Parallel()
	prefix := testbed.Namespace(t)
	o := &operator{t: t, ns: prefix, config: testbed.Config()}
	o.adjust = append(o.adjust, func(m *manager.Options) {
		m.Cache.DefaultNamespaces = map[string]cache.Config{}
		for i := range namespaces {
			m.Cache.DefaultNamespaces[fmt.Sprint(prefix, i)] = cache.Config{}
		}
	})
	var apps []*App
	for i := range namespaces {
		create(t, &corev1.Namespace{ObjectMeta: named("", fmt.Sprint(prefix, i))})
		apps = append(apps, testbed.CreateOwner(t, fmt.Sprint(prefix, i), "web", ownerv1.OwnerSpec{Count: 1}))
	}
	o.start(shardsStep())
	for _, app := range apps {
		awaitReady(t, app)
	}
	o.start(shardsStep())
	for _, app := range apps {
		o.poke(app)
	}
	o.Requests.AssertAtMost(t, 3, listsByLabel) // One for each of the first two namespaces, and one for all.
}

func TestRestartCostsASettledOwnerNoWrite(t *testing.T) {
	t.Parallel()
	declarations := map[string]func(*operator) []node{
		"a StatefulSet with claim templates": func(*operator) []node { return []node{statefulSetStep()} },
		"a Secret that is read with Stored":  func(*operator) []node { return []node{connectionStep()} },
		"a Job that its TTL removes": func(o *operator) []node {
			testbed.SetPodFate(o.t, o.ns, func(*corev1.Pod) envtest.Fate { return envtest.PodSucceeded })
			return []node{jobStep(new(int32(0)))}
		},
	}
	for name, choose := range statusSettings {
		declarations["finished work, with "+name] = func(o *operator) []node {
			choose(o)
			seed := &action{}
			seed.done.Store(true)
			return []node{dependent.Do("Seed", seed.run, waitfor.Await()), new(database).step().IncludeWhen(isOn)}
		}
	}
	for name, declare := range declarations {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			steps := declare(o)
			app := o.start(steps...).create(ownerv1.OwnerSpec{Value: "v1"})
			awaitReady(t, app)
			awaitGone(t, &batchv1.Job{ObjectMeta: named(o.ns, "migration")})
			o.settle(app)

			o.start(steps...).poke(app)
			o.Requests.AssertAtMost(t, 0, testbed.Match{Verb: testbed.Write, Where: anyRequest.Where})
			o.settle(app)
		})
	}
}

func TestRestartCostsAChangedOwnerOneStatusWrite(t *testing.T) {
	o := newOperator(t)
	app := o.create(ownerv1.OwnerSpec{})
	o.start(stateOfValueStep()).poke(app)
	for _, tt := range []struct{ value, reason string }{
		{"good", "Met"}, {"bad", "Failed"}, {"slow", "Waiting"}, {"good", "Met"},
	} {
		o.Stop()
		patch(t, app, `{"spec":{"value":"`+tt.value+`"}}`)
		o.start(stateOfValueStep())
		awaitReason(t, app, "Ready", tt.reason)
		o.poke(app)
		o.Requests.AssertAtMost(t, 1, statusWrites)
	}
}
