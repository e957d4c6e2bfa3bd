package dependent

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// An owner deleted with the Orphan policy has the "orphan" finalizer only until
// the garbage collector has stripped its dependents' owner references, which may
// be over before the owner is reconciled. So there are three ways to learn of it:
// the finalizer, the event that added it, and the stripped references.

func isOrphaning(owner client.Object) bool {
	return owner.GetDeletionTimestamp() != nil && slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

// watchForOrphaning adds one handler to the informer of the owner's kind.
func (f *flow) watchForOrphaning(ctx context.Context, owner client.Object) error {
	f.memories.watch.Lock()
	defer f.memories.watch.Unlock()
	if f.memories.watching || f.waiter.Cluster() == nil {
		return nil
	}
	informer, err := f.waiter.Cluster().GetCache().GetInformer(ctx, owner, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(_, current any) {
		if owner, ok := current.(client.Object); ok && isOrphaning(owner) {
			if m := f.memories.lookUp(owner); m != nil {
				m.orphaning.Store(true)
			}
		}
	}})
	f.memories.watching = err == nil
	return err
}

func (r *run) detectOrphaning(ctx context.Context) (bool, error) {
	m := r.ownerMemory
	if isOrphaning(r.owner) {
		m.orphaning.Store(true)
	}
	if m.orphaning.Load() || m.referencesChecked {
		return m.orphaning.Load(), nil
	}
	looked := map[place]bool{}
	for i := range r.turns {
		t := &r.turns[i]
		set, ok := t.action.(*objectSet)
		if !ok || t.inactive || t.activeErr != nil || t.cleanup == Retain {
			continue
		}
		for _, where := range set.places(t) {
			if looked[where] {
				continue
			}
			looked[where] = true
			objects, err := r.list(ctx, where, "")
			if err != nil && !apierrors.IsForbidden(err) { // That holds the step itself, in its turn.
				return false, err
			}
			for j := range objects {
				if r.wasOrphaned(&objects[j]) {
					log.FromContext(ctx).Info("Leaving the owner's resources in place, as one has been orphaned",
						"object", describe(set.kind, client.ObjectKeyFromObject(&objects[j])))
					m.orphaning.Store(true)
					return true, nil
				}
			}
		}
	}
	m.referencesChecked = true
	return m.orphaning.Load(), nil
}

func (r *run) wasOrphaned(obj client.Object) bool {
	marks := &r.flow.marks
	// Other controllers copy labels, as from a Service to its Endpoints.
	_, applied := obj.GetAnnotations()[marks.owner]
	_, retained := obj.GetAnnotations()[marks.retained]
	return applied && !retained && r.canOwn(obj.GetNamespace()) && !r.isReferencedBy(obj) && metav1.GetControllerOfNoCopy(obj) == nil
}
