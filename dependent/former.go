package dependent

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// findFormerObjects finds what the operator's earlier code made for a step that may never have run. Only desired
// knows the names, and it may well fail without earlier steps' values. It returns what it has found, unmarked.
func (h *holder) findFormerObjects(ctx context.Context, holders []*holder) ([]client.Object, error) {
	r := h.run
	if h.pass.workflow.config.Former == nil || r == nil || h.set == nil || r.standing != excluded || r.memory.formerIsMarked {
		return nil, nil
	}
	reads := &storedReads{set: h.set}
	values, known := tryQuietly(func() ([]any, error) {
		return r.step.action.(objectsAction).desired(reads.context(r.context(ctx)), h.pass.shown)
	})
	var found []client.Object
	var err error
	if known {
		found, err = h.set.FormerByName(ctx, values)
	} else if h.pass.teardown && !slices.ContainsFunc(holders, func(other *holder) bool { return other != h && other.Kind == h.Kind }) {
		found, err = h.set.FormerByKind(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("looking for the former code's objects: %w", err)
	}
	return found, nil
}

// markFormerObjects makes what findFormerObjects has found the step's own.
func (h *holder) markFormerObjects(ctx context.Context, found []client.Object) error {
	for _, obj := range found {
		if err := h.pass.owner.noteRun(ctx, h.recorded, h.pass.besidesOwners([]string{obj.GetNamespace()}), false); err != nil {
			return err
		}
		if err := h.set.MarkFormer(ctx, obj); err != nil {
			return fmt.Errorf("taking over %s: %w", h.set.Kind.Describe(client.ObjectKeyFromObject(obj)), err)
		}
	}
	if h.run != nil && h.run.standing == excluded {
		h.run.memory.formerIsMarked = true
	}
	return nil
}
