package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

type reconciler struct {
	client.Client
	waiter *waitfor.Waiter
}

func setup(mgr ctrl.Manager) error {
	waiter, err := waitfor.New(mgr, "site")
	if err != nil {
		return err
	}
	r := &reconciler{Client: mgr.GetClient(), waiter: waiter}
	return ctrl.NewControllerManagedBy(mgr).For(&Site{}).WatchesRawSource(waiter).Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	site := &Site{}
	if err := r.Get(ctx, req.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	content := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Name}}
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
