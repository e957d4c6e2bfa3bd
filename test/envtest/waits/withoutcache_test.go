package waits

import (
	"context"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

var secretsUncached = []waitfor.Option{waitfor.WithoutCache(&corev1.Secret{})}

// A secretForm is one way to wait for Secret "login" to have a password.
type secretForm struct {
	subject func(space) waitfor.Subject
	setup   func(space) setup
}

func secretForms() map[string]secretForm {
	one := func(s space) waitfor.Subject { return waitfor.Object(s.secret("login"), hasPassword) }
	selection := func(s space) waitfor.Subject {
		return waitfor.Objects(&corev1.SecretList{}, 1, hasPassword, client.InNamespace(s.ns), client.MatchingLabels{"app": "shop"})
	}
	withRoles := func(names ...string) func(space) setup {
		rule := readSecrets
		rule.ResourceNames = names
		return func(s space) setup { return setup{user: s.userWithRoles(rule).Config} }
	}
	selective := func(space) setup { return setup{manager: cachingLabelled(&corev1.Secret{})} }
	return map[string]secretForm{
		"under a selector":              {one, selective},
		"under a Role":                  {one, withRoles()},
		"under a Role for one name":     {one, withRoles("login")},
		"a selection, under a selector": {selection, selective},
		"a selection, under a Role":     {selection, withRoles()},
	}
}

// followChanges has the Secret come, change and go, and expects the wait to follow. It calls
// atRest once the operator has settled after each change.
func (form secretForm) followChanges(s space, atRest func(*operator, *ownerv1.Owner)) {
	with := form.setup(s)
	with.wait = on(func() waitfor.Subject { return form.subject(s) }, waitfor.Wait{})
	op := s.start(with)
	owner := s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	login := &corev1.Secret{ObjectMeta: s.meta("login"), StringData: map[string]string{"password": "x"}}
	const emptied = `{"data":null,"metadata":{"labels":null}}`
	const refilled = `{"stringData":{"password":"y"},"metadata":{"labels":{"app":"shop"}}}`
	for _, change := range []struct {
		do   func()
		want string
	}{
		{func() { s.createLabelled(login, "app=shop") }, waitfor.ReasonMet},
		{func() { s.patch(s.secret("login"), emptied) }, waitfor.ReasonWaiting},
		{func() { s.patch(s.secret("login"), refilled) }, waitfor.ReasonMet},
		{func() { s.remove(s.secret("login")) }, waitfor.ReasonWaiting},
	} {
		change.do()
		s.awaitReason("a", change.want)
		op.settle()
		atRest(op, owner)
	}
}

func TestASecretWakesOnEvents(t *testing.T) {
	t.Parallel()
	for title, form := range secretForms() {
		t.Run(title, func(t *testing.T) { form.followChanges(newSpace(t), func(*operator, *ownerv1.Owner) {}) })
	}
}

// countInformers counts those that the manager starts for the content of ConfigMaps and Secrets.
func countInformers(o *manager.Options, count *atomic.Int64) {
	o.Cache.NewInformer = func(source toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		switch obj.(type) {
		case *corev1.ConfigMap, *corev1.Secret, runtime.Unstructured:
			count.Add(1)
		}
		return toolscache.NewSharedIndexInformer(source, obj, resync, indexers)
	}
}

// An uncachedForm is one way to wait for a ConfigMap or Secret "subject" that is not to be cached.
type uncachedForm struct {
	subject func(space) waitfor.Subject
	manager func(*manager.Options)
	options []waitfor.Option
}

func uncachedForms() map[string]uncachedForm {
	typed := func(s space) waitfor.Subject { return waitfor.Object(s.configMap("subject"), labelledReady) }
	untyped := func(s space) waitfor.Subject {
		return waitfor.Object(testbed.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("ConfigMap")}.Object(s.ns, "subject"), labelledReady)
	}
	selection := func(s space) waitfor.Subject { return onConfigMapList(1, client.InNamespace(s.ns))() }
	disable := func(o *manager.Options) {
		o.Client.Cache = &client.CacheOptions{DisableFor: []client.Object{&corev1.ConfigMap{}}}
	}
	fail := func(o *manager.Options) { o.Cache.ReaderFailOnMissingInformer = true }
	return map[string]uncachedForm{
		"a Secret":                                  {subject: func(s space) waitfor.Subject { return waitfor.Object(s.secret("subject"), labelledReady) }},
		"a selection of Secrets":                    {subject: func(s space) waitfor.Subject { return onSecrets(1, client.InNamespace(s.ns))() }},
		"WithoutCache":                              {subject: typed, options: []waitfor.Option{waitfor.WithoutCache(&corev1.ConfigMap{})}},
		"DisableFor":                                {subject: typed, manager: disable},
		"DisableFor, unstructured":                  {subject: untyped, manager: disable},
		"DisableFor, a selection":                   {subject: selection, manager: disable},
		"ReaderFailOnMissingInformer":               {subject: typed, manager: fail},
		"ReaderFailOnMissingInformer, unstructured": {subject: untyped, manager: fail},
	}
}

// start returns once owner a is waiting.
func (form uncachedForm) start(s space, informers *atomic.Int64) *operator {
	op := s.start(setup{
		wait:    on(func() waitfor.Subject { return form.subject(s) }, waitfor.Wait{VerdictOnly: true}),
		options: form.options,
		manager: func(o *manager.Options) {
			countInformers(o, informers)
			if form.manager != nil {
				form.manager(o)
			}
		},
	})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	op.settle()
	return op
}

var onSubjects = testbed.Match{Where: func(r testbed.Request) bool {
	return r.Resource == "secrets" || r.Resource == "configmaps"
}}

func TestAKindThatIsNotToBeCachedGetsNoInformer(t *testing.T) {
	t.Parallel()
	for title, form := range uncachedForms() {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			var informers atomic.Int64
			op := form.start(s, &informers)
			release := op.Requests.HoldWatches(onSubjects)
			s.createLabelled(s.secret("subject"), "ready=yes")
			s.createLabelled(s.configMap("subject"), "ready=yes")
			op.Requests.CutWatches(onSubjects) // The event is lost with its watch.
			release()
			s.awaitReason("a", waitfor.ReasonMet)
			assert.Zero(t, informers.Load())
		})
	}
}

func TestAnOwnerThatIsWatchedAsMetadataGetsNoFullInformer(t *testing.T) {
	s := newSpace(t)
	var informers atomic.Int64
	mgr := testbed.NewManager(t, s.ns, func(o *manager.Options) { countInformers(o, &informers) })
	waiter, err := waitfor.New(mgr, "metadata", waitfor.WithStore(waitfor.StoreMemory))
	require.NoError(t, err)
	var isMet atomic.Bool
	require.NoError(t, builder.ControllerManagedBy(mgr).For(&corev1.Secret{}, builder.OnlyMetadata).WatchesRawSource(waiter).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			var owner corev1.Secret
			if err := mgr.GetAPIReader().Get(ctx, req.NamespacedName, &owner); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.ns}}
			out := waiter.Until(ctx, &owner, waitfor.Wait{Name: name, For: waitfor.Object(namespace, condition.Exists())})
			isMet.Store(out.Met())
			return out.Result()
		})))
	mgr.Run()
	s.create(s.secret("owner"))
	testbed.Eventually(t, func(c *assert.CollectT) { assert.True(c, isMet.Load()) })
	assert.Zero(t, informers.Load())
}

const (
	// sweepEvery is how often a waiter looks for what nobody needs, and twoSweeps long enough to let go of it.
	sweepEvery = 2 * time.Second
	twoSweeps  = 2*sweepEvery + time.Second
)

func TestASecretThatIsNoLongerAwaitedIsNotKept(t *testing.T) {
	s := newSpace(t)
	s.createLabelled(s.secret("login"), "ready=yes")
	var isSkipped atomic.Bool
	op := s.start(setup{reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
		if isSkipped.Load() {
			return w.Until(ctx, o).Result()
		}
		return w.Until(ctx, o, onObject(s.secret("login"), labelledReady, waitfor.Wait{})(o)).Result()
	}})
	owner := s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonMet)
	isSkipped.Store(true)
	s.touch(owner)
	op.settle()
	time.Sleep(twoSweeps)

	t.Log("With no event to outdate it, a copy that was kept would still be ready.")
	defer op.Requests.HoldWatches(testbed.Match{Resource: "secrets"})()
	s.setReady(s.secret("login"), "no")
	isSkipped.Store(false)
	s.touch(owner)
	s.awaitReason("a", waitfor.ReasonWaiting)
}

// After etcd is restored, the operator has objects whose versions the API server has yet to reach.
func TestASubjectWithAVersionFromBeforeARestoreIsStillFollowed(t *testing.T) {
	t.Parallel()
	for title, object := range map[string]func(space) client.Object{
		"cached": func(s space) client.Object { return s.configMap("subject") },
		"direct": func(s space) client.Object { return s.secret("subject") },
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			s.create(object(s))
			written := object(s)
			written.SetResourceVersion("999999999")
			op := s.start(setup{filtered: true, wait: onObject(written, labelledReady, waitfor.Wait{})})
			s.createOwner("a")
			s.awaitReason("a", waitfor.ReasonWaiting)
			op.settle()
			s.setReady(object(s), "yes")
			s.awaitReason("a", waitfor.ReasonMet)
		})
	}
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
