package main

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	v1 "github.com/kubewait/kubewait/examples/cloud/api/v1"
	"github.com/kubewait/kubewait/examples/cloud/fakecloud"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// +kubebuilder:rbac:groups=cloud.kubewait.example,resources=shops,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=cloud.kubewait.example,resources=shops/status,verbs=patch
// +kubebuilder:rbac:groups=cloud.kubewait.example,resources=shops/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create

func setup(mgr ctrl.Manager, cloudURL string) error {
	waiter, err := waitfor.New(mgr, "shop")
	if err != nil {
		return err
	}
	flow, err := newWorkflow(waiter, cloudURL)
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&v1.Shop{}).WatchesRawSource(waiter).Complete(
		reconcile.AsReconciler(mgr.GetClient(), reconciler{flow}))
}

type reconciler struct{ flow *dependent.Workflow[*v1.Shop] }

func (r reconciler) Reconcile(ctx context.Context, shop *v1.Shop) (ctrl.Result, error) {
	return r.flow.Reconcile(ctx, shop).Result()
}

func newWorkflow(waiter *waitfor.Waiter, cloudURL string) (*dependent.Workflow[*v1.Shop], error) {
	credentials := dependent.Wait("Credentials", awaitCredentials)
	cloud := cloudClient{cloudURL, credentials}
	buckets := resource{
		cloud: cloud, kind: fakecloud.Buckets,
		handleOf: func(shop *v1.Shop) *v1.Handle { return &shop.Status.Bucket },
		sizeOf:   func(*v1.Shop) int { return 0 },
	}
	databases := resource{
		cloud: cloud, kind: fakecloud.Databases,
		handleOf: func(shop *v1.Shop) *v1.Handle { return &shop.Status.Database },
		sizeOf:   func(shop *v1.Shop) int { return shop.Spec.Size },
	}
	publish := func(ctx context.Context, shop *v1.Shop) (condition.Verdict, error) {
		return met, cloud.call(ctx, http.MethodPut, "cdn/"+shop.Status.Bucket.ID, nil, &struct{}{})
	}

	paced := waitfor.Reschedule(reschedule.Exponential(100*time.Millisecond, time.Minute))
	keepTrying := waitfor.RequeueAfter(time.Minute)

	// Nothing in the spec is about the bucket, so an edit need not check it.
	bucket := dependent.External("Bucket", buckets, paced).After(credentials).Timeout(5*time.Minute, keepTrying).
		Remember(10 * time.Minute).Key(func(*v1.Shop) string { return "one bucket" })

	cdn := dependent.Do("CDN", publish, paced).After(bucket).Timeout(5*time.Minute, keepTrying).
		Key(func(shop *v1.Shop) string { return shop.Status.Bucket.ID }).CheckTimeout(20 * time.Second)

	database := dependent.External("Database", databases, paced).After(cdn).Timeout(time.Hour, keepTrying).
		RetainWhen(func(_ context.Context, shop *v1.Shop) (bool, error) { return shop.Spec.KeepDatabase, nil })

	connection := dependent.Object("Connection", &corev1.ConfigMap{},
		func(ctx context.Context, shop *v1.Shop) (*corev1.ConfigMap, error) {
			address, err := database.Value(ctx)
			data := map[string]string{"database": address}
			return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: shop.Name}, Data: data}, err
		}).After(database)

	return dependent.NewWorkflow(waiter, dependent.Config{Name: "cloud.kubewait.example/shop"},
		credentials, bucket, cdn, database, connection)
}

func awaitCredentials(_ context.Context, shop *v1.Shop) (*corev1.Secret, waitfor.Subject, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: shop.Namespace, Name: shop.Spec.Credentials}}
	return secret, waitfor.Object(secret, condition.Field("{.data.token}")), nil
}
