package main

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/fleet/api/v1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waitfor/rollout"
)

// +kubebuilder:rbac:groups=fleet.kubewait.example,resources=sites,verbs=get;list;watch
// +kubebuilder:rbac:groups=fleet.kubewait.example,resources=sites/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;create;update

const cooldown = time.Second

// hosting is where Sites run.
type hosting interface {
	// Deploy returns once the Site serves the version. It is idempotent.
	Deploy(ctx context.Context, site *v1.Site, version string) error
	// Page tells a person that a Site needs them.
	Page(ctx context.Context, site ctrl.Request, err error)
}

type reconciler struct {
	client  client.Client
	waiter  *waitfor.Waiter
	gate    *rollout.Gate
	hosting hosting
}

func setup(mgr ctrl.Manager, namespace string, hosting hosting) error {
	waiter, err := waitfor.New(mgr, "site")
	if err != nil {
		return err
	}
	gate, err := rollout.New(waiter, rollout.Config{
		Lease:    client.ObjectKey{Namespace: namespace, Name: "site-rollout"},
		Cooldown: cooldown,
	})
	if err != nil {
		return err
	}
	r := &reconciler{client: mgr.GetClient(), waiter: waiter, gate: gate, hosting: hosting}

	limited := reschedule.Limit(r, 3,
		reschedule.WithName("site"),
		reschedule.WithObject(mgr.GetCache(), &v1.Site{}),
		reschedule.OnGiveUp(hosting.Page))
	return ctrl.NewControllerManagedBy(mgr).For(&v1.Site{}).WatchesRawSource(waiter).Complete(limited)
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	site := &v1.Site{}
	if err := r.client.Get(ctx, req.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	// Awaiting the shared input also wakes every Site when it changes.
	release := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, Name: "release"}}
	out := r.waiter.Until(ctx, site, waitfor.Wait{Name: "Released", For: waitfor.Object(release, condition.Field("{.data.version}"))})
	if !out.Proceed() {
		return out.Result()
	}
	want := release.Data["version"]

	have := rollout.Applied{Revision: site.Status.Version, Generation: site.Status.RolledOutGeneration}
	out = r.waiter.Until(ctx, site, waitfor.Wait{Name: "RolloutTurn", For: r.gate.Turn(site, have, want)})
	if !out.Proceed() {
		return out.Result()
	}
	var err error
	if have != (rollout.Applied{Revision: want, Generation: site.Generation}) {
		err = r.rollOut(ctx, site, want)
	}
	// The turn ends on failure too: retries do not hold up the fleet.
	return ctrl.Result{}, errors.Join(err, r.gate.Done(ctx, site))
}

func (r *reconciler) rollOut(ctx context.Context, site *v1.Site, version string) error {
	if err := r.hosting.Deploy(ctx, site, version); err != nil {
		return err
	}
	before := site.DeepCopy()
	site.Status.Version, site.Status.RolledOutGeneration = version, site.Generation
	return r.client.Status().Patch(ctx, site, client.MergeFrom(before))
}
