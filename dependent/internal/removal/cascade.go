package removal

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/record"
)

// An owner has the finalizer of its deletion's cascade only until the garbage collector has done its part, and one
// that is deleted in the background never has any. So the cascade is stored before teardown changes anything. If no
// finalizer was seen, the objects that were given a reference to the owner are what there is to tell by.

// learnCascade sees to it that the record has the cascade.
func learnCascade(ctx context.Context, in SurveyInput, steps []*SurveyedStep, formers formerObjects) error {
	// Confirming the owner may have shown its finalizers since the pass began.
	if err := in.Record.SaveCascade(ctx); err != nil || in.Record.Get().Teardown.Cascade != "" {
		return err
	}
	var found signs
	for _, step := range steps {
		if step.Err != nil && !step.Retain && step.Node != nil { // Any step may have the only sign.
			return fmt.Errorf("cannot tell whether the owner is deleted with the Orphan policy: step %s: %w",
				step.Name, step.Err)
		}
		if step.IsRead && step.Err == nil && !step.IsUnreadable {
			found.add(ctx, in.Record.Get(), step, formers[step])
		}
	}
	cascade := found.cascade(in.DeletionVersion != "")
	if cascade == record.CascadeUnseen {
		var err error
		if cascade, err = cascadeOfEvent(ctx, in); err != nil {
			return err
		}
	}
	in.Record.SetCascade(cascade, found.stripped)
	return in.Record.SaveCascade(ctx)
}

// signs is what the objects show.
type signs struct {
	// stripped names one that has lost its reference.
	stripped            string
	refers, isCollected bool
}

// cascade weighs the signs. sawDeletionBegin is set if an event has shown that, with no finalizer of a cascade.
func (s signs) cascade(sawDeletionBegin bool) record.Cascade {
	switch {
	case s.stripped != "" && (!sawDeletionBegin || !s.refers):
		return record.CascadeOrphan
	case s.refers, s.isCollected:
		return record.CascadeDelete
	}
	return record.CascadeUnseen
}

// add looks at the objects of a step that has been read. formers are those that the operator's earlier code has made.
func (s *signs) add(ctx context.Context, rec *record.Record, step *SurveyedStep, formers []client.Object) {
	o, own := step.Objects, step.Objects.All()
	gaveReferences := !o.Retain && !slices.Contains(rec.Unreferenced, step.Name)
	for i, obj := range append(own, formers...) {
		key, isFormer := client.ObjectKeyFromObject(obj), i >= len(own)
		wasGivenOne := (gaveReferences || isFormer && !o.Retain) && o.Owner.CanBeReferredToFrom(key.Namespace) &&
			!o.IsMarkedRetained(obj) && !o.IsLeftByEarlierOwner(obj)
		s.refers = s.refers || o.Owner.IsReferredToBy(obj)
		// A deletion in the foreground, too, strips an object that has a second owner.
		if wasGivenOne && len(obj.GetOwnerReferences()) == 0 {
			s.stripped = o.Kind.Describe(key)
		}
	}
	isMissing := step.WasReady && len(own) == 0 && !step.IsInactive && step.Kind != kinds.Job
	s.isCollected = s.isCollected || isMissing && step.gaveReferenceToAll(ctx, rec)
}

// cascadeOfEvent is for a deletion that no object tells of. An event that shows it begin with no finalizer of a
// cascade is one in the background, unless the informer had listed again and missed some. So the API server
// is asked what came just before.
func cascadeOfEvent(ctx context.Context, in SurveyInput) (record.Cascade, error) {
	api := in.Shared.Kube
	switch {
	case api.Cluster() == nil: // The fake client has no garbage collector to take a finalizer off.
		return record.CascadeDelete, nil
	case in.DeletionVersion == "":
		return record.CascadeUnseen, nil
	}
	before, err := in.Shared.Owner.ReadBefore(ctx, api, in.DeletionVersion)
	switch {
	case before == nil:
		return record.CascadeUnseen, err
	case before.GetDeletionTimestamp() == nil:
		return record.CascadeDelete, nil
	}
	return cmp.Or(record.CascadeOf(before), record.CascadeUnseen), nil
}

// reload asks the API server for all that has been read from the cache, and reports whether every declared step
// could be read.
func reload(ctx context.Context, rec *record.Record, steps []*SurveyedStep) bool {
	errs := map[*inventory.View]error{}
	for _, step := range steps {
		if !step.IsRead || step.Err != nil || !step.Objects.View.IsWatched() {
			continue
		}
		view := step.Objects.View
		if _, isDone := errs[view]; !isDone {
			errs[view] = view.Reload(ctx)
		}
		if errs[view] != nil {
			step.Err = errs[view]
			step.excuseErr(rec)
		}
	}
	return !slices.ContainsFunc(steps, func(step *SurveyedStep) bool { return step.Err != nil && step.Node != nil })
}
