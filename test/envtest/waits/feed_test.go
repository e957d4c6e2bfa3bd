package waits

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func (s space) secretAndConfigMap() waitfor.Subject {
	return waitfor.All(waitfor.Object(s.secret("x"), condition.Exists()), waitfor.Object(s.configMap("x"), condition.Exists()))
}

var ofSubjects = testbed.Match{Where: func(r testbed.Request) bool {
	return r.Resource == "secrets" || r.Resource == "configmaps"
}}

func TestTwentyControllersShareTheirWatches(t *testing.T) {
	s := newSpace(t)
	mgr := testbed.NewManager(t, s.ns)
	const controllers = 20
	for i := range controllers {
		name := fmt.Sprint("shared", i)
		waiter, err := waitfor.New(mgr, name)
		require.NoError(t, err)
		require.NoError(t, builder.ControllerManagedBy(mgr).Named(name).For(&ownerv1.Owner{}).WatchesRawSource(waiter).
			Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				owner := &ownerv1.Owner{}
				if err := mgr.GetClient().Get(ctx, req.NamespacedName, owner); err != nil || req.Name != name {
					return reconcile.Result{}, client.IgnoreNotFound(err)
				}
				return waiter.Until(ctx, owner, always(waitfor.Wait{For: s.secretAndConfigMap()})(owner)).Result()
			})))
		s.createOwner(name)
	}
	mgr.Run()
	awaitAll := func(reason string) {
		for i := range controllers {
			s.awaitReason(fmt.Sprint("shared", i), reason)
		}
	}
	awaitAll(waitfor.ReasonWaiting)
	assert.LessOrEqual(t, mgr.Requests.OpenWatches(testbed.Match{}), 5, "two informers, one that shows access, and the metadata of two kinds")
	s.create(s.secret("x"))
	s.create(s.configMap("x"))
	awaitAll(waitfor.ReasonMet)
	mgr.Stop()
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Zero(c, mgr.Requests.OpenWatches(testbed.Match{})) })
}

func TestAnOperatorOfOneNamespaceHearsNothingFromTheOthers(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{wait: on(s.secretAndConfigMap, waitfor.Wait{})})
	s.awaitReason(s.createOwner("a").Name, waitfor.ReasonWaiting)
	s.create(s.secret("x"))
	s.create(s.configMap("x"))
	s.awaitReason("a", waitfor.ReasonMet)
	for _, r := range op.Requests.List(ofSubjects) {
		assert.Equal(t, s.ns, r.Namespace, r)
	}
}

func TestAWaitWorksBehindAProxyThatHoldsAWatchsHeaders(t *testing.T) {
	s := newSpace(t)
	op := s.prepare(setup{wait: on(s.secretAndConfigMap, waitfor.Wait{})})
	op.Requests.Intercept(ofSubjects, testbed.HoldHeaders())
	reasons := s.recordWait()
	op.Run()
	s.awaitReason(s.createOwner("a").Name, waitfor.ReasonWaiting)
	s.create(s.secret("x"))
	s.create(s.configMap("x"))
	s.awaitReason("a", waitfor.ReasonMet)
	assert.NotContains(t, reasonsOf(reasons()), waitfor.ReasonCheckFailed)
}

func TestALargeSelectionIsListedInPages(t *testing.T) {
	s := newSpace(t)
	const members = 501
	var creates errgroup.Group
	creates.SetLimit(16)
	for i := range members {
		creates.Go(func() error { return testbed.Client().Create(t.Context(), s.secret(fmt.Sprint("member-", i))) })
	}
	require.NoError(t, creates.Wait())
	for name, mode := range map[string]waitfor.Mode{"await": waitfor.Await(), "poll": waitfor.Poll(time.Second)} {
		selection := func() waitfor.Subject {
			return waitfor.Objects(&corev1.SecretList{}, members, condition.Exists(), client.InNamespace(s.ns))
		}
		op := s.start(setup{wait: on(selection, waitfor.Wait{Mode: mode, Timeout: time.Hour})})
		s.awaitReason(s.createOwner(name).Name, waitfor.ReasonMet)
		op.Stop()
		assert.Empty(t, op.Requests.List(testbed.Match{Verb: "list", Resource: "secrets", Where: func(r testbed.Request) bool {
			return r.Query.Get("limit") == ""
		}}), name)
	}
}

func TestStableForIsMetWhileTheMembersKeepChangingAndStayReady(t *testing.T) {
	for title, tc := range map[string]struct {
		member  func(space, string) client.Object
		list    client.ObjectList
		options []waitfor.Option
	}{
		"cached": {member: func(s space, name string) client.Object { return s.configMap(name) }, list: &corev1.ConfigMapList{}},
		"uncached": {
			member: func(s space, name string) client.Object { return s.configMap(name) }, list: &corev1.ConfigMapList{},
			options: []waitfor.Option{waitfor.WithoutCache(&corev1.ConfigMap{})},
		},
		"Secrets": {member: func(s space, name string) client.Object { return s.secret(name) }, list: &corev1.SecretList{}},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			members := []client.Object{tc.member(s, "x"), tc.member(s, "y"), tc.member(s, "z")}
			for _, member := range members {
				s.createLabelled(member, "app=shop")
			}
			selection := func() waitfor.Subject {
				return waitfor.Objects(tc.list.DeepCopyObject().(client.ObjectList), len(members), condition.Exists(),
					client.InNamespace(s.ns), client.MatchingLabels{"app": "shop"})
			}
			s.start(setup{options: tc.options, wait: on(selection, waitfor.Wait{StableFor: 2 * time.Second})})
			s.awaitReason(s.createOwner("a").Name, waitfor.ReasonWaiting)
			for tick, began := 0, time.Now(); s.stored(t, "a", name).Reason != waitfor.ReasonMet; tick++ {
				require.Less(t, time.Since(began), testbed.Patience/3, "the period keeps starting again")
				for _, member := range members {
					s.patch(member, `{"metadata":{"annotations":{"tick":"%d"}}}`, tick)
				}
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
}
