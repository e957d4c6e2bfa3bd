package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

const handFinalizer = "bench.kubewait.example/by-hand"

func measureTeardown(ctx context.Context, s *settings, t *table) error {
	return chore{
		title: "teardown of %s five-step workflows", peer: "a finalizer, and deletions in order",
		ours: running(fiveSteps), theirs: fiveWithFinalizer, perform: (*fleet).tearDown,
	}.measure(ctx, s, t)
}

// tearDown has another process delete the owners of a fleet that has come to rest.
func (f *fleet) tearDown(ctx context.Context) (cost, error) {
	if err := f.deploy(ctx); err != nil {
		return cost{}, err
	}
	var deleting script
	for i := range f.size {
		path := fmt.Sprintf("/apis/%s/namespaces/%s/owners/%s", ownerv1.GroupVersion, f.namespace, ownerName(i))
		deleting.Edits = append(deleting.Edits, edit{Path: path})
	}
	spent, err := f.costOf(ctx, deleting, 0, f.size)
	for _, list := range []client.ObjectList{&ownerv1.OwnerList{}, &corev1.ConfigMapList{}, &appsv1.DeploymentList{}} {
		err = errors.Join(err, testbed.Client().List(ctx, list, client.InNamespace(f.namespace)))
		if left := meta.LenList(list); left > 0 {
			err = errors.Join(err, fmt.Errorf("%d objects are left in a %T", left, list))
		}
	}
	return spent, err
}

// fiveWithFinalizer deletes an owner's objects last to first, each once its cache shows that the next has gone.
func fiveWithFinalizer(_ context.Context, mgr manager.Manager, j *journal) error {
	c, parts := mgr.GetClient(), fiveParts()
	reconcileOne := func(ctx context.Context, owner *ownerv1.Owner) error {
		patch := client.MergeFromWithOptions(owner.DeepCopy(), client.MergeFromWithOptimisticLock{})
		if owner.DeletionTimestamp == nil {
			if controllerutil.AddFinalizer(owner, handFinalizer) {
				if err := c.Patch(ctx, owner, patch); err != nil {
					return err
				}
			}
			return createOrUpdateAll(ctx, c, owner, parts, nil)
		}
		for _, p := range slices.Backward(parts) {
			obj := p.stranger(owner.Namespace, owner.Name)
			if err := c.Get(ctx, client.ObjectKeyFromObject(obj), obj); !apierrors.IsNotFound(err) {
				return cmp.Or(err, client.IgnoreNotFound(c.Delete(ctx, obj)), errNotReady)
			}
		}
		controllerutil.RemoveFinalizer(owner, handFinalizer)
		return client.IgnoreNotFound(c.Patch(ctx, owner, patch))
	}
	return forOwners(mgr).Owns(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).Owns(&corev1.Service{}).Owns(&appsv1.Deployment{}).
		Complete(reconcile.AsReconciler(c, reconcileFunc(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
			err := reconcileOne(ctx, owner)
			if err != nil && !errors.Is(err, errNotReady) {
				return reconcile.Result{}, err
			}
			j.reconciled(owner, err == nil)
			return reconcile.Result{}, nil
		})))
}
