package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

const (
	// selectionGap is about what a List of 1,000 takes. A peer that is slower saves
	// reconciles, as its events merge in the queue.
	selectionGap = 2 * time.Millisecond
	// evaluationsEach is how often kubewait may judge each object of a selection.
	evaluationsEach = 5
)

var selected = client.MatchingLabels{"app": "shards"}

// measureSelection has the objects of one wait become ready one by one. Only the smallest
// size has peers, whose work grows with its square, and repeats.
func measureSelection(ctx context.Context, s *settings, t *table) error {
	base := s.selected[0]
	var ours cost
	for range s.repeats {
		var err error
		if ours, err = costOfSelection(ctx, base, selectionAwaiting(base)); err != nil {
			return err
		}
		theirs, err := costOfSelection(ctx, base, selectionByHand(base, selected))
		if err != nil {
			return err
		}
		uncopied, err := costOfSelection(ctx, base, selectionByHand(base, selected, client.UnsafeDisableDeepCopy))
		if err != nil {
			return err
		}
		const peer = "Watches + List"
		work := selectionWork(base)
		t.add(heading{work + "evaluations", peer, number, upTo(evaluationsEach * base)}, ours.evaluations, theirs.evaluations)
		t.add(heading{work + "allocated", peer, megabytes, ratio}, ours.allocated, theirs.allocated)
		t.add(heading{work + "CPU", peer, nanoseconds, atMost(0.1)}, ours.cpu, theirs.cpu)
		t.add(heading{work + "CPU", peer + " with no copy", nanoseconds, ratio}, ours.cpu, uncopied.cpu)
	}
	for _, size := range s.selected[1:] {
		large, err := costOfSelection(ctx, size, selectionAwaiting(size))
		if err != nil {
			return err
		}
		work, peer, n, m := selectionWork(size), "itself at "+grouped(base), float64(size), float64(base)
		t.add(heading{work + "evaluations per object", peer, number, upTo(evaluationsEach)}, large.evaluations/n, ours.evaluations/m)
		t.add(heading{work + "CPU per object", peer, nanoseconds, atMost(linearLimit)}, large.cpu/n, ours.cpu/m)
	}
	return nil
}

func selectionWork(size int) string {
	return grouped(size) + " selected objects become ready, `VerdictOnly`: "
}

// costOfSelection counts evaluations from the owner's creation, and the rest from the first edit.
func costOfSelection(ctx context.Context, size int, op operator) (spent cost, err error) {
	err = withFleet(ctx, 1, op, func(f *fleet) error {
		err := inParallel(ctx, size, func(ctx context.Context, i int) error {
			flag := newFlag(f.namespace, subjectName(i), false)
			flag.Labels = map[string]string{"app": selected["app"]}
			return testbed.Client().Create(ctx, flag)
		})
		if err != nil {
			return err
		}
		if err := f.startWaiting(ctx); err != nil {
			return err
		}
		oneByOne := script{Gap: selectionGap}
		for i := range size {
			oneByOne.Edits = append(oneByOne.Edits, editFlag(f.namespace, i, "state", "ready"))
		}
		spent, err = f.costOf(ctx, oneByOne, 0, 1)
		spent.evaluations = float64(f.evaluations.Load())
		return err
	})
	return spent, err
}

func selectionAwaiting(size int) operator {
	return awaiting(func(owner *ownerv1.Owner, j *journal) waitfor.Wait {
		all := waitfor.Objects(&corev1.ConfigMapList{}, size, counted{stateIsReady, j}, client.InNamespace(owner.Namespace), selected)
		return waitfor.Wait{Name: waitName, For: all, Timeout: time.Hour, VerdictOnly: true}
	})
}

func selectionByHand(size int, opts ...client.ListOption) operator {
	return func(_ context.Context, mgr manager.Manager, j *journal) error {
		c := mgr.GetClient()
		return forOwners(mgr).Watches(&corev1.ConfigMap{}, enqueueNamespace(c), whenReadinessChanges(flagReady)).
			Complete(checking(c, j, func(ctx context.Context, owner *ownerv1.Owner) (bool, error) {
				var flags corev1.ConfigMapList
				err := c.List(ctx, &flags, append([]client.ListOption{client.InNamespace(owner.Namespace)}, opts...)...)
				ready := 0
				for i := range flags.Items {
					if flagReady(&flags.Items[i]) {
						ready++
					}
				}
				j.evaluations.Add(int64(len(flags.Items)))
				return ready >= size && ready == len(flags.Items), err
			}))
	}
}
