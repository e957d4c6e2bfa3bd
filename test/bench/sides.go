package main

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/conditionkey"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// This file builds the operators that are compared where load comes from subjects. None
// of them is woken by its own status write.

const predicateName = "Watches + predicate"

func forOwners(mgr manager.Manager) *builder.Builder {
	return ctrl.NewControllerManagedBy(mgr).For(&ownerv1.Owner{}, builder.WithPredicates(predicate.GenerationChangedPredicate{}))
}

// awaiting is an operator that has one wait.
func awaiting(wait func(*ownerv1.Owner, *journal) waitfor.Wait, opts ...waitfor.Option) operator {
	return func(_ context.Context, mgr manager.Manager, j *journal) error {
		waiter, err := waitfor.New(mgr, "bench", opts...)
		if err != nil {
			return err
		}
		return forOwners(mgr).WatchesRawSource(waiter).Complete(waiting(mgr, waiter, j, wait))
	}
}

func waiting(mgr manager.Manager, waiter *waitfor.Waiter, j *journal, wait func(*ownerv1.Owner, *journal) waitfor.Wait) reconcile.Reconciler {
	return reconcile.AsReconciler(mgr.GetClient(), reconcileFunc(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
		out := waiter.Until(ctx, owner, wait(owner, j))
		j.reconciled(owner, out.Proceed())
		return out.Result()
	}))
}

// running is an operator that has one workflow.
func running(steps func() []step) operator {
	return func(_ context.Context, mgr manager.Manager, j *journal) error {
		waiter, err := waitfor.New(mgr, "bench")
		if err != nil {
			return err
		}
		flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: workflowName}, steps()...)
		if err != nil {
			return err
		}
		return forOwners(mgr).WatchesRawSource(waiter).
			Complete(reconcile.AsReconciler(mgr.GetClient(), reconcileFunc(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
				report := flow.Reconcile(ctx, owner)
				j.reconciled(owner, report.Proceed())
				return report.Result()
			})))
	}
}

// checking is the reconciler of a hand-written wait.
func checking(c client.Client, j *journal, isReady func(context.Context, *ownerv1.Owner) (bool, error)) reconcile.Reconciler {
	return reconcile.AsReconciler(c, reconcileFunc(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
		ready, err := isReady(ctx, owner)
		if client.IgnoreNotFound(err) != nil {
			return reconcile.Result{}, err
		}
		if err = saveCondition(ctx, c, owner, ready); apierrors.IsConflict(err) {
			return reconcile.Result{RequeueAfter: 50 * time.Millisecond}, nil
		}
		j.reconciled(owner, ready)
		return reconcile.Result{}, err
	}))
}

// whenReadinessChanges drops the updates that leave an object as ready as it was.
func whenReadinessChanges[T client.Object](isReady func(T) bool) builder.Predicates {
	return builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return isReady(e.ObjectOld.(T)) != isReady(e.ObjectNew.(T))
	}})
}

// counted is a built-in condition that counts its evaluations. It keeps the key by which
// equal conditions share a verdict.
type counted struct {
	condition.Condition
	journal *journal
}

func (c counted) Evaluate(obj client.Object) condition.Verdict {
	c.journal.evaluations.Add(1)
	return c.Condition.Evaluate(obj)
}

func (c counted) Key() conditionkey.Key { return c.Condition.(conditionkey.BuiltIn).Key() }

// stateIsReady is flagReady as a built-in condition.
var stateIsReady = condition.Field(".data.state", "ready")
