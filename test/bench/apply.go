package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

const (
	// latency is added to every request of the row "apply".
	latency = 20 * time.Millisecond
	// concurrency is the default of dependent.Config.
	concurrency = 16
)

// measureApply times an owner's first pass over one step of many new objects. Creating them
// one at a time is measured once, since that follows from the latency.
func measureApply(ctx context.Context, s *settings, t *table) (err error) {
	r, err := startRig(ctx)
	if err != nil {
		return err
	}
	defer r.stopInto(&err)
	oneStep, err := r.workflow([]step{flagsStep(s.applied)})
	if err != nil {
		return err
	}
	serial, err := r.timeFirstPass(ctx, r.createFlags(s.applied, 1))
	if err != nil {
		return err
	}
	work := fmt.Sprintf("a step of %s new objects, at %v of latency: ", grouped(s.applied), latency)
	for range s.repeats {
		ours, err := r.timeFirstPass(ctx, oneStep)
		if err != nil {
			return err
		}
		theirs, err := r.timeFirstPass(ctx, r.createFlags(s.applied, concurrency))
		if err != nil {
			return err
		}
		peer := fmt.Sprintf("%s, %d at a time", createOrUpdateName, concurrency)
		t.add(heading{work + "time", createOrUpdateName + ", one at a time", nanoseconds, fasterBy(3)}, ours.time, serial.time)
		t.add(heading{work + "time", peer, nanoseconds, atMost(1.25)}, ours.time, theirs.time)
		t.add(heading{work + "most writes at once", peer, number, upTo(concurrency)}, ours.mostWrites, theirs.mostWrites)
	}
	return nil
}

type firstPass struct{ time, mostWrites float64 }

func (r *rig) timeFirstPass(ctx context.Context, p pass) (firstPass, error) {
	owner, err := r.newOwner(ctx)
	if err != nil {
		return firstPass{}, err
	}
	r.delay.Store(int64(latency))
	defer r.delay.Store(0)
	r.writes.takeMost()
	began := time.Now()
	err = p(ctx, owner)
	return firstPass{float64(time.Since(began)), float64(r.writes.takeMost())}, err
}

func (r *rig) createFlags(n, atOnce int) pass {
	return func(ctx context.Context, owner *ownerv1.Owner) error {
		var group errgroup.Group
		group.SetLimit(atOnce)
		for i := range n {
			group.Go(func() error {
				flag := &corev1.ConfigMap{ObjectMeta: named(owner.Namespace, subjectName(i))}
				_, err := controllerutil.CreateOrUpdate(ctx, r.GetClient(), flag, func() error {
					flag.Data = map[string]string{"state": "ready"}
					return controllerutil.SetControllerReference(owner, flag, r.GetScheme())
				})
				return err
			})
		}
		return group.Wait()
	}
}
