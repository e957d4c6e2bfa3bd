package main

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// measureTicks counts an owner's reconciles from its creation until its Deployment,
// whose replicas become available one by one, is ready.
func measureTicks(ctx context.Context, s *settings, t *table) error {
	replicas := s.ticks + 1
	oneStep := running(func() []step {
		return []step{dependent.Object("Web", &appsv1.Deployment{}, func(_ context.Context, owner *ownerv1.Owner) (*appsv1.Deployment, error) {
			return newLargeDeployment(owner.Namespace, replicas), nil
		})}
	})
	theirs, err := countTicks(ctx, deploymentByHand, replicas, false)
	if err != nil {
		return err
	}
	for _, side := range []struct {
		name     string
		operator operator
		applies  bool
		target   target
	}{
		{"`VerdictOnly`", deploymentAwaiting(true), false, upTo(4)},
		{"a workflow's step", oneStep, true, upTo(4)},
		{"by default", deploymentAwaiting(false), false, target{}},
	} {
		ours, err := countTicks(ctx, side.operator, replicas, side.applies)
		if err != nil {
			return err
		}
		work := fmt.Sprintf("a Deployment's status ticks %d times, %s: reconciles", s.ticks, side.name)
		t.add(heading{work, predicateName, number, side.target}, ours, theirs)
	}
	return nil
}

func newLargeDeployment(namespace string, replicas int) *appsv1.Deployment {
	d := newDeployment(namespace, subjectName(0))
	d.Spec.Replicas = new(int32(replicas))
	return d
}

// countTicks creates the Deployment, unless the operator applies it.
func countTicks(ctx context.Context, op operator, replicas int, applies bool) (reconciles float64, err error) {
	err = withFleet(ctx, 1, op, func(f *fleet) error {
		if !applies {
			if err := testbed.Client().Create(ctx, newLargeDeployment(f.namespace, replicas)); err != nil {
				return err
			}
		}
		if err := f.startWaiting(ctx); err != nil {
			return err
		}
		rollout := script{Gap: busyGap}
		for available := 1; available <= replicas; available++ {
			rollout.Edits = append(rollout.Edits, edit{
				Path: "/apis/apps/v1/namespaces/" + f.namespace + "/deployments/" + subjectName(0) + "/status",
				Patch: fmt.Sprintf(`{"status":{"observedGeneration":1,"replicas":%[1]d,"updatedReplicas":%[1]d,"readyReplicas":%[2]d,"availableReplicas":%[2]d}}`,
					replicas, available),
			})
		}
		_, err := f.costOf(ctx, rollout, 0, 1)
		reconciles = float64(f.reconciles.Load())
		return err
	})
	return reconciles, err
}

func deploymentAwaiting(verdictOnly bool) operator {
	return awaiting(func(owner *ownerv1.Owner, _ *journal) waitfor.Wait {
		d := &appsv1.Deployment{ObjectMeta: named(owner.Namespace, owner.Spec.Target)}
		return waitfor.Wait{Name: waitName, For: waitfor.Object(d, condition.Ready()), Timeout: time.Hour, VerdictOnly: verdictOnly}
	})
}

func deploymentByHand(_ context.Context, mgr manager.Manager, j *journal) error {
	c := mgr.GetClient()
	return forOwners(mgr).Watches(&appsv1.Deployment{}, enqueueNamespace(c), whenReadinessChanges(deploymentReady)).
		Complete(checking(c, j, func(ctx context.Context, owner *ownerv1.Owner) (bool, error) {
			var d appsv1.Deployment
			err := c.Get(ctx, client.ObjectKey{Namespace: owner.Namespace, Name: owner.Spec.Target}, &d)
			return err == nil && deploymentReady(&d), err
		}))
}
