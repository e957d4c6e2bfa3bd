// Package workflow is the tutorial's finished controller.
package workflow

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	v1 "github.com/kubewait/kubewait/examples/tutorial/api/v1"
	"github.com/kubewait/kubewait/waitfor"
)

// SiteReconciler reconciles Sites.
type SiteReconciler struct {
	client.Client
	flow *dependent.Workflow[*v1.Site]
}

// SetupWithManager adds the controller to the manager. A test passes its clock in the options.
func (r *SiteReconciler) SetupWithManager(mgr ctrl.Manager, options ...waitfor.Option) error {
	waiter, err := waitfor.New(mgr, "site", options...)
	if err != nil {
		return err
	}
	content := dependent.Wait("ContentReady", awaitContent).Timeout(10*time.Minute, waitfor.Fail())
	server := dependent.Object("Server", &appsv1.Deployment{}, desiredDeployment).After(content)
	service := dependent.Object("Service", &corev1.Service{}, desiredService).After(server)

	config := dependent.Config{Name: "tutorial.kubewait.example/site"}
	if r.flow, err = dependent.NewWorkflow(waiter, config, content, server, service); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&v1.Site{}).WatchesRawSource(waiter).Complete(r)
}

// +kubebuilder:rbac:groups=tutorial.kubewait.example,resources=sites,verbs=patch
// +kubebuilder:rbac:groups=tutorial.kubewait.example,resources=sites/finalizers,verbs=update
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;patch;delete

// Reconcile makes one pass over the workflow.
func (r *SiteReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	site := &v1.Site{}
	if err := r.Get(ctx, req.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return r.flow.Reconcile(ctx, site).Result()
}

func awaitContent(_ context.Context, site *v1.Site) (*corev1.ConfigMap, waitfor.Subject, error) {
	content := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Spec.Content}}
	return content, waitfor.Object(content, condition.Exists()), nil
}
