package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

const (
	// attemptsNeeded is how often an owner must ask its outside system, and attemptEvery how far apart.
	attemptsNeeded = 5
	attemptEvery   = time.Second
)

func measureRescheduled(ctx context.Context, s *settings, t *table) error {
	return chore{
		title: "%s waits under `Reschedule`, met at the fifth attempt", peer: "`RequeueAfter`, with the attempt in a condition",
		ours: rescheduling, theirs: requeueing,
		perform: func(f *fleet, ctx context.Context) (cost, error) {
			if err := f.createOwners(ctx, 0, f.size); err != nil {
				return cost{}, err
			}
			return f.costFromStart(ctx, func() error { return f.rest(ctx, 0, f.size) })
		},
	}.measure(ctx, s, t)
}

// slowSystem counts the calls for each owner.
type slowSystem []atomic.Int64

func (s slowSystem) ask(owner *ownerv1.Owner) (attempt int64, isReady bool) {
	attempt = s[numberOf(owner.Name)].Add(1)
	return attempt, attempt >= attemptsNeeded
}

func rescheduling(ctx context.Context, mgr manager.Manager, j *journal) error {
	system := make(slowSystem, len(j.entries))
	return awaiting(func(owner *ownerv1.Owner, _ *journal) waitfor.Wait {
		probe := waitfor.Probe("system", func(context.Context) (condition.Verdict, error) {
			if _, isReady := system.ask(owner); isReady {
				return condition.Verdict{State: condition.Met}, nil
			}
			return condition.Verdict{State: condition.Pending}, nil
		})
		return waitfor.Wait{Name: waitName, For: probe, Mode: waitfor.Reschedule(reschedule.Every(attemptEvery)), Timeout: time.Hour}
	})(ctx, mgr, j)
}

func requeueing(_ context.Context, mgr manager.Manager, j *journal) error {
	c, system := mgr.GetClient(), make(slowSystem, len(j.entries))
	return forOwners(mgr).Complete(reconcile.AsReconciler(c, reconcileFunc(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
		attempt, isReady := system.ask(owner)
		now := metav1.Condition{Type: waitName, Status: metav1.ConditionFalse, Reason: "Waiting", Message: fmt.Sprint("attempt ", attempt)}
		result := reconcile.Result{RequeueAfter: attemptEvery}
		if isReady {
			now.Status, now.Reason, result = metav1.ConditionTrue, "Met", reconcile.Result{}
		}
		patch := client.MergeFromWithOptions(owner.DeepCopy(), client.MergeFromWithOptimisticLock{})
		meta.SetStatusCondition(&owner.Status.Conditions, now)
		if err := c.Status().Patch(ctx, owner, patch); err != nil {
			return reconcile.Result{}, err
		}
		j.reconciled(owner, isReady)
		return result, nil
	})))
}
