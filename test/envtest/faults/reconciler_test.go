package faults

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

const controllerName = "faults"

// reconciler runs each owner's wait or workflow, as its role says.
type reconciler struct {
	world  *world
	client client.Client
	waiter *waitfor.Waiter
	flow   *dependent.Workflow[*ownerv1.Owner]
}

func (w *world) addController(mgr manager.Manager) (r *reconciler, err error) {
	r = &reconciler{world: w, client: mgr.GetClient()}
	r.waiter, err = waitfor.New(mgr, controllerName, waitfor.WithStore(w.store), waitfor.WithPollBudget(2), waitfor.WithPause(isPaused))
	if err != nil {
		return nil, err
	}
	if r.flow, err = w.newWorkflow(r.waiter); err != nil {
		return nil, err
	}
	w.mu.Lock()
	w.waiters = append(w.waiters, r.waiter)
	w.mu.Unlock()

	var only []predicate.Predicate
	if w.specOnly {
		only = append(only, predicate.GenerationChangedPredicate{})
	}
	return r, builder.ControllerManagedBy(mgr).For(&ownerv1.Owner{}, builder.WithPredicates(only...)).
		WithOptions(testbed.Workers(cmp.Or(w.workers, 6))).WatchesRawSource(r.waiter).Complete(r)
}

// notify tells every operator, living or not, that the owner's Probe has changed.
func (w *world) notify(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, waiter := range w.waiters {
		waiter.Notify(w.key(name), 0)
	}
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	w, owner := r.world, &ownerv1.Owner{}
	w.reconciles.Add(1)
	if err := r.client.Get(ctx, request.NamespacedName, owner); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	a := w.actorOf(owner)
	if a.workflow {
		return r.flow.Reconcile(ctx, owner).Result()
	}

	read, began := owner.DeepCopy(), time.Now()
	out := r.waiter.Until(ctx, owner, w.waitOf(owner))
	w.checkOutcome(read, began, out)
	if w.store == waitfor.StoreCaller && !reflect.DeepEqual(read.Status, owner.Status) {
		if err := r.client.Status().Update(ctx, owner); err != nil {
			return reconcile.Result{}, err
		}
	}
	result, err := out.Result()
	if a.careless {
		return reconcile.Result{}, err
	}
	return result, err
}
