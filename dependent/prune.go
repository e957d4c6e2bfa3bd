package dependent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// tidy ends a pass that built the owner's resources: it prunes, saves the record,
// and lets go of the Jobs that were held for it.
//
// A step is pruned only when it and every step after it have been applied, or are
// gone. Until then, something may still refer to what it used to have.
func (r *run) tidy(ctx context.Context) {
	caughtUp := make([]bool, len(r.turns))
	for i, n := range slices.Backward(r.flow.nodes) {
		t := &r.turns[i]
		caughtUp[i] = (t.hasValue || t.doomed && t.proceeds) &&
			!slices.ContainsFunc(n.children, func(child *node) bool { return !caughtUp[child.index] })
		if set, ok := n.action.(*objectSet); ok && caughtUp[i] && !t.doomed && !t.memory.tidy && n.cleanup != Retain {
			t.failToTidy(guard(ctx, func() error { return set.prune(ctx, t) }))
		}
	}
	if err := r.save(ctx, leaveFinalizer); err != nil {
		r.pass.Fail(err)
		return
	}
	for i := range r.turns {
		// A Job that has changed since it was read wakes the owner again.
		if err := r.turns[i].releaseJobs(ctx); !errors.Is(err, errReadAgain) {
			r.turns[i].failToTidy(err)
		}
	}
}

func (t *turn) failToTidy(err error) {
	if err == nil {
		return
	}
	t.pass.Fail(fmt.Errorf("step %q: %w", t.name, err))
	if t.proceeds {
		t.state, t.message, t.err = StepErrored, err.Error(), err
	}
}

// prune deletes the step's objects that are not in its plan. It does not wait for
// them, but keeps track of each until it is gone.
func (s *objectSet) prune(ctx context.Context, t *turn) error {
	if err := s.survey(ctx, t); err != nil {
		return err
	}
	sum := tally{kind: s.kind}
	for key, last := range t.memory.objects {
		if t.memory.plan.wants[key] == "" {
			verdict, err := t.removeObject(ctx, s.kind, key, last.resourceVersion)
			sum.add(key, verdict, err)
		}
	}
	if err := sum.err(); err != nil {
		return fmt.Errorf("pruning: %w", err)
	}
	if t.memory.tidy = sum.unmet == 0; t.memory.tidy && len(t.recorded().Namespaces) > 0 {
		used := map[string]bool{}
		for key := range t.memory.objects {
			used[key.Namespace] = true
		}
		t.amend(func(s *stepRecord) {
			s.Namespaces = slices.DeleteFunc(s.Namespaces, func(namespace string) bool { return !used[namespace] })
		})
	}
	return nil
}

// survey learns of the objects that earlier processes applied. It costs one list
// for each kind and namespace in the life of an owner's memory.
func (s *objectSet) survey(ctx context.Context, t *turn) error {
	for _, where := range s.places(t) {
		if t.ownerMemory.surveyed[where] {
			continue
		}
		found, err := t.list(ctx, where, "")
		if err != nil {
			return err
		}
		for i := range found {
			n := t.flow.byName[found[i].Labels[t.flow.marks.step]]
			if n == nil {
				continue
			}
			memory, key := &t.ownerMemory.steps[n.index], client.ObjectKeyFromObject(&found[i])
			if set, ok := n.action.(*objectSet); ok && set.kind.gvk == where.gvk && memory.objects[key] == (receipt{}) {
				memory.track(key, receipt{resourceVersion: found[i].ResourceVersion})
			}
		}
		t.ownerMemory.surveyed[where] = true
	}
	return nil
}
