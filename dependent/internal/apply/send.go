package apply

import (
	"context"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

// sent is what has come of a write. Exactly one of its fields is set.
type sent struct {
	// reply is the object as it is afterwards.
	reply client.Object
	// immutable is a change that was not made, since no apply can make it. It has no Successor yet.
	immutable *ImmutableChange
	// refused is the outcome of an object that the API server finds invalid.
	refused *Outcome
}

// send makes the write that is needed. isSameAsLast is set if desired is known not to have changed
// since the object was last applied.
func send(ctx context.Context, s *Step, w *Write, needed need, isSameAsLast bool) (result sent, err error) {
	if w.Live != nil && s.NeedsReference(w.Key) && !s.Owner.IsReferredToBy(w.Live) {
		// The garbage collector may be orphaning it, for a deletion that the cache has not shown
		// yet. Putting the reference back would have it deleted.
		if err := s.Confirmer.ConfirmNow(ctx); err != nil {
			return sent{}, err
		}
	}
	switch {
	case needed == needsMarks:
		return patchMarks(ctx, s, w)
	case w.Live == nil:
		result, err = create(ctx, s, w)
	default:
		result, err = update(ctx, s, w, isSameAsLast)
	}
	if result.reply != nil && s.isWronglyRetained(result.reply) {
		return patchMarks(ctx, s, &Write{DesiredObject: w.DesiredObject, Live: result.reply})
	}
	// An apply removes no reference that another writer has set.
	if result.reply != nil && !hasWantedReferences(s, result.reply) {
		result.reply, err = s.Writer.SetReferences(ctx, result.reply, wantedReferences(s, result.reply))
	}
	return result, err
}

func patchMarks(ctx context.Context, s *Step, w *Write) (sent, error) {
	var patch write.Metadata
	switch {
	case s.CreateOnly:
		patch = MarksPatch(s, w.DesiredObject)
	case s.isWronglyRetained(w.Live):
		patch.Annotations = map[string]*string{s.Names.Retained: nil}
	}
	patch.OwnerReferences = new(wantedReferences(s, w.Live))
	reply, err := s.Writer.Patch(ctx, w.Live, patch)
	return sent{reply: reply}, err
}

func create(ctx context.Context, s *Step, w *Write) (sent, error) {
	reply, err := s.Writer.Create(ctx, w.Body)
	return replyOrRefusal(s, w.Body, reply, err)
}

// update applies the body over the stored object.
func update(ctx context.Context, s *Step, w *Write, isSameAsLast bool) (sent, error) {
	last := lastApplyTo(s.Names, w.Live, w.Body)
	last.isSameAsBody = last.isSameAsBody || isSameAsLast
	// The API server may well allow a change to a field that only the author has called immutable.
	named := last.differences(s.Immutable, w.Body, nil)
	base, body := write.Base{Live: w.Live}, withStoredValues(w.Body, w.Live, named.byOthers)
	if len(named.byDesired) > 0 {
		return immutableChange(base, body, named.byDesired), nil
	}

	managers, err := managersFor(ctx, s, body, w.Live)
	if err != nil {
		return sent{}, err
	}
	if managers != nil {
		if base, err = s.Writer.SetManagers(ctx, w.Live, managers); err != nil {
			return sent{}, write.Explain(s.Kind, "preparing its managedFields", err)
		}
	}
	reply, refusal := s.Writer.Apply(ctx, body, base)
	if refusal != nil {
		return resolveRefusal(ctx, s, last, base, body, refusal)
	}
	return sent{reply: reply}, nil
}

// resolveRefusal tries an update again without what others have left in its way. If it is still
// refused, it tells whether desired has changed an immutable field.
func resolveRefusal(
	ctx context.Context, s *Step, last lastApply, base write.Base, body *unstructured.Unstructured, refusal error,
) (sent, error) {
	var reply client.Object
	// A webhook or a controller may have set an immutable field. Its value stays.
	if byOthers := last.differences(immutableFieldsIn(s, refusal), body, refusal).byOthers; len(byOthers) > 0 {
		body = withStoredValues(body, last.live, byOthers)
		reply, refusal = s.Writer.Apply(ctx, body, base)
	}
	// Another writer's field may make ours invalid. That field goes.
	if managers := managersWithoutConflicts(ctx, s, base, body, refusal); managers != nil {
		base, refusal = s.Writer.SetManagers(ctx, base.Live, managers)
		if refusal == nil {
			reply, refusal = s.Writer.Apply(ctx, body, base)
		}
	}
	if byDesired := last.differences(immutableFieldsIn(s, refusal), body, refusal).byDesired; len(byDesired) > 0 {
		return immutableChange(base, body, byDesired), nil
	}
	return replyOrRefusal(s, body, reply, refusal)
}

func immutableChange(base write.Base, body *unstructured.Unstructured, paths []fields.Path) sent {
	return sent{immutable: &ImmutableChange{Fields: paths, Base: base, Rest: withStoredValues(body, base.Live, paths)}}
}

// replyOrRefusal takes the result of an apply. It returns an error for all that time can cure, such as
// admission, quota or a busy port, since an error is retried with the controller's backoff.
func replyOrRefusal(s *Step, body *unstructured.Unstructured, reply client.Object, err error) (sent, error) {
	if err == nil {
		return sent{reply: reply}, nil
	}
	if refused := Invalid(s, err); refused != nil {
		return sent{refused: refused}, nil
	}
	explained := write.Explain(s.Kind, "applying", err)
	if service := serviceInTheWay(s, body); service != "" && len(write.CausesOf(err)) > 0 {
		explained = fmt.Errorf("%w; this owner's %s has it, and is not deleted before its successor exists: "+
			"delete it by hand, or change the port", explained, service)
	}
	return sent{}, explained
}

// Invalid returns the outcome of an object if err says that desired must change, and otherwise nil.
func Invalid(s *Step, err error) *Outcome {
	if len(write.LastingCausesOf(err)) == 0 {
		return nil
	}
	// The rules may change, as a CRD's schema does.
	tryAgain := &Effects{WakeAt: s.After(RecheckLater)}
	return &Outcome{Verdict: Failed(write.Describe(s.Kind, write.CausesOf(err))), Effects: tryAgain}
}

// serviceInTheWay names another of the owner's Services that has a port or address that body asks for, if any.
func serviceInTheWay(s *Step, body *unstructured.Unstructured) string {
	if !s.Kind.Is(kinds.Service) {
		return ""
	}
	for _, other := range s.View.All() {
		key := client.ObjectKeyFromObject(other)
		hasAllocation := !reflect.DeepEqual(body, kinds.WithoutAllocationsOf(s.Kind, other, body))
		if hasAllocation && key != client.ObjectKeyFromObject(body) {
			return s.Kind.Describe(key)
		}
	}
	return ""
}
