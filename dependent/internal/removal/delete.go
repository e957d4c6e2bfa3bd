package removal

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/policy"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

// A disposer carries out a disposal on one object as it was read. It reports whether it has deleted that.
type disposer func(ctx context.Context, s *apply.Step, live client.Object, disposal Disposal) (bool, error)

// actOnOne tries again after losing a race, as long as the decision is still about the same object of the same step.
func actOnOne(ctx context.Context, s *apply.Step, d Decided, dispose disposer) (isDeleted bool, err error) {
	for live, try := d.Object, 1; ; try++ {
		isDeleted, err = dispose(ctx, s, live, d.Disposal)
		if !errors.Is(err, write.ErrChanged) || try == write.MaxTries {
			return isDeleted, write.WithoutSecrets(s.Kind, err, live)
		}
		if live, err = s.Writer.Read(ctx, client.ObjectKeyFromObject(live)); live == nil {
			return false, err
		}
		if live.GetUID() != d.Object.GetUID() || s.Names.StepOf(live) != s.Names.StepOf(d.Object) || !s.IsOurs(live) {
			return false, nil
		}
		if s.Owner.IsReferredToBy(live) != s.Owner.IsReferredToBy(d.Object) {
			return false, write.ErrChanged // The owner may be in the middle of being orphaned.
		}
	}
}

// RemoveSelfReferences takes the references of format 3 off the objects of a step whose turn in teardown has not come.
// That may take long, as behind a backup.
func RemoveSelfReferences(ctx context.Context, survey *Survey, step *SurveyedStep) error {
	var errs []error
	for _, d := range survey.Decided(step) {
		// Until the cascade is known, the references may be what tells it.
		if survey.CascadeErr == nil && d.Object != nil && marks.RefersToItself(d.Object) {
			_, err := actOnOne(ctx, step.Objects, Decided{d.Object, Decision{Disposal: Undecided}}, cleanAndDelete)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// cleanAndDelete is the disposer of a pass. It first takes off what the workflow no longer needs on the object.
func cleanAndDelete(ctx context.Context, s *apply.Step, live client.Object, disposal Disposal) (bool, error) {
	patch := cleaningPatch(s, live, disposal)
	if patch.Finalizers == nil && patch.OwnerReferences == nil && patch.Annotations == nil {
		return deleteIfDecided(ctx, s, live, disposal)
	}
	reply, err := s.Clean(ctx, live, patch)
	if err != nil || live.GetDeletionTimestamp() != nil {
		return false, err
	}
	return deleteIfDecided(ctx, s, reply, disposal)
}

// deleteIfDecided is the disposer of a plan, and the end of cleanAndDelete.
func deleteIfDecided(ctx context.Context, s *apply.Step, live client.Object, disposal Disposal) (bool, error) {
	if disposal != Delete || live.GetDeletionTimestamp() != nil {
		return false, nil
	}
	return s.Writer.Delete(ctx, live, s.Propagation())
}

// cleaningPatch returns the changes to an object's metadata by which the workflow lets go of it.
func cleaningPatch(s *apply.Step, obj client.Object, disposal Disposal) write.Metadata {
	if disposal == KeepWithOwner && s.IsLeftByEarlierOwner(obj) { // No apply will make it go with this owner.
		return apply.TakeoverPatch(s, obj)
	}
	var patch write.Metadata
	if disposal >= KeepForGood && policy.HasJobFinalizer(s, obj) {
		patch.Finalizers = new(s.Names.OtherFinalizers(obj))
	}
	switch others := s.Owner.OtherReferences(obj); {
	case disposal == Collect && marks.RefersToItself(obj):
		patch.OwnerReferences = new(marks.ReferencesExcept(obj, obj.GetUID()))
	case len(others) == len(obj.GetOwnerReferences()), disposal >= Collect:
	case disposal == KeepForGood, s.GivesNoReference, marks.RefersToItself(obj):
		patch.OwnerReferences = &others
	}
	// The mark keeps a missing reference from being taken for a sign of orphaning, and outlasts the step.
	if disposal == KeepForGood && s.Retain && !s.IsMarkedRetained(obj) {
		patch.Annotations = map[string]*string{s.Names.Retained: new("true")}
	}
	return patch
}
