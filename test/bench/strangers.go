package main

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
)

// peersMarks are the labels by which the best hand-written operator limits its cache.
var peersMarks = labels.Set{"app.kubernetes.io/managed-by": "bench"}

// measureStrangers measures all that an operator of settled workflows adds to the heap, in a namespace that
// is full of other objects of their kinds. It runs once, since the heap does not depend on the machine's load.
func measureStrangers(ctx context.Context, s *settings, t *table) (err error) {
	f, err := newFleet(ctx, s.restarted[0], fiveByHand(peersMarks))
	if err != nil {
		return err
	}
	defer f.haltInto(&err)
	parts := fiveParts()
	err = inParallel(ctx, s.strangers, func(ctx context.Context, i int) error {
		return testbed.Client().Create(ctx, parts[i%len(parts)].stranger(f.namespace, fmt.Sprint("stranger-", i)))
	})
	if err != nil {
		return err
	}
	if err := f.createOwners(ctx, 0, f.size); err != nil {
		return err
	}
	owns, err := f.settledHeap(ctx, "")
	if err != nil {
		return err
	}
	f.selected = peersMarks
	ownsSelected, err := f.settledHeap(ctx, "")
	if err != nil {
		return err
	}

	for _, p := range parts {
		if err := testbed.Client().DeleteAllOf(ctx, p.stranger("", ""), client.InNamespace(f.namespace), client.MatchingLabels(peersMarks)); err != nil {
			return err
		}
	}
	f.selected, f.operator = nil, running(fiveSteps)
	ours, err := f.settledHeap(ctx, s.heapProfile)
	work := fmt.Sprintf("heap of %s five-step workflows among %s other objects", grouped(f.size), grouped(s.strangers))
	t.add(heading{work, "`Owns`", megabytes, atMost(0.25)}, ours, owns)
	t.add(heading{work, "`Owns` with a label selector", megabytes, atMost(1.25)}, ours, ownsSelected)
	return err
}

// settledHeap lets the operator make its objects, and returns what it adds to the heap after a restart.
func (f *fleet) settledHeap(ctx context.Context, profile string) (float64, error) {
	if err := f.start(ctx); err != nil {
		return 0, err
	}
	if err := eventually(ctx, func() error {
		if err := rollOut(ctx, f.namespace); err != nil || f.countMet() == f.size {
			return err
		}
		return errNotReady
	}); err != nil {
		return 0, err
	}
	if err := f.halt(); err != nil {
		return 0, err
	}
	return heapAddedBy(func() (heap float64, err error) {
		defer f.haltInto(&err)
		if _, err := f.restart(ctx); err != nil {
			return 0, err
		}
		return liveHeap(), writeHeapProfile(profile)
	})
}
