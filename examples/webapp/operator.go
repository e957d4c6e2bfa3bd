package main

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	v1 "github.com/kubewait/kubewait/examples/webapp/api/v1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// +kubebuilder:rbac:groups=webapp.kubewait.example,resources=apps,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=webapp.kubewait.example,resources=apps/status,verbs=patch
// +kubebuilder:rbac:groups=webapp.kubewait.example,resources=apps/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingresses,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create

func setup(mgr ctrl.Manager, cloudURL string) error {
	waiter, err := waitfor.New(mgr, "app")
	if err != nil {
		return err
	}
	flow, err := newWorkflow(waiter, cloudURL)
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&v1.App{}).WatchesRawSource(waiter).Complete(
		reconcile.AsReconciler(mgr.GetClient(), reconciler{flow}))
}

type reconciler struct{ flow *dependent.Workflow[*v1.App] }

func (r reconciler) Reconcile(ctx context.Context, app *v1.App) (ctrl.Result, error) {
	return r.flow.Reconcile(ctx, app).Result() // also while the App is being deleted
}

func newWorkflow(waiter *waitfor.Waiter, cloudURL string) (*dependent.Workflow[*v1.App], error) {
	credentials := dependent.Wait("Credentials", func(_ context.Context, app *v1.App) (*corev1.Secret, waitfor.Subject, error) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Spec.Credentials}}
		return secret, waitfor.Object(secret, condition.Field("{.data.password}")), nil
	})

	backoff := reschedule.Exponential(500*time.Millisecond, time.Minute)
	db := dependent.External("Database", database{cloudURL, credentials}, waitfor.Reschedule(backoff)).
		After(credentials).Timeout(time.Hour, waitfor.RequeueAfter(time.Minute)).Remember(10 * time.Minute)

	// A Job cannot be changed, so each version gets a new one.
	migration := dependent.Object("Migration", &batchv1.Job{}, func(ctx context.Context, app *v1.App) (*batchv1.Job, error) {
		address, err := db.Value(ctx)
		return migrationJob(app, address), err
	}).After(db).Replace().Timeout(30*time.Minute, waitfor.Fail())

	// The database goes only when the Pods that use it are gone.
	web := dependent.Object("Web", &appsv1.Deployment{}, func(ctx context.Context, app *v1.App) (*appsv1.Deployment, error) {
		address, err := db.Value(ctx)
		return webDeployment(app, address), err
	}).After(migration).DeleteInForeground().Timeout(10*time.Minute, waitfor.Fail())

	service := dependent.Object("Service", &corev1.Service{}, desiredService).After(web)

	// The default is to wait for an address, which needs an ingress controller.
	ingress := dependent.Object("Ingress", &networkingv1.Ingress{}, desiredIngress).After(service).
		IncludeWhen(func(_ context.Context, app *v1.App) (bool, error) { return app.Spec.Host != "", nil }).
		ReadyWhen(condition.Exists())

	return dependent.NewWorkflow(waiter, dependent.Config{Name: "webapp.kubewait.example/app"},
		credentials, db, migration, web, service, ingress)
}
