package main

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

const handAnnotation = "bench.kubewait.example/ready"

func measureAnnotation(ctx context.Context, s *settings, t *table) error {
	wait := func(owner *ownerv1.Owner, _ *journal) waitfor.Wait {
		flag := &corev1.ConfigMap{ObjectMeta: named(owner.Namespace, owner.Spec.Target)}
		return waitfor.Wait{Name: waitName, For: waitfor.Object(flag, stateIsReady)}
	}
	return chore{
		title: "%s waits under `StoreAnnotation`, from start to met", peer: "Watches, with the state in an annotation",
		ours: awaiting(wait, waitfor.WithStore(waitfor.StoreAnnotation)), theirs: annotating, perform: (*fleet).waitAndMeet,
	}.measure(ctx, s, t)
}

func annotating(_ context.Context, mgr manager.Manager, j *journal) error {
	c := mgr.GetClient()
	return forOwners(mgr).Watches(&corev1.ConfigMap{}, toOwnerOfSubject(func(string) bool { return true })).
		Complete(reconcile.AsReconciler(c, reconcileFunc(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
			var flag corev1.ConfigMap
			if err := c.Get(ctx, client.ObjectKey{Namespace: owner.Namespace, Name: owner.Spec.Target}, &flag); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			if state := strconv.FormatBool(flagReady(&flag)); owner.Annotations[handAnnotation] != state {
				patch := client.MergeFrom(owner.DeepCopy())
				metav1.SetMetaDataAnnotation(&owner.ObjectMeta, handAnnotation, state)
				if err := c.Patch(ctx, owner, patch); err != nil {
					return reconcile.Result{}, err
				}
			}
			j.reconciled(owner, flagReady(&flag))
			return reconcile.Result{}, nil
		})))
}
