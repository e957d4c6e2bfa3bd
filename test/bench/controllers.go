package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

const (
	controllers = 20
	// watchesLimit is for all the controllers together.
	watchesLimit = 6
)

// measureControllers shares the owners out among the controllers of one manager. Each owner waits for a Secret and
// a ConfigMap of its own.
func measureControllers(ctx context.Context, s *settings, t *table) error {
	const peer = "Watches, and a metadata watch with an uncached Get"
	var watches, received []float64
	perform := func(f *fleet, ctx context.Context) (cost, error) {
		err := inParallel(ctx, f.size, func(ctx context.Context, i int) error {
			return testbed.Client().Create(ctx, &corev1.Secret{ObjectMeta: named(f.namespace, subjectName(i))})
		})
		if err != nil {
			return cost{}, err
		}
		spent, err := f.waitAndMeet(ctx)
		if err == nil {
			watches = append(watches, float64(f.openWatches.takeMost()))
			received = append(received, float64(f.subjectBytes.Load()))
		}
		return spent, err
	}
	err := chore{
		title: "20 controllers, %s owners from start to met", peer: peer,
		ours: manyWaiters, theirs: manyByHand, perform: perform,
	}.measure(ctx, s, t)
	if err == nil {
		t.add(heading{"20 controllers: most watches at once", peer, number, upTo(watchesLimit)}, watches[0], watches[1])
		t.add(heading{"20 controllers: bytes from the subjects' watches", peer, number, atMost(1.25)}, received[0], received[1])
	}
	return err
}

func isServedBy(controller int, name string) bool { return numberOf(name)%controllers == controller }

func forShareOfOwners(mgr manager.Manager, controller int) *builder.Builder {
	isOurs := predicate.NewPredicateFuncs(func(obj client.Object) bool { return isServedBy(controller, obj.GetName()) })
	return ctrl.NewControllerManagedBy(mgr).Named(fmt.Sprint("bench", controller)).
		For(&ownerv1.Owner{}, builder.WithPredicates(isOurs, predicate.GenerationChangedPredicate{}))
}

func manyWaiters(_ context.Context, mgr manager.Manager, j *journal) error {
	for i := range controllers {
		waiter, err := waitfor.New(mgr, fmt.Sprint("bench", i))
		if err != nil {
			return err
		}
		err = forShareOfOwners(mgr, i).WatchesRawSource(waiter).Complete(waiting(mgr, waiter, j, func(owner *ownerv1.Owner, _ *journal) waitfor.Wait {
			subject := named(owner.Namespace, owner.Spec.Target)
			return waitfor.Wait{Name: waitName, For: waitfor.All(
				waitfor.Object(&corev1.Secret{ObjectMeta: subject}, condition.Exists()),
				waitfor.Object(&corev1.ConfigMap{ObjectMeta: subject}, stateIsReady))}
		}))
		if err != nil {
			return err
		}
	}
	return nil
}

// toOwnerOfSubject needs no index, since a subject has the number of its owner.
func toOwnerOfSubject(isOurs func(name string) bool) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		if !isOurs(obj.GetName()) {
			return nil
		}
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: ownerName(numberOf(obj.GetName()))}}}
	})
}

func manyByHand(_ context.Context, mgr manager.Manager, j *journal) error {
	isReady := func(ctx context.Context, owner *ownerv1.Owner) (bool, error) {
		key, flag := client.ObjectKey{Namespace: owner.Namespace, Name: owner.Spec.Target}, &corev1.ConfigMap{}
		if err := mgr.GetAPIReader().Get(ctx, key, &corev1.Secret{}); err != nil {
			return false, err
		}
		err := mgr.GetClient().Get(ctx, key, flag)
		return flagReady(flag), err
	}
	for i := range controllers {
		toOwner := toOwnerOfSubject(func(name string) bool { return isServedBy(i, name) })
		err := forShareOfOwners(mgr, i).Watches(&corev1.ConfigMap{}, toOwner).WatchesMetadata(&corev1.Secret{}, toOwner).
			Complete(checking(mgr.GetClient(), j, isReady))
		if err != nil {
			return err
		}
	}
	return nil
}
