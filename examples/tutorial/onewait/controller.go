// Package onewait is the tutorial's controller with its first wait.
package onewait

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/tutorial/api/v1"
	"github.com/kubewait/kubewait/waitfor"
)

// SiteReconciler reconciles Sites.
type SiteReconciler struct {
	client.Client
	waiter *waitfor.Waiter
}

// SetupWithManager adds the controller to the manager.
func (r *SiteReconciler) SetupWithManager(mgr ctrl.Manager) (err error) {
	if r.waiter, err = waitfor.New(mgr, "site"); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&v1.Site{}).WatchesRawSource(r.waiter).Complete(r)
}

// +kubebuilder:rbac:groups=tutorial.kubewait.example,resources=sites,verbs=get;list;watch
// +kubebuilder:rbac:groups=tutorial.kubewait.example,resources=sites/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create

// Reconcile waits for the Site's content.
func (r *SiteReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	site := &v1.Site{}
	if err := r.Get(ctx, req.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	content := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Spec.Content}}
	out := r.waiter.Until(ctx, site, waitfor.Wait{
		Name:    "ContentReady",
		For:     waitfor.Object(content, condition.Exists()),
		Timeout: 10 * time.Minute,
	})
	if !out.Proceed() {
		return out.Result()
	}
	ctrl.LoggerFrom(ctx).Info("The content is there", "pages", len(content.Data))
	return ctrl.Result{}, nil
}
