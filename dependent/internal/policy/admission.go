package policy

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

// The API server validates an update before it asks admission, so admission never sees a
// change to an immutable field. This file asks it about the nearest changes that are valid.

// changeableFields has a number or a boolean that the spec of each kind may change.
var changeableFields = map[schema.GroupKind]string{
	kinds.DaemonSet:   "minReadySeconds",
	kinds.Deployment:  "minReadySeconds",
	kinds.ReplicaSet:  "minReadySeconds",
	kinds.StatefulSet: "minReadySeconds",
	kinds.Job:         "backoffLimit",
	kinds.Service:     "publishNotReadyAddresses",
}

// tryUpdates returns admission's refusal of an update. It tries rest, which has all but the immutable changes, then
// some change to the spec, then an annotation. It also returns the reply to the first, if that is valid.
func tryUpdates(
	ctx context.Context, s *apply.Step, base write.Base, rest *unstructured.Unstructured,
) (client.Object, error) {
	reply, err := s.DryRun().Apply(ctx, rest, base)
	if err = unlessInvalid(err); err != nil {
		return nil, err
	}
	tryPatch := func(spec map[string]any) error {
		annotation := write.Metadata{Annotations: map[string]*string{s.Names.Applied: new("replace")}}
		_, err := s.DryRun().Patch(ctx, base.Live, annotation, spec)
		return err
	}
	if field, known := changeableFields[s.Kind.GVK.GroupKind()]; known {
		current := fields.At("spec", field).ValueIn(kinds.Content(base.Live))
		var changed any = current != true
		if !s.Kind.Is(kinds.Service) {
			number, _ := current.(int64)
			changed = number ^ 1
		}
		if err := unlessInvalid(tryPatch(map[string]any{field: changed})); err != nil {
			return nil, err
		}
	}
	return reply, tryPatch(nil)
}

// unlessInvalid drops the refusal of a dry run that did not get as far as admission.
func unlessInvalid(err error) error {
	if len(write.CausesOf(err)) > 0 {
		return nil
	}
	return err
}
