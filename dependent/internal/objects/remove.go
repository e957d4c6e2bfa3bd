package objects

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/removal"
)

// readsBeforeList is how many deletions are checked one by one. One list checks any more.
const readsBeforeList = 2

// Resource describes one of the step's objects to package removal, but for its Step.
func (s *Set) Resource(obj client.Object) removal.Resource {
	r := removal.Resource{
		Kind: s.Kind.GVK.GroupKind(), Key: client.ObjectKeyFromObject(obj), UID: obj.GetUID(),
		IsMarkedRetained: obj.GetAnnotations()[s.Names.retainedAnnotation] != "", RefersToOwner: s.Owner.Identity().isReferredToBy(obj),
	}
	for _, ref := range s.otherReferences(obj) {
		r.OtherOwners = append(r.OtherOwners, ref.UID)
	}
	switch {
	case s.Kind.Is(claimKind):
		r.Volume, _, _ = unstructured.NestedString(wholeContentOf(obj), "spec", "volumeName")
	case s.Kind.Is(crdKind):
		content := wholeContentOf(obj)
		r.Defines.Group, _, _ = unstructured.NestedString(content, "spec", "group")
		r.Defines.Kind, _, _ = unstructured.NestedString(content, "spec", "names", "kind")
	}
	return r
}

// HasLostReference reports whether obj should refer to the owner, and does not.
func (s *Set) HasLostReference(obj client.Object) bool {
	isRetained := obj.GetAnnotations()[s.Names.retainedAnnotation] != ""
	return !isRetained && s.needsReference(client.ObjectKeyFromObject(obj)) && !s.Owner.Identity().isReferredToBy(obj)
}

// Leaver is an object that its step is done with, and what has been decided for it.
type Leaver struct {
	Object client.Object
	removal.Decision
}

// Remove carries out the decisions. It reports Met once every object that is to be deleted is gone.
func (s *Set) Remove(ctx context.Context, leavers []Leaver) (condition.Verdict, error) {
	sum := tally{kind: s.Kind}
	slices.SortFunc(leavers, func(a, b Leaver) int { return s.lastFirst(a.Object, b.Object) })
	doomed := slices.DeleteFunc(slices.Clone(leavers), func(l Leaver) bool { return l.Fate != removal.Delete })
	if !s.OneAtATime {
		s.removeTogether(ctx, leavers, &sum)
		return sum.verdict(), sum.err()
	}
	s.removeTogether(ctx, slices.DeleteFunc(leavers, func(l Leaver) bool { return l.Fate == removal.Delete }), &sum)
	for i := 0; i < len(doomed) && sum.unmet+sum.errors == 0; i++ {
		if doomed[i].Object.GetDeletionTimestamp() == nil {
			if mayGo, err := s.mayLoseMember(ctx); !mayGo {
				return pending("another member is not ready"), err
			}
		}
		s.removeTogether(ctx, doomed[i:i+1], &sum)
	}
	return sum.verdict(), sum.err()
}

func (s *Set) removeTogether(ctx context.Context, leavers []Leaver, sum *tally) {
	errs := eachConcurrently(s.Slots, leavers, func(l Leaver) error { return s.removeOne(ctx, l) })
	// The reply to a deletion does not say whether the object is gone, or only terminating.
	var deleted []client.ObjectKey
	for i, l := range leavers {
		if errs[i] == nil && l.Fate == removal.Delete && l.Object.GetDeletionTimestamp() == nil && !s.DryRun {
			deleted = append(deleted, client.ObjectKeyFromObject(l.Object))
		}
	}
	readErr := s.readAgain(ctx, deleted)
	for i, l := range leavers {
		key, verdict := client.ObjectKeyFromObject(l.Object), met("")
		if errs[i] == nil && l.Fate == removal.Delete && !s.DryRun {
			if live := s.View.Get(key); live != nil && live.GetUID() == l.Object.GetUID() {
				verdict, errs[i] = s.deletionVerdict(live), readErr
			}
		}
		sum.add(key, verdict, errs[i])
	}
}

func (s *Set) readAgain(ctx context.Context, keys []client.ObjectKey) error {
	if len(keys) > readsBeforeList {
		return s.View.Confirm(ctx)
	}
	for _, key := range keys {
		if _, err := s.View.Read(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// deletionVerdict says whether an object that still exists counts as gone.
func (s *Settings) deletionVerdict(obj client.Object) condition.Verdict {
	if s.DeletedWhen != nil && obj.GetDeletionTimestamp() != nil {
		return s.DeletedWhen.Evaluate(obj)
	}
	return condition.Deleted().Evaluate(obj)
}

// removeOne tries again after losing a race, as long as the decision is still about the same object of the same step.
func (s *Set) removeOne(ctx context.Context, l Leaver) error {
	live, step := l.Object, l.Object.GetLabels()[s.Names.StepLabel]
	for try := 1; ; try++ {
		err := s.carryOut(ctx, live, l.Decision)
		if !errors.Is(err, errReadAgain) || try == maxTries {
			return s.withoutSecrets(err, live)
		}
		if live, err = s.View.Read(ctx, client.ObjectKeyFromObject(live)); err != nil {
			return err
		}
		if live == nil || live.GetUID() != l.Object.GetUID() || live.GetLabels()[s.Names.StepLabel] != step || !s.IsOurs(live) {
			return nil
		}
		if s.Resource(live).RefersToOwner != s.Resource(l.Object).RefersToOwner { // The owner may be in the middle of being orphaned.
			return errReadAgain
		}
	}
}

func (s *Set) carryOut(ctx context.Context, live client.Object, decision removal.Decision) (err error) {
	key := client.ObjectKeyFromObject(live)
	if changes := s.releasing(live, decision.Fate); len(changes) > 0 && !s.DryRun {
		wasTerminating := live.GetDeletionTimestamp() != nil
		if live, err = s.patch(ctx, live, changes, nil); err != nil {
			return err
		}
		if wasTerminating { // The reply to the removal of a last finalizer does not show that the object is gone.
			_, err = s.View.Read(ctx, key)
			return err
		}
	}
	if decision.Fate != removal.Delete || live.GetDeletionTimestamp() != nil {
		return nil
	}
	existed, err := s.delete(ctx, live, s.propagation())
	if existed {
		s.Owner.Report(ctx, Change{Step: s.Step, Action: Delete, Kind: s.Kind.GVK, Key: key, Reason: decision.Reason})
	}
	return err
}

// releasing returns the changes to an object's metadata by which the workflow lets go of it.
func (s *Set) releasing(obj client.Object, fate removal.Fate) map[string]any {
	changes := map[string]any{}
	if fate >= removal.KeepForGood && s.hasJobFinalizer(obj) {
		changes["finalizers"] = s.otherFinalizers(obj)
	}
	switch others := s.otherReferences(obj); {
	case fate == removal.Collect && isGuarded(obj):
		changes["ownerReferences"] = slices.DeleteFunc(slices.Clone(obj.GetOwnerReferences()), guardOf(obj))
	case fate == removal.KeepForGood && len(others) < len(obj.GetOwnerReferences()):
		changes["ownerReferences"] = others
		// The mark keeps the missing reference from being taken for a sign of orphaning.
		if s.Owner.Identity().isReferredToBy(obj) && s.Retain {
			changes["annotations"] = map[string]string{s.Names.retainedAnnotation: "true"}
		}
	}
	return changes
}
