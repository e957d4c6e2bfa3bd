package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

const (
	waitName    = "SubjectReady"
	targetField = "spec.target"
	watchesName = "field index + Watches"
)

// An operator adds its controller to a manager. Those in this file have each owner wait
// for the ConfigMap that it names, and say in a status condition how that stands.
type operator func(context.Context, manager.Manager, *journal) error

// withKubewait also keeps a deadline, metrics and Events, which its peers do not.
func withKubewait(_ context.Context, mgr manager.Manager, j *journal) error {
	waiter, err := waitfor.New(mgr, "bench")
	if err != nil {
		return err
	}
	ready := flagCondition(j.check)
	return ctrl.NewControllerManagedBy(mgr).For(&ownerv1.Owner{}).WatchesRawSource(waiter).
		Complete(reconcile.AsReconciler(mgr.GetClient(), reconcileFunc(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
			defer j.reconciling(owner)()
			flag := &corev1.ConfigMap{ObjectMeta: named(owner.Namespace, owner.Spec.Target)}
			out := waiter.Until(ctx, owner, waitfor.Wait{Name: waitName, For: waitfor.Object(flag, ready), Timeout: time.Hour})
			if out.Proceed() {
				j.proceed(owner)
			}
			return out.Result()
		})))
}

func withWatches(ctx context.Context, mgr manager.Manager, j *journal) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &ownerv1.Owner{}, targetField, func(obj client.Object) []string {
		return []string{obj.(*ownerv1.Owner).Spec.Target}
	})
	if err != nil {
		return err
	}
	c := mgr.GetClient()
	waitingFor := func(ctx context.Context, flag client.Object) []reconcile.Request {
		return requestsFor(ctx, c, client.InNamespace(flag.GetNamespace()), client.MatchingFields{targetField: flag.GetName()}, client.UnsafeDisableDeepCopy)
	}
	return ctrl.NewControllerManagedBy(mgr).For(&ownerv1.Owner{}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(waitingFor), builder.WithPredicates(predicate.ResourceVersionChangedPredicate{})).
		Complete(byHand(c, j, 0))
}

func withRequeueAfter(period time.Duration) operator {
	return func(_ context.Context, mgr manager.Manager, j *journal) error {
		return ctrl.NewControllerManagedBy(mgr).For(&ownerv1.Owner{}).Complete(byHand(mgr.GetClient(), j, period))
	}
}

func byHand(c client.Client, j *journal, requeueAfter time.Duration) reconcile.Reconciler {
	return reconcile.AsReconciler(c, reconcileFunc(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
		defer j.reconciling(owner)()
		var flag corev1.ConfigMap
		err := c.Get(ctx, client.ObjectKey{Namespace: owner.Namespace, Name: owner.Spec.Target}, &flag)
		if client.IgnoreNotFound(err) != nil {
			return reconcile.Result{}, err
		}
		ready := err == nil && j.check(&flag)
		if err := saveCondition(ctx, c, owner, ready); apierrors.IsConflict(err) {
			return reconcile.Result{}, nil // The newer owner brings its own event.
		} else if err != nil {
			return reconcile.Result{}, err
		}
		if !ready {
			return reconcile.Result{RequeueAfter: requeueAfter}, nil
		}
		j.proceed(owner)
		return reconcile.Result{}, nil
	}))
}

// saveCondition writes only when the condition changes, under the lock that keeps other
// controllers' conditions.
func saveCondition(ctx context.Context, c client.Client, owner *ownerv1.Owner, ready bool) error {
	want := metav1.Condition{Type: waitName, Status: metav1.ConditionFalse, Reason: "Waiting", Message: "the subject is not ready", ObservedGeneration: owner.Generation}
	if ready {
		want.Status, want.Reason, want.Message = metav1.ConditionTrue, "Met", "the subject is ready"
	}
	if have := meta.FindStatusCondition(owner.Status.Conditions, waitName); have != nil && have.Status == want.Status && have.ObservedGeneration == owner.Generation {
		return nil
	}
	patch := client.MergeFromWithOptions(owner.DeepCopy(), client.MergeFromWithOptimisticLock{})
	meta.SetStatusCondition(&owner.Status.Conditions, want)
	return c.Status().Patch(ctx, owner, patch)
}

func requestsFor(ctx context.Context, c client.Client, opts ...client.ListOption) []reconcile.Request {
	var owners ownerv1.OwnerList
	if err := c.List(ctx, &owners, opts...); err != nil {
		return nil
	}
	requests := make([]reconcile.Request, len(owners.Items))
	for i := range owners.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&owners.Items[i])
	}
	return requests
}

// enqueueNamespace wakes all owners in an object's namespace.
func enqueueNamespace(c client.Client) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) []reconcile.Request {
		return requestsFor(ctx, c, client.InNamespace(obj.GetNamespace()), client.UnsafeDisableDeepCopy)
	})
}

type reconcileFunc func(context.Context, *ownerv1.Owner) (reconcile.Result, error)

func (f reconcileFunc) Reconcile(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
	return f(ctx, owner)
}
