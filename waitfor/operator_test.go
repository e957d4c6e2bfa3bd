package waitfor_test

// This file tests an operator as its author would. The manual quotes it.

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

type reconciler struct {
	client.Client
	waiter *waitfor.Waiter
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	app := &App{}
	if err := r.Get(ctx, req.NamespacedName, app); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "login"}}
	out := r.waiter.Until(ctx, app, waitfor.Wait{
		Name:    "CredentialsReady",
		For:     waitfor.Object(secret, condition.Exists()),
		Timeout: 10 * time.Minute,
	})
	if !out.Proceed() {
		return out.Result()
	}
	app.Status.Note = "deployed"
	return reconcile.Result{}, r.Status().Update(ctx, app)
}

func TestAMissingSecretTimesOutAndALateOneRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app := &App{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "app"}}
		c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(app).WithStatusSubresource(app).Build()
		r := &reconciler{Client: c, waiter: waitfor.NewForClient(c, "app")}
		req := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(app)}

		result, err := r.Reconcile(t.Context(), req)
		require.NoError(t, err)
		require.Equal(t, 10*time.Minute, result.RequeueAfter)

		time.Sleep(result.RequeueAfter) // takes no real time
		_, err = r.Reconcile(t.Context(), req)
		require.ErrorIs(t, err, waitfor.ErrTimedOut)

		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "login"}}
		require.NoError(t, c.Create(t.Context(), secret))
		_, err = r.Reconcile(t.Context(), req)
		require.NoError(t, err)
		require.NoError(t, c.Get(t.Context(), req.NamespacedName, app))
		require.Equal(t, "deployed", app.Status.Note)
	})
}
