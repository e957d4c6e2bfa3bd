package tutorial

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/tutorial/api/v1"
	"github.com/kubewait/kubewait/examples/tutorial/empty"
	"github.com/kubewait/kubewait/examples/tutorial/onewait"
	"github.com/kubewait/kubewait/examples/tutorial/workflow"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

func TestAWaitIsAddedToARunningController(t *testing.T) {
	t.Parallel()
	upgraded := false
	op := waittest.Start(t, waittest.Config{Server: server, Scheme: scheme, Setup: func(mgr ctrl.Manager) error {
		if upgraded {
			return (&onewait.SiteReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr)
		}
		return (&empty.SiteReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr)
	}})
	site := &v1.Site{ObjectMeta: metav1.ObjectMeta{Namespace: op.Namespace, Name: "blog"}, Spec: v1.SiteSpec{Content: "pages"}}
	require.NoError(t, op.Client.Create(t.Context(), site))
	op.Settles(time.Second)
	op.Await(waitfor.Object(site, condition.Not(condition.Field("{.status.conditions}"))))

	op.Restart(func() { upgraded = true })
	op.Await(waitfor.Object(site, condition.Status("ContentReady", metav1.ConditionFalse)))
	require.Contains(t, site.Status.Conditions[0].Message, "/pages: does not exist [since=")
	require.NoError(t, op.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: op.Namespace, Name: "pages"}}))
	op.Await(waitfor.Object(site, condition.Status("ContentReady", metav1.ConditionTrue)))
}

func TestSite(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	op := waittest.Start(t, waittest.Config{Server: server, Scheme: scheme, Setup: func(mgr ctrl.Manager) error {
		return (&workflow.SiteReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr, waitfor.WithClock(clock))
	}})
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: op.Namespace, Name: name} }

	// With no content, the Site waits, and stalls after ten minutes.
	site := &v1.Site{ObjectMeta: named("blog"), Spec: v1.SiteSpec{Content: "pages"}}
	require.NoError(t, op.Client.Create(t.Context(), site))
	op.Await(waitfor.Object(site, condition.Status("ContentReady", metav1.ConditionFalse)))
	clock.Step(11 * time.Minute)
	op.Await(waitfor.Object(site, condition.Status("Stalled", metav1.ConditionTrue)))

	// Late content recovers it. No Pods run here, so the test makes the Deployment ready.
	require.NoError(t, op.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: named("pages")}))
	deployment := &appsv1.Deployment{ObjectMeta: named("blog")}
	op.Await(waitfor.Object(deployment, condition.Exists()))
	deployment.Status = appsv1.DeploymentStatus{
		ObservedGeneration: deployment.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1,
	}
	require.NoError(t, op.Client.Status().Update(t.Context(), deployment))
	op.Await(waitfor.Object(site, condition.Ready()))
	op.Await(waitfor.Object(&corev1.Service{ObjectMeta: named("blog")}, condition.Exists()))
	op.Settles(time.Second)

	// Deleting the Site deletes what it made.
	require.NoError(t, op.Client.Delete(t.Context(), site))
	op.Await(waitfor.All(waitfor.Object(site, condition.Deleted()), waitfor.Object(deployment, condition.Deleted())))
}
