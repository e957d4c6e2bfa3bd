package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// linearLimit is how much dearer an item may get in a larger pass. In a pass that
// is quadratic, it gets dearer by the ratio of the sizes.
const linearLimit = 1.5

// measureLinear compares the CPU time per item of settled passes of different sizes.
func measureLinear(ctx context.Context, s *settings, t *table) (err error) {
	r, err := startRig(ctx)
	if err != nil {
		return err
	}
	defer r.stopInto(&err)
	for _, shape := range []struct {
		format string
		settle func(context.Context, int) (workload, error)
	}{
		{"workflow of %s steps, per step", r.manySteps},
		{"step of %s objects, per object", r.manyObjects},
		{"wait on %s objects, per object", r.manySubjects},
	} {
		var base workload
		for i, size := range s.items {
			w, err := shape.settle(ctx, size)
			if err != nil {
				return err
			}
			if w.per = size; i == 0 {
				base = w
				continue
			}
			h := heading{work: fmt.Sprintf(shape.format, grouped(size)), peer: "itself at " + grouped(base.per), target: atMost(linearLimit)}
			if err := compareCPU(ctx, s, t, h, w, base); err != nil {
				return err
			}
		}
	}
	return nil
}

// manySteps is ten layers, in which each step comes after one of the layer before.
func (r *rig) manySteps(ctx context.Context, n int) (workload, error) {
	var steps []step
	for i := range n {
		var after []step
		if parent := i - max(n/10, 1); parent >= 0 {
			after = steps[parent : parent+1]
		}
		steps = append(steps, newPart(fmt.Sprint("Config", i), shapeConfig, nil).step(after...))
	}
	return r.deployWorkflow(ctx, steps)
}

func (r *rig) manyObjects(ctx context.Context, n int) (workload, error) {
	return r.deployWorkflow(ctx, []step{flagsStep(n)})
}

func flagsStep(n int) step {
	return dependent.Objects("Flags", &corev1.ConfigMap{}, func(_ context.Context, owner *ownerv1.Owner) ([]*corev1.ConfigMap, error) {
		flags := make([]*corev1.ConfigMap, n)
		for i := range flags {
			flags[i] = newFlag(owner.Namespace, subjectName(i), true)
		}
		return flags, nil
	})
}

func (r *rig) manySubjects(ctx context.Context, n int) (workload, error) {
	owner, err := r.newOwner(ctx)
	if err != nil {
		return workload{}, err
	}
	err = inParallel(ctx, n, func(ctx context.Context, i int) error {
		return testbed.Client().Create(ctx, newFlag(owner.Namespace, subjectName(i), true))
	})
	if err != nil {
		return workload{}, err
	}
	ready := flagCondition(flagReady)
	return r.settle(ctx, owner, func(ctx context.Context, owner *ownerv1.Owner) error {
		all := waitfor.Objects(&corev1.ConfigMapList{}, n, ready, client.InNamespace(owner.Namespace))
		return proceeded(r.waiter.Until(ctx, owner, waitfor.Wait{Name: waitName, For: all}))
	})
}
