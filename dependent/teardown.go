package dependent

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/objects"
)

// tearDown deletes every step, and lets the owner go once all are gone.
func (p *pass) tearDown(ctx context.Context) (complete bool, err error) {
	if err := p.owner.Confirm(ctx); err != nil {
		return false, err
	}
	p.showOwner()
	for i := range p.runs {
		p.runs[i].removing = true
	}
	p.removeSteps(ctx)
	p.releaseJobs(ctx)
	allGone := !slices.ContainsFunc(p.workflow.graph.nodes, func(n *node) bool { return !p.runOf(n).proceeds })
	p.memory.teardownIsPending = !allGone
	if !p.summarize() || !allGone {
		return false, nil
	}
	if err := p.owner.removeFinalizers(ctx); err != nil {
		return false, err
	}
	p.workflow.memory.Delete(p.internals.Record())
	return true, nil
}

// An owner deleted with the Orphan policy has the "orphan" finalizer only until the
// garbage collector has stripped its dependents' owner references, which may be over
// before the owner is reconciled. So there are three ways to learn of it: the finalizer,
// the event that added it, and the stripped references.

// noteOrphanFinalizer covers the first two.
func (m *ownerMemory) noteOrphanFinalizer(owner client.Object) {
	if owner.GetDeletionTimestamp() != nil && slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		m.orphaned.Store(new("the owner is deleted with the Orphan policy"))
	}
}

// orphanedBecause is empty unless the owner's deletion is known to leave everything in place.
func (m *ownerMemory) orphanedBecause() string {
	if reason := m.orphaned.Load(); reason != nil {
		return *reason
	}
	return ""
}

// checkForOrphaning sets orphanedBecause from the objects' references, once for each deletion of an owner.
// Any step may hold the only sign, so it fails while one cannot be examined, and nothing may be deleted.
func (p *pass) checkForOrphaning(ctx context.Context) error {
	if !p.teardown {
		return nil
	}
	p.orphanCheck.Lock()
	defer p.orphanCheck.Unlock()
	if p.memory.orphanedBecause() != "" || p.memory.referencesChecked {
		return nil
	}
	var all objects.Orphaning
	for i := range p.runs {
		r := &p.runs[i]
		signs, err := r.lookForOrphaning(ctx)
		if err != nil {
			return fmt.Errorf("cannot tell whether the owner is deleted with the Orphan policy: step %s: %w", r.step.name, err)
		}
		if all.Stripped == "" {
			all.Stripped = signs.Stripped
		}
		all.Disproved = all.Disproved || signs.Disproved
	}
	p.memory.referencesChecked = true
	if all.Stripped != "" && !all.Disproved {
		p.memory.orphaned.Store(new(all.Stripped + " has lost its owner reference, as after a deletion with the Orphan policy"))
	}
	return nil
}

func (r *stepRun) lookForOrphaning(ctx context.Context) (objects.Orphaning, error) {
	if !r.step.hasObjects() || !r.hasResourcesToRemove() || r.step.cleanup == Retain {
		return objects.Orphaning{}, nil
	}
	if r.activeErr != nil {
		return objects.Orphaning{}, r.activeErr
	}
	return r.objects.LookForOrphaning(ctx, r.pass.shown.GetDeletionTimestamp().Time, r.desiredOfFormerCode(ctx))
}

// hasFormerFinalizer reports whether the owner was deleted before the workflow took it over.
func (p *pass) hasFormerFinalizer() bool {
	return slices.ContainsFunc(p.shown.GetFinalizers(), p.workflow.isFormerFinalizer)
}

// desiredOfFormerCode names the step's objects for an owner that the workflow has never
// taken over, since they have none of its labels. It is nil for any other owner.
func (r *stepRun) desiredOfFormerCode(ctx context.Context) []any {
	if !r.pass.hasFormerFinalizer() {
		return nil
	}
	values, known := tryQuietly(func() ([]any, error) { return r.step.action.(objectsAction).desired(r.context(ctx), r.pass.shown) })
	if !known {
		return nil
	}
	return values
}
