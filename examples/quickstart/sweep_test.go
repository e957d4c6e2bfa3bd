package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/examples/internal/sweeps"
	v1 "github.com/kubewait/kubewait/examples/quickstart/api/v1"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

func TestKillsAndLagsLeaveTheSameEndState(t *testing.T) {
	t.Parallel()
	server, scheme := sweeps.StartCluster(t, v1.AddToScheme)
	sweeps.Run(t, func(t testing.TB) {
		cloud := httptest.NewServer(okAfter(1, http.StatusAccepted))
		t.Cleanup(cloud.Close)
		op := waittest.Start(t, waittest.Config{Server: server, Scheme: scheme, Setup: func(mgr ctrl.Manager) error { return setup(mgr, cloud.URL) }})
		named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: op.Namespace, Name: name} }

		app := &v1.App{ObjectMeta: named("shop"), Spec: v1.AppSpec{Credentials: "login", Theme: "theme"}}
		require.NoError(t, op.Client.Create(t.Context(), app))
		op.Await(waitfor.Object(app, condition.Status("CredentialsReady", metav1.ConditionFalse)))
		require.NoError(t, op.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: named("login"), StringData: map[string]string{"password": "p"}}))
		op.Await(waitfor.Object(app, reason("ThemeFound", waitfor.ReasonTimedOut)))
	})
}
