package workflows

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	testingclock "k8s.io/utils/clock/testing"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

// liveAndDie runs a workflow of one Secret in ns, from the creation of owner to its deletion.
func liveAndDie[O client.Object](t *testing.T, ns string, owner O, whileAlive func(), opts ...waitfor.Option) {
	blank := owner.DeepCopyObject()
	mgr := testbed.NewManager(t, ns)
	waiter, err := waitfor.New(mgr, ns, opts...)
	require.NoError(t, err)
	secret := &corev1.Secret{ObjectMeta: named(ns, "dependent")}
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: flowName},
		dependent.Object("Secret", &corev1.Secret{}, func(context.Context, O) (*corev1.Secret, error) {
			return &corev1.Secret{ObjectMeta: named(ns, "dependent")}, nil
		}))
	require.NoError(t, err)
	require.NoError(t, ctrl.NewControllerManagedBy(mgr).For(blank.(O)).WatchesRawSource(waiter).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			current := blank.DeepCopyObject().(O)
			if err := mgr.GetCache().Get(ctx, req.NamespacedName, current); err != nil {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			return flow.Reconcile(ctx, current).Result()
		})))
	mgr.Run()

	create(t, owner)
	first := await(t, secret, func(c *assert.CollectT, s *corev1.Secret) { assert.True(c, metav1.IsControlledBy(s, owner)) })
	remove(t, first)
	await(t, secret, func(c *assert.CollectT, s *corev1.Secret) { assert.NotEqual(c, first.UID, s.UID) })
	whileAlive()
	remove(t, owner)
	awaitGone(t, owner)
	absent(t, secret)
	assert.Empty(t, mgr.Log.Lines("Reconciler error"))
}

func TestOwnerThatIsUnstructuredAndClusterScoped(t *testing.T) {
	t.Parallel()
	kind := testbed.NewKind("Tenant")
	kind.Status, kind.ClusterScoped = true, true
	testbed.InstallCRD(t, kind.CRD())
	owner := kind.Object("", "tenant")
	liveAndDie(t, testbed.Namespace(t), owner, func() {
		await(t, owner, func(c *assert.CollectT, live *unstructured.Unstructured) {
			assert.Equal(c, condition.Met, condition.Status("Ready", metav1.ConditionTrue).Evaluate(live).State)
		})
	})
}

func TestOwnerWithNoStatus(t *testing.T) {
	t.Parallel()
	owner := configMapAt(testbed.Namespace(t), "owner")
	liveAndDie(t, owner.Namespace, owner, func() {
		assert.Equal(t, []string{flowName}, get(t, owner).Finalizers)
	}, waitfor.WithStore(waitfor.StoreMemory))
}

// A certificate has conditions of its own type, with no observedGeneration.
type certificate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              struct {
		Value string `json:"value,omitempty"`
	} `json:"spec"`
	Status struct {
		Conditions []certificateCondition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

type certificateCondition struct {
	Type               string                 `json:"type"`
	Status             corev1.ConditionStatus `json:"status"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime,omitzero"`
}

func (c *certificate) DeepCopyObject() runtime.Object {
	copied := *c
	c.DeepCopyInto(&copied.ObjectMeta)
	copied.Status.Conditions = slices.Clone(c.Status.Conditions)
	return &copied
}

type certificateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []certificate `json:"items"`
}

func (l *certificateList) DeepCopyObject() runtime.Object {
	copied := &certificateList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *l.Items[i].DeepCopyObject().(*certificate))
	}
	return copied
}

func TestOwnerWithItsOwnConditionType(t *testing.T) {
	t.Parallel()
	ns, kind, scheme := testbed.Namespace(t), testbed.NewKind("Certificate"), runtime.NewScheme()
	kind.Status = true
	testbed.InstallCRD(t, kind.CRD())
	require.NoError(t, corev1.AddToScheme(scheme))
	scheme.AddKnownTypeWithName(kind.GroupVersionKind, &certificate{})
	scheme.AddKnownTypeWithName(kind.GroupVersion().WithKind("CertificateList"), &certificateList{})
	metav1.AddToGroupVersion(scheme, kind.GroupVersion())

	// A short Timeout on the real clock would also bound the step's requests, and a slow one would change its message.
	clock := testingclock.NewFakeClock(time.Now())
	var orders, passes atomic.Int64
	start := func() *testbed.Manager {
		mgr := testbed.NewManager(t, ns, func(o *manager.Options) { o.Scheme = scheme })
		waiter, err := waitfor.New(mgr, ns, waitfor.WithClock(clock))
		require.NoError(t, err)
		order := dependent.Do("Order", func(context.Context, *certificate) (condition.Verdict, error) {
			orders.Add(1)
			return met, nil
		}, waitfor.Await())
		key := dependent.Object("Key", &corev1.ConfigMap{}, func(context.Context, *certificate) (*corev1.ConfigMap, error) {
			return configMapAt("", "key"), nil
		}).After(order).ReadyWhen(condition.Field(".data.signed")).Timeout(time.Hour, waitfor.GiveUp())
		flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: flowName}, order, key)
		require.NoError(t, err)
		require.NoError(t, ctrl.NewControllerManagedBy(mgr).For(&certificate{}).WatchesRawSource(waiter).
			Complete(reconcile.AsReconciler(mgr.GetClient(), reconcileFunc[*certificate](func(ctx context.Context, c *certificate) (ctrl.Result, error) {
				defer passes.Add(1)
				return flow.Reconcile(ctx, c).Result()
			}))))
		mgr.Run()
		return mgr
	}
	owner := create(t, kind.Object(ns, "web"))
	awaitSummary := func(reason string) {
		t.Helper()
		await(t, owner, func(c *assert.CollectT, live *unstructured.Unstructured) {
			assert.Equal(c, condition.Met, condition.Field(`{.status.conditions[?(@.type=="Ready")].reason}`, reason).Evaluate(live).State, "%v", live.Object["status"])
		})
	}
	mgr := start()
	awaitSummary("Waiting")
	mgr.Stop()
	clock.Step(time.Hour + time.Second)
	mgr = start()
	awaitSummary("TimedOut")

	mgr.Stop()
	before := passes.Load()
	mgr = start()
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, passes.Load(), before) })
	assert.Empty(t, mgr.Requests.List(testbed.Match{Verb: testbed.Write}))
	patch(t, configMapAt(ns, "key"), `{"data":{"signed":"yes"}}`)
	awaitSummary("Met")
	assert.EqualValues(t, 1, orders.Load())

	patch(t, owner, `{"spec":{"value":"new"}}`)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, 2, orders.Load()) })
	remove(t, owner)
	awaitGone(t, owner, configMapAt(ns, "key"))
}

type reconcileFunc[O client.Object] func(context.Context, O) (ctrl.Result, error)

func (f reconcileFunc[O]) Reconcile(ctx context.Context, owner O) (ctrl.Result, error) {
	return f(ctx, owner)
}
