// Package operator runs Databases with a kubewait workflow.
package operator

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
	"github.com/kubewait/kubewait/examples/database/store"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// +kubebuilder:rbac:groups=database.kubewait.example,resources=databases,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=database.kubewait.example,resources=databases/status,verbs=patch
// +kubebuilder:rbac:groups=database.kubewait.example,resources=databases/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=secrets;services,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=persistentvolumeclaims,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get;list;watch;create
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create

// Setup adds the operator to the manager.
func Setup(mgr ctrl.Manager, config store.Config) error {
	waiter, err := waitfor.New(mgr, "database", waitfor.WithPause(isSuspended))
	if err != nil {
		return err
	}
	r := &reconciler{Config: config, client: mgr.GetClient()}
	if err := r.buildWorkflow(waiter); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&v1.Database{}).WatchesRawSource(waiter).
		Complete(reconcile.AsReconciler(mgr.GetClient(), r))
}

func isSuspended(db client.Object) bool { return db.(*v1.Database).Spec.Suspend }

type reconciler struct {
	store.Config
	client   client.Client
	flow     *dependent.Workflow[*v1.Database]
	password *dependent.Step[*v1.Database, *corev1.Secret]
	members  *dependent.Step[*v1.Database, []*appsv1.StatefulSet]
}

func (r *reconciler) Reconcile(ctx context.Context, db *v1.Database) (ctrl.Result, error) {
	return r.flow.Reconcile(ctx, db).Result()
}

func (r *reconciler) buildWorkflow(waiter *waitfor.Waiter) (err error) {
	r.password = dependent.Object("Password", &corev1.Secret{}, desired(store.NewPassword)).CreateOnly()
	certificate := dependent.Object("Certificate", &corev1.Secret{}, newCertificate).CreateOnly().
		IncludeWhen(desired(func(db *v1.Database) bool { return db.Spec.TLS }))
	service := dependent.Object("Service", &corev1.Service{}, desired(store.Service))
	// This alone is not before the backup, so it has an owner reference, which shows how a Database was deleted during downtime.
	budget := dependent.Object("Budget", &policyv1.PodDisruptionBudget{}, desired(store.Budget)).Cleanup(dependent.GarbageCollect)

	// A volume template cannot change, so a new size replaces the StatefulSet around its running Pod.
	r.members = dependent.Objects("Members", &appsv1.StatefulSet{}, desired(store.Members)).
		After(r.password, service).AfterIfIncluded(certificate).
		OneAtATime().BeforeEachChange(r.caughtUp, r.Retry).ReplaceOrphaning()

	// A StatefulSet never grows its claim. This step does not wait for the members, since a full disk may be why one is down.
	volumes := dependent.Objects("Volumes", &corev1.PersistentVolumeClaim{}, desired(store.Claims)).
		Adopt().ReadyWhen(condition.Func("at its full size", atFullSize)).Cleanup(dependent.GarbageCollect)

	bootstrap := dependent.Do("Bootstrap", r.bootstrap, waitfor.Await()).After(r.members).
		Key(func(*v1.Database) string { return "once" })
	// If the backup is given up, the claims stay.
	backup := dependent.OnDelete("Backup", r.backUp, waitfor.Reschedule(reschedule.Every(r.Retry))).
		After(bootstrap, volumes).Timeout(r.BackupTimeout, waitfor.Proceed())

	// The finalizer and the field manager are the hand-written operator's.
	config := dependent.Config{Name: "database.kubewait.example/store", Finalizer: "database.kubewait.example/backup",
		Former: &dependent.Former{FieldManagers: []string{"database-operator"}}}
	r.flow, err = dependent.NewWorkflow(waiter, config, r.password, certificate, service, budget, r.members, volumes, bootstrap, backup)
	r.flow.OnReport(r.countReadyMembers)
	return err
}

// desired fits a function that cannot fail to what a step takes.
func desired[T any](f func(*v1.Database) T) func(context.Context, *v1.Database) (T, error) {
	return func(_ context.Context, db *v1.Database) (T, error) { return f(db), nil }
}

func newCertificate(_ context.Context, db *v1.Database) (*corev1.Secret, error) {
	return store.NewCertificate(db)
}

var met = condition.Verdict{State: condition.Met}

func (r *reconciler) caughtUp(ctx context.Context, db *v1.Database, _ client.ObjectKey) (condition.Verdict, error) {
	if ok, err := r.Admin.CaughtUp(ctx, db); err != nil || !ok {
		return condition.Verdict{State: condition.Pending, Message: "a member is catching up"}, err
	}
	return met, nil
}

func atFullSize(claim *corev1.PersistentVolumeClaim) condition.Verdict {
	if claim.Status.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) < 0 {
		return condition.Verdict{State: condition.Pending, Message: "its volume is not at its full size yet"}
	}
	return met
}

func (r *reconciler) bootstrap(ctx context.Context, db *v1.Database) (condition.Verdict, error) {
	if meta.IsStatusConditionTrue(db.Status.Conditions, "Bootstrapped") { // by the hand-written operator
		return met, nil
	}
	password, err := r.password.Value(ctx)
	if err != nil {
		return condition.Verdict{}, err
	}
	return met, r.Admin.Bootstrap(ctx, db, string(password.Data[store.PasswordKey]))
}

func (r *reconciler) backUp(ctx context.Context, db *v1.Database) (condition.Verdict, error) {
	job := store.Backup(db)
	err := r.client.Get(ctx, client.ObjectKeyFromObject(job), job)
	if apierrors.IsNotFound(err) {
		err = client.IgnoreAlreadyExists(r.client.Create(ctx, job))
	}
	return condition.Ready().Evaluate(job), err
}

func (r *reconciler) countReadyMembers(db *v1.Database, report dependent.Report) {
	if members, err := r.members.From(report); err == nil {
		db.Status.ReadyMembers = 0
		for _, member := range members {
			db.Status.ReadyMembers += member.Status.ReadyReplicas
		}
	}
}
