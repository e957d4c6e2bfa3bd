package workflows

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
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
