package main

import (
	"errors"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/examples/internal/sweeps"
	v1 "github.com/kubewait/kubewait/examples/webapp/api/v1"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

func TestKillsAndLagsLeaveTheSameEndState(t *testing.T) {
	t.Parallel()
	server, scheme := sweeps.StartCluster(t, v1.AddToScheme)
	kubernetes, err := client.New(server, client.Options{Scheme: scheme})
	require.NoError(t, err)
	sweeps.Run(t, func(t testing.TB) {
		cloud := httptest.NewServer(newCloud(t.Logf))
		t.Cleanup(cloud.Close)
		op := waittest.Start(t, waittest.Config{Server: server, Scheme: scheme, Setup: func(mgr ctrl.Manager) error {
			return errors.Join(setup(mgr, cloud.URL), simulateWorkloads(mgr, kubernetes))
		}})
		named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: op.Namespace, Name: name} }
		ready := condition.Status("Ready", metav1.ConditionTrue)

		app := &v1.App{ObjectMeta: named("shop"), Spec: v1.AppSpec{Image: "nginx:1.28", Credentials: "login", Host: "shop.example.com"}}
		require.NoError(t, op.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: named("login"), StringData: map[string]string{"password": "p"}}))
		require.NoError(t, op.Client.Create(t.Context(), app))
		op.Await(waitfor.Object(app, ready))

		before := app.DeepCopy()
		app.Spec.Image, app.Spec.Host = "nginx:1.29", ""
		require.NoError(t, op.Client.Patch(t.Context(), app, client.MergeFrom(before)))
		op.Await(waitfor.Object(app, ready))
	})
}
