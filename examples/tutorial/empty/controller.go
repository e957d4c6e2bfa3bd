// Package empty is the tutorial's controller before it uses kubewait.
package empty

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/kubewait/kubewait/examples/tutorial/api/v1"
)

// SiteReconciler reconciles Sites.
type SiteReconciler struct {
	client.Client
}

// SetupWithManager adds the controller to the manager.
func (r *SiteReconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&v1.Site{}).Complete(r)
}

// Reconcile does nothing yet.
func (r *SiteReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	site := &v1.Site{}
	if err := r.Get(ctx, req.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return ctrl.Result{}, nil
}
