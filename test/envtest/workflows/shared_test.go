package workflows

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

type sharedAccount struct{ client client.Client }

func (s sharedAccount) Ensure(ctx context.Context, app *App) (string, condition.Verdict, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "shared"}}
	_, err := controllerutil.CreateOrUpdate(ctx, s.client, account, func() error {
		return controllerutil.SetOwnerReference(app, account, s.client.Scheme())
	})
	return account.Name, condition.Verdict{State: condition.Met}, err
}

// Delete leaves it to the garbage collector.
func (sharedAccount) Delete(context.Context, *App) (condition.Verdict, error) {
	return condition.Verdict{State: condition.Met}, nil
}

func TestSharedObjectGoesWithItsLastOwner(t *testing.T) {
	testbed.RequireWorkloads(t)
	t.Parallel()
	ns := testbed.Namespace(t)
	mgr := testbed.NewManagerFor(t, testbed.Config(), ns)
	waiter, err := waitfor.New(mgr, ns)
	require.NoError(t, err)
	account := dependent.External("Account", sharedAccount{mgr.GetClient()}, waitfor.Await())
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: flowName}, account)
	require.NoError(t, err)
	require.NoError(t, ctrl.NewControllerManagedBy(mgr).For(&App{}).WatchesRawSource(waiter).
		Owns(&corev1.ServiceAccount{}, builder.MatchEveryOwner).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			app := &App{}
			if err := mgr.GetClient().Get(ctx, req.NamespacedName, app); err != nil {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			return flow.Reconcile(ctx, app).Result()
		})))
	mgr.Run()

	shared := &corev1.ServiceAccount{ObjectMeta: named(ns, "shared")}
	awaitOwners := func(n int) *corev1.ServiceAccount {
		return await(t, shared, func(c *assert.CollectT, sa *corev1.ServiceAccount) { assert.Len(c, sa.OwnerReferences, n) })
	}
	first, second := testbed.CreateOwner(t, ns, "first", ownerv1.OwnerSpec{}), testbed.CreateOwner(t, ns, "second", ownerv1.OwnerSpec{})
	remove(t, awaitOwners(2))
	again := awaitOwners(2)
	remove(t, first)
	assert.Equal(t, again.UID, awaitOwners(1).UID)
	remove(t, second)
	awaitGone(t, again)
}

func TestSecondOwnerOfAnObjectIsSentToTheRecipe(t *testing.T) {
	o := newOperator(t)
	awaitReady(t, o.start(configStep("Config", configMapAt("", "shared"))).create(ownerv1.OwnerSpec{}))
	second := testbed.CreateOwner(t, o.ns, "second", ownerv1.OwnerSpec{})
	assert.Contains(t, awaitReason(t, second, "Config", "Failed"), "An object that several owners share")
}
