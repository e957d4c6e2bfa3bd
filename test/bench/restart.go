package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/pprof"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// startUpRequests is enough to discover, list and watch five kinds. It is the same for any number of owners.
const startUpRequests = 50

// fiveParts are each after the one before.
func fiveParts() []part {
	return []part{
		newPart("Config", shapeConfig, nil),
		newPart("Scripts", shapeConfig, nil),
		newPart("Secret", shapeSecret, nil),
		newPart("Service", shapeService, nil),
		newPart[appsv1.Deployment]("Web", shapeDeployment, deploymentReady),
	}
}

func fiveSteps() (steps []step) {
	for i, p := range fiveParts() {
		steps = append(steps, p.step(steps[max(i-1, 0):]...))
	}
	return steps
}

// fiveByHand keeps no status. It gives its objects the labels in marks.
func fiveByHand(marks labels.Set) operator {
	return func(_ context.Context, mgr manager.Manager, j *journal) error {
		c, parts := mgr.GetClient(), fiveParts()
		return forOwners(mgr).Owns(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).Owns(&corev1.Service{}).Owns(&appsv1.Deployment{}).
			Complete(reconcile.AsReconciler(c, reconcileFunc(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
				err := createOrUpdateAll(ctx, c, owner, parts, marks)
				if err != nil && !errors.Is(err, errNotReady) {
					return reconcile.Result{}, err
				}
				j.reconciled(owner, err == nil)
				return reconcile.Result{}, nil
			})))
	}
}

// planningFive makes a plan for each owner, and counts it as met if that is empty.
func planningFive(_ context.Context, mgr manager.Manager, j *journal) error {
	waiter, err := waitfor.New(mgr, "bench")
	if err != nil {
		return err
	}
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: workflowName}, fiveSteps()...)
	if err != nil {
		return err
	}
	return forOwners(mgr).WatchesRawSource(waiter).
		Complete(reconcile.AsReconciler(mgr.GetClient(), reconcileFunc(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
			changes, err := flow.Plan(ctx, owner)
			j.reconciled(owner, err == nil && len(changes) == 0)
			return reconcile.Result{}, err
		})))
}

// measureRestart times a new process until it has found every owner's objects as they should be.
func measureRestart(ctx context.Context, s *settings, t *table) error {
	for _, size := range s.restarted {
		var fleets [3]*fleet
		for i, op := range []operator{running(fiveSteps), fiveByHand(nil)} {
			err := withFleet(ctx, size, op, func(f *fleet) error {
				fleets[i] = f
				return f.deploy(ctx)
			})
			if err != nil {
				return err
			}
		}
		fleets[2] = &fleet{namespace: fleets[0].namespace, size: size, operator: planningFive, journal: newJournal(size)}
		for repeat := range s.repeats {
			var costs [len(fleets)]restartCost
			for turn := range fleets {
				i := (repeat + turn) % len(fleets)
				var err error
				// The label picks one side's restarts out of a CPU profile.
				pprof.Do(ctx, pprof.Labels("restart", [...]string{"kubewait", "peer", "plan"}[i]), func(ctx context.Context) {
					costs[i], err = fleets[i].restart(ctx)
				})
				if err := errors.Join(err, fleets[i].halt()); err != nil {
					return err
				}
			}
			work, ours, theirs, plan := fmt.Sprintf(" over %s settled five-step workflows: ", grouped(size)), costs[0], costs[1], costs[2]
			t.add(heading{"restart" + work + "requests", createOrUpdateName, number, upTo(startUpRequests)}, ours.requests, theirs.requests)
			t.add(heading{"restart" + work + "time", createOrUpdateName, nanoseconds, atMost(1.5)}, ours.time, theirs.time)
			t.add(heading{"restart" + work + "CPU", createOrUpdateName, nanoseconds, ratio}, ours.cpu, theirs.cpu)
			t.add(heading{"`Plan`" + work + "requests", "a restart", number, upTo(startUpRequests)}, plan.requests, ours.requests)
			t.add(heading{"`Plan`" + work + "time", "a restart", nanoseconds, atMost(2)}, plan.time, ours.time)
		}
		t.flush()
	}
	return nil
}

// deploy creates the owners, and rolls out the Deployments that the operator makes for them.
func (f *fleet) deploy(ctx context.Context) error {
	if err := f.startWaiting(ctx); err != nil {
		return err
	}
	if err := rollOut(ctx, f.namespace); err != nil {
		return err
	}
	return f.rest(ctx, 0, f.size)
}

type restartCost struct{ requests, time, cpu float64 }

func (f *fleet) restart(ctx context.Context) (restartCost, error) {
	runtime.GC()
	began, cpuBefore := time.Now(), cpuTime()
	if err := f.start(ctx); err != nil {
		return restartCost{}, err
	}
	if err := f.await(ctx, 0, f.size); err != nil {
		return restartCost{}, err
	}
	spent := restartCost{time: float64(time.Since(began)), cpu: float64(cpuTime() - cpuBefore)}
	err := f.rest(ctx, 0, f.size)
	spent.requests = float64(f.sent())
	return spent, err
}
