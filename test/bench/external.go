package main

import (
	"context"
	"fmt"
	"time"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// The external workflow has layers of steps, each after the whole layer before it.
const depth, width = 4, 4

// slowResource is an API whose every call takes this long.
type slowResource time.Duration

func (d slowResource) Ensure(ctx context.Context, _ *ownerv1.Owner) (struct{}, condition.Verdict, error) {
	return struct{}{}, condition.Verdict{State: condition.Met}, sleep(ctx, time.Duration(d))
}

func (d slowResource) Delete(ctx context.Context, _ *ownerv1.Owner) (condition.Verdict, error) {
	return condition.Verdict{State: condition.Met}, sleep(ctx, time.Duration(d))
}

// measureExternal times an owner's first pass, with its writes of the finalizer and the status.
func measureExternal(ctx context.Context, s *settings, t *table) (err error) {
	r, err := startRig(ctx)
	if err != nil {
		return err
	}
	defer r.stopInto(&err)
	resource := slowResource(s.step)
	var steps []step
	for layer := range depth {
		before := steps[max(layer-1, 0)*width:]
		for i := range width {
			steps = append(steps, dependent.External(fmt.Sprintf("Layer%dStep%d", layer, i), resource, waitfor.Await()).After(before...))
		}
	}
	reconcile, err := r.workflow(steps)
	if err != nil {
		return err
	}
	h := heading{fmt.Sprintf("%d external steps of %v, %d deep", len(steps), s.step, depth), "the critical path", nanoseconds, atMost(1.2)}
	for range s.repeats {
		owner, err := r.newOwner(ctx)
		if err != nil {
			return err
		}
		began := time.Now()
		if err := reconcile(ctx, owner); err != nil {
			return err
		}
		t.add(h, float64(time.Since(began)), float64(depth*s.step))
	}
	return nil
}
