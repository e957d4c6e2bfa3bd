package waits

import (
	"context"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

var secretsUncached = []waitfor.Option{waitfor.WithoutCache(&corev1.Secret{})}

func TestWithoutCacheWakesOnEventsAndAsksNothingInBetween(t *testing.T) {
	t.Parallel()
	one := func(s space) waitfor.Subject { return waitfor.Object(s.secret("login"), hasPassword) }
	selection := func(s space) waitfor.Subject {
		return waitfor.Objects(&corev1.SecretList{}, 1, hasPassword, client.InNamespace(s.ns), client.MatchingLabels{"app": "shop"})
	}
	withRoles := func(names ...string) func(space) setup {
		rule := readSecrets
		rule.ResourceNames = names
		return func(s space) setup { return setup{user: s.userWithRoles(rule).Config} }
	}
	selective := func(space) setup { return setup{manager: cachingLabelledSecrets()} }
	for title, tc := range map[string]struct {
		subject func(space) waitfor.Subject
		setup   func(space) setup
	}{
		"under a selector":              {one, selective},
		"under a Role":                  {one, withRoles()},
		"under a Role for one name":     {one, withRoles("login")},
		"a selection, under a selector": {selection, selective},
		"a selection, under a Role":     {selection, withRoles()},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			with := tc.setup(s)
			with.wait, with.options = on(func() waitfor.Subject { return tc.subject(s) }, waitfor.Wait{}), secretsUncached
			op := s.start(with)
			owner := s.createOwner("a")
			s.awaitReason("a", waitfor.ReasonWaiting)
			reads := testbed.Match{Verb: testbed.Read, Resource: "secrets"}
			for _, change := range []struct {
				do   func()
				want string
			}{
				{func() {
					s.createLabelled(&corev1.Secret{ObjectMeta: s.meta("login"), StringData: map[string]string{"password": "x"}}, "app=shop")
				}, waitfor.ReasonMet},
				{func() { s.patch(s.secret("login"), `{"data":null,"metadata":{"labels":null}}`) }, waitfor.ReasonWaiting},
				{func() {
					s.patch(s.secret("login"), `{"stringData":{"password":"y"},"metadata":{"labels":{"app":"shop"}}}`)
				}, waitfor.ReasonMet},
				{func() { s.remove(s.secret("login")) }, waitfor.ReasonWaiting},
			} {
				change.do()
				s.awaitReason("a", change.want)
				op.settle()
				before := op.Requests.Count(reads)
				s.touch(owner)
				s.create(s.secret("unrelated"))
				s.remove(s.secret("unrelated"))
				op.settle()
				assert.Equal(t, before, op.Requests.Count(reads), "nothing that is awaited has changed")
			}
		})
	}
}

func TestWithoutCacheStartsNoInformer(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{
		wait: onObject(s.secret("login"), labelledReady, waitfor.Wait{VerdictOnly: true}), options: secretsUncached,
		manager: func(o *manager.Options) { o.Cache.ReaderFailOnMissingInformer = true },
	})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	op.settle()
	release := op.Requests.HoldWatches(testbed.Match{Resource: "secrets"})
	s.createLabelled(s.secret("login"), "ready=yes")
	assert.Equal(t, 1, op.Requests.CutWatches(testbed.Match{Resource: "secrets"}), "the event is lost with its watch")
	release()
	s.awaitReason("a", waitfor.ReasonMet)
	assert.ErrorAs(t, op.GetCache().List(t.Context(), &corev1.SecretList{}), new(*cache.ErrResourceNotCached))
}

func TestAWriteStartsNoInformerUnderReadYourWritesConsistency(t *testing.T) {
	s := newSpace(t)
	var flow *dependent.Workflow[*ownerv1.Owner]
	op := s.prepare(setup{
		options: secretsUncached,
		manager: func(o *manager.Options) {
			o.Cache.ReaderFailOnMissingInformer, o.Client.Cache = true, &client.CacheOptions{}
			// The option came with controller-runtime v0.25.
			if option := reflect.ValueOf(o.Client.Cache).Elem().FieldByName("EnableReadYourWritesConsistency"); option.IsValid() {
				option.Set(reflect.ValueOf(new(true)))
			}
		},
		reconcile: func(ctx context.Context, _ *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
			return flow.Reconcile(ctx, o).Result()
		},
	})
	flow, err := dependent.NewWorkflow(op.waiter, dependent.Config{Name: "kubewait.example/login"},
		dependent.Object(name, &corev1.Secret{}, func(context.Context, *ownerv1.Owner) (*corev1.Secret, error) { return s.secret("login"), nil }))
	require.NoError(t, err)
	op.Run()
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonMet)

	unstructuredSecrets := &unstructured.UnstructuredList{}
	unstructuredSecrets.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	for _, list := range []client.ObjectList{&corev1.SecretList{}, unstructuredSecrets} {
		assert.ErrorAs(t, op.GetCache().List(t.Context(), list), new(*cache.ErrResourceNotCached))
	}
}
