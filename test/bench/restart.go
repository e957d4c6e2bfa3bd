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
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

// startUpRequests is enough to discover, try, list and watch four kinds, and for each worker to
// compare one object of each with the cache. It is the same for any number of owners.
const startUpRequests = 100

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

// fiveByHand keeps no status.
func fiveByHand(_ context.Context, mgr manager.Manager, j *journal) error {
	c, parts := mgr.GetClient(), fiveParts()
	return forOwners(mgr).Owns(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).Owns(&corev1.Service{}).Owns(&appsv1.Deployment{}).
		Complete(reconcile.AsReconciler(c, reconcileFunc(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
			err := createOrUpdateAll(ctx, c, owner, parts)
			if err != nil && !errors.Is(err, errNotReady) {
				return reconcile.Result{}, err
			}
			j.reconciled(owner, err == nil)
			return reconcile.Result{}, nil
		})))
}

// measureRestart times a new process until it has found every owner's objects as they should be.
func measureRestart(ctx context.Context, s *settings, t *table) error {
	for _, size := range s.restarted {
		var fleets [2]*fleet
		for i, op := range []operator{running(fiveSteps), fiveByHand} {
			err := withFleet(ctx, size, op, func(f *fleet) error {
				fleets[i] = f
				return f.deploy(ctx)
			})
			if err != nil {
				return err
			}
		}
		for repeat := range s.repeats {
			var costs [2]restartCost
			for turn := range fleets {
				i := (repeat + turn) % 2
				var err error
				// The label picks one side's restarts out of a CPU profile.
				pprof.Do(ctx, pprof.Labels("restart", [2]string{"kubewait", "peer"}[i]), func(ctx context.Context) {
					costs[i], err = fleets[i].restart(ctx)
				})
				if err := errors.Join(err, fleets[i].halt()); err != nil {
					return err
				}
			}
			work, ours, theirs := fmt.Sprintf("restart over %s settled five-step workflows: ", grouped(size)), costs[0], costs[1]
			t.add(heading{work + "requests", createOrUpdateName, number, upTo(startUpRequests)}, ours.requests, theirs.requests)
			t.add(heading{work + "time", createOrUpdateName, nanoseconds, atMost(2)}, ours.time, theirs.time)
			t.add(heading{work + "CPU", createOrUpdateName, nanoseconds, ratio}, ours.cpu, theirs.cpu)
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
