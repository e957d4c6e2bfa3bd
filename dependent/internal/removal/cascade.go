package removal

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/record"
)

// An owner has the finalizer of its deletion's cascade only until the garbage collector has done its part,
// which may be over before the owner is reconciled. So the cascade is stored at first sight. If it was
// never seen, the objects' references to the owner are all there is to tell by.

// learnCascade sees to it that the record has the cascade, if anything tells it. Once for each deletion of an owner it
// reloads every step's objects from the API server, and reports whether that has been done.
func learnCascade(
	ctx context.Context, in SurveyInput, steps []*SurveyedStep, formers formerObjects,
) (isReloaded bool, err error) {
	// Confirming the owner may have shown its finalizers since the pass began.
	if err := in.Record.SaveCascade(ctx); err != nil || in.IsReloaded {
		return in.IsReloaded, err
	}
	var unread *SurveyedStep
	if !in.HasAllObjects {
		unread = reload(ctx, in.Record.Get(), steps)
	}
	isReloaded = unread == nil
	if isKnown := in.Record.Get().Teardown.Cascade != ""; isKnown {
		return isReloaded, nil
	}
	if !isReloaded { // Any step may have the only sign.
		return false, fmt.Errorf("cannot tell whether the owner is deleted with the Orphan policy: step %s: %w",
			unread.Name, unread.Err)
	}
	if cascade, stripped := cascadeShownBy(steps, formers, in.DeletedAt); cascade != "" {
		in.Record.SetCascade(cascade, stripped)
	}
	return true, in.Record.SaveCascade(ctx)
}

// reload asks the API server for all that has been read from the cache. It returns a declared step that could
// have shown the cascade and cannot be read, or nil.
func reload(ctx context.Context, rec *record.Record, steps []*SurveyedStep) (unread *SurveyedStep) {
	errs := map[*inventory.View]error{}
	for _, step := range steps {
		if step.IsRead && step.Err == nil && step.Objects.View.IsWatched() {
			view := step.Objects.View
			if _, isDone := errs[view]; !isDone {
				errs[view] = view.Reload(ctx)
			}
			if errs[view] != nil {
				step.Err = errs[view]
				step.excuseErr(rec)
			}
		}
		if step.Err != nil && !step.Retain && step.Node != nil {
			unread = cmp.Or(unread, step)
		}
	}
	return unread
}

// cascadeShownBy is empty unless an object has lost its reference to the owner. With
// [record.CascadeMaybeOrphan] it names that object.
func cascadeShownBy(steps []*SurveyedStep, formers formerObjects, deletedAt *metav1.Time) (record.Cascade, string) {
	var stripped string
	var isOrphaningDisproved bool
	for _, step := range steps {
		if !step.IsRead {
			continue
		}
		s := step.Objects
		for _, obj := range append(s.All(), formers[step]...) {
			key := client.ObjectKeyFromObject(obj)
			switch {
			case s.Owner.IsReferredToBy(obj):
				// The garbage collector strips all, but may have missed one from the same second.
				isOrphaningDisproved = isOrphaningDisproved || obj.GetCreationTimestamp().Time.Before(deletedAt.Time)
			case s.NeedsReference(key) && obj.GetAnnotations()[s.Names.Retained] == "":
				stripped = s.Kind.Describe(key)
			}
		}
	}
	switch {
	case stripped == "":
		return "", ""
	case isOrphaningDisproved: // That must be stored, since what disproves it is about to be deleted.
		return record.CascadeDelete, ""
	}
	return record.CascadeMaybeOrphan, stripped
}
