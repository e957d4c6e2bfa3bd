package objects

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// The API server validates an update before it asks admission, so admission never sees a
// change to an immutable field. This file asks it about the nearest changes that are valid.

// changeableFields has a number or a boolean that the spec of each kind may change.
var changeableFields = map[schema.GroupKind]string{
	daemonSetKind:   "minReadySeconds",
	deploymentKind:  "minReadySeconds",
	replicaSetKind:  "minReadySeconds",
	statefulSetKind: "minReadySeconds",
	jobKind:         "backoffLimit",
	serviceKind:     "publishNotReadyAddresses",
}

// tryUpdates returns admission's refusal of an update. It tries rest, which has all but the immutable
// changes, then some change to the spec, then an annotation. It also returns the reply to the first, if that is valid.
func (s *Set) tryUpdates(ctx context.Context, t target, rest *unstructured.Unstructured) (client.Object, error) {
	trial := s.trial()
	reply, err := trial.applyTo(ctx, t, rest)
	if err = unlessInvalid(err); err != nil {
		return nil, err
	}
	tryPatch := func(spec map[string]any) error {
		_, err := trial.patch(ctx, t.live, map[string]any{"annotations": map[string]string{s.Names.appliedAnnotation: "replace"}}, spec)
		return err
	}
	if field, known := changeableFields[s.Kind.GVK.GroupKind()]; known {
		current := valueAt(contentOf(t.live), fields.At("spec", field))
		var changed any = current != true
		if !s.Kind.Is(serviceKind) {
			number, _ := current.(int64)
			changed = number ^ 1
		}
		if err := unlessInvalid(tryPatch(map[string]any{field: changed})); err != nil {
			return nil, err
		}
	}
	return reply, tryPatch(nil)
}

// unlessInvalid drops the refusal of a trial that did not get as far as admission.
func unlessInvalid(err error) error {
	if len(causesOf(err)) > 0 {
		return nil
	}
	return err
}
