package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// busyGap lets an operator reconcile all of a crowd between two edits.
const busyGap = 20 * time.Millisecond

// crowdAwaiting has every owner wait for the same ConfigMap.
func crowdAwaiting(verdictOnly bool) operator {
	return awaiting(func(owner *ownerv1.Owner, j *journal) waitfor.Wait {
		flag := &corev1.ConfigMap{ObjectMeta: named(owner.Namespace, subjectName(0))}
		return waitfor.Wait{Name: waitName, For: waitfor.Object(flag, counted{stateIsReady, j}), Timeout: time.Hour, VerdictOnly: verdictOnly}
	})
}

func crowdByHand(_ context.Context, mgr manager.Manager, j *journal) error {
	c := mgr.GetClient()
	isReady := func(flag *corev1.ConfigMap) bool {
		j.evaluations.Add(1)
		return flagReady(flag)
	}
	return forOwners(mgr).Watches(&corev1.ConfigMap{}, enqueueNamespace(c), whenReadinessChanges(isReady)).
		Complete(checking(c, j, func(ctx context.Context, owner *ownerv1.Owner) (bool, error) {
			var flag corev1.ConfigMap
			err := c.Get(ctx, client.ObjectKey{Namespace: owner.Namespace, Name: subjectName(0)}, &flag)
			return isReady(&flag), err
		}))
}

// withCrowd calls measure once all the fleet's owners wait for one ConfigMap.
func withCrowd(ctx context.Context, size int, op operator, measure func(*fleet) error) error {
	return withFleet(ctx, size, op, func(f *fleet) error {
		if err := testbed.Client().Create(ctx, newFlag(f.namespace, subjectName(0), false)); err != nil {
			return err
		}
		if err := f.startWaiting(ctx); err != nil {
			return err
		}
		return measure(f)
	})
}

// setShared changes the ConfigMap that a crowd waits for.
func (f *fleet) setShared(ctx context.Context, ready bool) (cost, error) {
	if ready {
		return f.costOf(ctx, script{Edits: []edit{editFlag(f.namespace, 0, "state", "ready")}}, 0, f.size)
	}
	return f.costOf(ctx, script{Edits: []edit{editFlag(f.namespace, 0, "state", "pending")}}, f.size, 0)
}

// measureBusy changes a key that nobody waits for, before and after the waits are met.
func measureBusy(ctx context.Context, s *settings, t *table) error {
	for range s.repeats {
		var waiting, met [3]cost
		for i, op := range []operator{crowdAwaiting(true), crowdByHand, crowdAwaiting(false)} {
			err := withCrowd(ctx, s.crowd, op, func(f *fleet) (err error) {
				churn := script{Gap: busyGap}
				for n := range s.changes {
					churn.Edits = append(churn.Edits, editFlag(f.namespace, 0, "other", strconv.Itoa(n)))
				}
				if waiting[i], err = f.costOf(ctx, churn, f.size, 0); err != nil {
					return err
				}
				if _, err = f.setShared(ctx, true); err != nil {
					return err
				}
				met[i], err = f.costOf(ctx, churn, 0, f.size)
				return err
			})
			if err != nil {
				return err
			}
		}
		addBusy(t, s, "waiting", waiting)
		addBusy(t, s, "met", met)
	}
	return nil
}

func addBusy(t *table, s *settings, state string, costs [3]cost) {
	ours, theirs, byDefault, changes := costs[0], costs[1], costs[2], float64(s.changes)
	work := fmt.Sprintf("%d %s owners, %d changes of another key", s.crowd, state, s.changes)
	t.add(heading{work + ", `VerdictOnly`: reconciles", predicateName, number, none}, ours.reconciles, theirs.reconciles)
	t.add(heading{work + ", `VerdictOnly`: evaluations per change", predicateName, number, upTo(1)}, ours.evaluations/changes, theirs.evaluations/changes)
	t.add(heading{work + ", `VerdictOnly`: CPU", predicateName, nanoseconds, atMost(1.5)}, ours.cpu, theirs.cpu)
	t.add(heading{work: work + ", by default: reconciles", peer: predicateName, unit: number}, byDefault.reconciles, theirs.reconciles)
	t.add(heading{work + ", by default: CPU", predicateName, nanoseconds, ratio}, byDefault.cpu, theirs.cpu)
}

// measureUnmet counts the reads that confirm the end of met waits. The peer trusts its cache.
func measureUnmet(ctx context.Context, s *settings, t *table) error {
	var costs [2]cost
	for i, op := range []operator{crowdAwaiting(false), crowdByHand} {
		err := withCrowd(ctx, s.crowd, op, func(f *fleet) (err error) {
			if _, err = f.setShared(ctx, true); err == nil {
				costs[i], err = f.setShared(ctx, false)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	work := fmt.Sprintf("%d met waits on one object become unmet: uncached reads", s.crowd)
	t.add(heading{work, predicateName, number, upTo(2)}, costs[0].reads, costs[1].reads)
	return nil
}
