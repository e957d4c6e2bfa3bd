package main

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/fleet/api/v1"
	"github.com/kubewait/kubewait/examples/internal/sweeps"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

// instantHosting deploys at once, and never fails.
type instantHosting struct{ hosting }

func (instantHosting) Deploy(context.Context, *v1.Site, string) error { return nil }

func TestKillsAndLagsLeaveTheSameEndState(t *testing.T) {
	t.Parallel()
	server, scheme := sweeps.StartCluster(t, v1.AddToScheme)
	sweeps.Run(t, func(t testing.TB) {
		var namespace string
		op := waittest.Start(t, waittest.Config{
			Server: server, Scheme: scheme,
			Options: func(options *ctrl.Options) {
				for cached := range options.Cache.DefaultNamespaces {
					namespace = cached
				}
			},
			Setup: func(mgr ctrl.Manager) error { return setup(mgr, namespace, instantHosting{}) },
		})
		named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: op.Namespace, Name: name} }

		release := &corev1.ConfigMap{ObjectMeta: named("release"), Data: map[string]string{"version": "1.0"}}
		site := &v1.Site{ObjectMeta: named("oslo"), Spec: v1.SiteSpec{Region: "europe"}}
		require.NoError(t, op.Client.Create(t.Context(), release))
		require.NoError(t, op.Client.Create(t.Context(), site))
		op.Await(waitfor.Object(site, condition.Field("{.status.version}", "1.0")))

		release.Data["version"] = "2.0"
		require.NoError(t, op.Client.Update(t.Context(), release))
		op.Await(waitfor.Object(site, condition.Field("{.status.version}", "2.0")))
	})
}
