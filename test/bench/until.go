package main

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// measureUntil times a wait that is met and saved, as every later reconcile meets it.
// A one-key ConfigMap is about the cheapest object that a peer can read.
func measureUntil(ctx context.Context, s *settings, t *table) (err error) {
	r, err := startRig(ctx)
	if err != nil {
		return err
	}
	defer r.stopInto(&err)
	deployment := func(namespace string) *appsv1.Deployment { return newDeployment(namespace, subjectName(0)) }
	if err := compareUntil(ctx, s, t, r, "Deployment", deployment, condition.Ready(), deploymentReady, 1.5); err != nil {
		return err
	}
	flag := func(namespace string) *corev1.ConfigMap { return newFlag(namespace, subjectName(0), true) }
	return compareUntil(ctx, s, t, r, "ConfigMap", flag, flagCondition(flagReady), flagReady, 2)
}

// pointerTo is an object whose zero value can be made.
type pointerTo[T any] interface {
	*T
	client.Object
}

func compareUntil[T any, P pointerTo[T]](ctx context.Context, s *settings, t *table, r *rig,
	kind string, subject func(namespace string) P, c condition.Condition, isReady func(P) bool, limit float64,
) error {
	owner, err := r.newOwner(ctx)
	if err != nil {
		return err
	}
	if err := testbed.Client().Create(ctx, subject(owner.Namespace)); err != nil {
		return err
	}
	if err := rollOut(ctx, owner.Namespace); err != nil {
		return err
	}
	ours, err := r.settle(ctx, owner, func(ctx context.Context, owner *ownerv1.Owner) error {
		obj := P(new(T))
		obj.SetNamespace(owner.Namespace)
		obj.SetName(owner.Spec.Target)
		return proceeded(r.waiter.Until(ctx, owner, waitfor.Wait{Name: waitName, For: waitfor.Object(obj, c), Timeout: time.Hour}))
	})
	if err != nil {
		return err
	}
	cached := r.GetClient()
	theirs, err := r.settle(ctx, owner, func(ctx context.Context, owner *ownerv1.Owner) error {
		obj := P(new(T))
		if err := cached.Get(ctx, client.ObjectKey{Namespace: owner.Namespace, Name: owner.Spec.Target}, obj); err != nil {
			return err
		}
		if !isReady(obj) {
			return errNotReady
		}
		return nil
	})
	if err != nil {
		return err
	}
	return compareCPU(ctx, s, t, heading{work: "`Until` on a met " + kind, peer: "cached Get and check", target: atMost(limit)}, ours, theirs)
}
