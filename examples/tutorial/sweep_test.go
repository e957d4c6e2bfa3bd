package tutorial

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/examples/internal/sweeps"
	v1 "github.com/kubewait/kubewait/examples/tutorial/api/v1"
	"github.com/kubewait/kubewait/examples/tutorial/workflow"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

func TestKillsAndLagsLeaveTheSameEndState(t *testing.T) {
	t.Parallel()
	sweeps.Run(t, func(t testing.TB) {
		op := waittest.Start(t, waittest.Config{Server: server, Scheme: scheme, Setup: func(mgr ctrl.Manager) error {
			return (&workflow.SiteReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr)
		}})
		named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: op.Namespace, Name: name} }

		site := &v1.Site{ObjectMeta: named("blog"), Spec: v1.SiteSpec{Content: "pages"}}
		require.NoError(t, op.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: named("pages")}))
		require.NoError(t, op.Client.Create(t.Context(), site))
		deployment := &appsv1.Deployment{ObjectMeta: named("blog")}
		op.Await(waitfor.Object(deployment, condition.Exists()))
		const rolledOut = `{"status":{"observedGeneration":1,"replicas":1,"updatedReplicas":1,"readyReplicas":1,"availableReplicas":1}}`
		require.NoError(t, op.Client.Status().Patch(t.Context(), deployment, client.RawPatch(types.MergePatchType, []byte(rolledOut))))
		op.Await(waitfor.Object(site, condition.Ready()))
	})
}
