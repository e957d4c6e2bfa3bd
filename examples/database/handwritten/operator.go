// Package handwritten is the Database operator, written with controller-runtime alone. It passes
// the same tests as package operator, which takes over from it and is measured against it.
package handwritten

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
	"github.com/kubewait/kubewait/examples/database/store"
)

const (
	fieldManager = "database-operator"
	finalizer    = "database.kubewait.example/backup"
)

// Setup adds the operator to the manager.
func Setup(mgr ctrl.Manager, config store.Config) error {
	return ctrl.NewControllerManagedBy(mgr).For(&v1.Database{}).
		Owns(&corev1.Secret{}).Owns(&corev1.Service{}).Owns(&policyv1.PodDisruptionBudget{}).
		Owns(&appsv1.StatefulSet{}).Owns(&corev1.PersistentVolumeClaim{}).
		Complete(&reconciler{Config: config, Client: client.WithFieldOwner(mgr.GetClient(), fieldManager), uncached: mgr.GetAPIReader()})
}

type reconciler struct {
	store.Config
	client.Client
	// uncached is for reads on which a stale answer would repeat the bootstrap or stop a second member.
	uncached client.Reader
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	db := &v1.Database{}
	if err := r.uncached.Get(ctx, request.NamespacedName, db); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if db.DeletionTimestamp == nil && controllerutil.AddFinalizer(db, finalizer) {
		if err := r.Update(ctx, db); err != nil {
			return ctrl.Result{}, err
		}
	}

	before := db.DeepCopy()
	var waiting *wait
	var err error
	switch {
	case db.Spec.Suspend:
		waiting = &wait{reason: "Paused", message: "spec.suspend is set"}
		meta.RemoveStatusCondition(&db.Status.Conditions, "BackingUp") // so that its deadline does not run
	case db.DeletionTimestamp != nil:
		if waiting, err = r.backUp(ctx, db); waiting == nil && err == nil {
			// The garbage collector deletes the rest.
			controllerutil.RemoveFinalizer(db, finalizer)
			return ctrl.Result{}, client.IgnoreNotFound(r.Update(ctx, db))
		}
	default:
		waiting, err = r.converge(ctx, db)
	}

	var result ctrl.Result
	switch {
	case err != nil:
		setCondition(db, "Ready", metav1.ConditionFalse, "Error", err.Error())
	case waiting != nil:
		setCondition(db, "Ready", metav1.ConditionFalse, waiting.reason, waiting.message)
		result.RequeueAfter = waiting.retryAfter
	default:
		setCondition(db, "Ready", metav1.ConditionTrue, "Ready", "all members are ready")
	}
	db.Status.ObservedGeneration = db.Generation
	if !equality.Semantic.DeepEqual(before.Status, db.Status) {
		err = errors.Join(err, r.Status().Patch(ctx, db, client.MergeFrom(before)))
	}
	return result, err
}

// A wait says why a Database is not ready. With no retryAfter, an event ends it.
type wait struct {
	reason, message string
	retryAfter      time.Duration
}

func setCondition(db *v1.Database, kind string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&db.Status.Conditions,
		metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: db.Generation})
}

// converge returns no wait once the Database is as its spec says.
func (r *reconciler) converge(ctx context.Context, db *v1.Database) (*wait, error) {
	password := store.NewPassword(db)
	if err := r.getOrCreate(ctx, db, password); err != nil {
		return nil, err
	}
	certificate, err := store.NewCertificate(db)
	if err == nil && db.Spec.TLS {
		err = r.getOrCreate(ctx, db, certificate)
	}
	if err := errors.Join(err, r.apply(ctx, db, store.Service(db)), r.apply(ctx, db, store.Budget(db))); err != nil {
		return nil, err
	}

	// The volumes do not wait for the members, since a full disk may be why one is down.
	growing, growErr := r.growVolumes(ctx, db)
	if waiting, err := r.rollMembers(ctx, db); waiting != nil || err != nil {
		return waiting, errors.Join(growErr, err)
	}

	if !meta.IsStatusConditionTrue(db.Status.Conditions, "Bootstrapped") {
		if err := r.Admin.Bootstrap(ctx, db, string(password.Data[store.PasswordKey])); err != nil {
			return nil, err
		}
		setCondition(db, "Bootstrapped", metav1.ConditionTrue, "Done", "the members form a cluster")
	}
	// No Pod mounts the certificate any more.
	if !db.Spec.TLS {
		err = r.Get(ctx, client.ObjectKeyFromObject(certificate), certificate)
		if err == nil && metav1.IsControlledBy(certificate, db) {
			err = r.Delete(ctx, certificate)
		}
	}
	return growing, errors.Join(growErr, client.IgnoreNotFound(err))
}

func (r *reconciler) growVolumes(ctx context.Context, db *v1.Database) (*wait, error) {
	var waiting *wait
	for _, claim := range store.Claims(db) {
		if err := r.apply(ctx, db, claim); err != nil {
			return nil, err
		}
		if claim.Status.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) < 0 {
			waiting = &wait{reason: "Growing", message: claim.Name + " is not at its full size yet"}
		}
	}
	return waiting, nil
}

// backUp returns no wait once the backup has ended, or its time is up. Only a complete one lets the volumes go.
func (r *reconciler) backUp(ctx context.Context, db *v1.Database) (*wait, error) {
	setCondition(db, "BackingUp", metav1.ConditionTrue, "Deleting", "the last backup has begun")
	if time.Since(meta.FindStatusCondition(db.Status.Conditions, "BackingUp").LastTransitionTime.Time) > r.BackupTimeout {
		return nil, r.keepVolumes(ctx, db)
	}
	job := store.Backup(db)
	err := r.Get(ctx, client.ObjectKeyFromObject(job), job)
	if apierrors.IsNotFound(err) {
		err = client.IgnoreAlreadyExists(r.Create(ctx, job))
	}
	for _, c := range job.Status.Conditions {
		switch isTrue := c.Status == corev1.ConditionTrue; {
		case isTrue && c.Type == batchv1.JobComplete:
			return nil, nil
		case isTrue && c.Type == batchv1.JobFailed:
			return nil, r.keepVolumes(ctx, db)
		}
	}
	return &wait{reason: "Deleting", message: "the last backup is running", retryAfter: r.Retry}, err
}

// keepVolumes takes the claims out of the garbage collector's reach.
func (r *reconciler) keepVolumes(ctx context.Context, db *v1.Database) error {
	ctrl.LoggerFrom(ctx).Info("Giving up the last backup, and keeping the volumes")
	release := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"ownerReferences":null}}`))
	for _, claim := range store.Claims(db) {
		if err := r.Patch(ctx, claim, release); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// getOrCreate leaves the stored Secret in secret. If the cache is behind, the creation
// fails and the reconcile is retried.
func (r *reconciler) getOrCreate(ctx context.Context, db *v1.Database, secret *corev1.Secret) error {
	if err := r.Get(ctx, client.ObjectKeyFromObject(secret), secret); !apierrors.IsNotFound(err) {
		return err
	}
	if err := ctrl.SetControllerReference(db, secret, r.Scheme()); err != nil {
		return err
	}
	return r.Create(ctx, secret)
}

// apply writes obj with server-side apply, and leaves the stored object in it.
func (r *reconciler) apply(ctx context.Context, db *v1.Database, obj client.Object) error {
	gvk, err := r.GroupVersionKindFor(obj)
	if err := errors.Join(err, ctrl.SetControllerReference(db, obj, r.Scheme())); err != nil {
		return err
	}
	obj.GetObjectKind().SetGroupVersionKind(gvk)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return err
	}
	body := &unstructured.Unstructured{Object: content}
	if err := r.Apply(ctx, client.ApplyConfigurationFromUnstructured(body), client.ForceOwnership); err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(body.Object, obj)
}
