package objects

import (
	"context"
	"encoding/json"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The API server validates an update before it asks admission, so admission never sees a
// change to an immutable field. This file asks it about the nearest changes that are valid.

// changeableFields has a number or a boolean that the spec of each kind may change.
var changeableFields = map[schema.GroupKind]string{
	{Group: "apps", Kind: "DaemonSet"}:   "minReadySeconds",
	{Group: "apps", Kind: "Deployment"}:  "minReadySeconds",
	{Group: "apps", Kind: "ReplicaSet"}:  "minReadySeconds",
	{Group: "apps", Kind: "StatefulSet"}: "minReadySeconds",
	jobKind:                              "backoffLimit",
	serviceKind:                          "publishNotReadyAddresses",
}

// dryRunUpdates returns admission's refusal of an update to live. It tries what fresh
// changes besides the immutable fields, then some change to the spec, then an annotation.
func (s *Set) dryRunUpdates(ctx context.Context, fresh *unstructured.Unstructured, live client.Object, immutable []cause) error {
	content := decoded(live)
	rest := withLiveValues(fresh, content, immutable)
	rest.SetResourceVersion(live.GetResourceVersion())
	err := s.Kube.Apply(ctx, rest, client.FieldOwner(s.Settings.Names.FieldManager), client.ForceOwnership, client.DryRunAll)
	if err = unlessInvalid(err); err != nil {
		return err
	}
	if field, known := changeableFields[s.Settings.Kind.GVK.GroupKind()]; known {
		current, _, _ := unstructured.NestedFieldNoCopy(content, "spec", field)
		var changed any = current != true
		if !s.Settings.Kind.is(serviceKind) {
			number, _ := current.(int64)
			changed = number ^ 1
		}
		if err := unlessInvalid(s.dryRunPatch(ctx, live, map[string]any{field: changed})); err != nil {
			return err
		}
	}
	return s.dryRunPatch(ctx, live, nil)
}

// withLiveValues returns a copy of fresh in which the immutable fields are as they are now.
func withLiveValues(fresh *unstructured.Unstructured, live map[string]any, immutable []cause) *unstructured.Unstructured {
	rest := fresh.DeepCopy()
	for _, c := range immutable {
		path := strings.Split(c.field, ".")
		unstructured.RemoveNestedField(rest.Object, path...)
		if value, found, _ := unstructured.NestedFieldNoCopy(live, path...); found {
			_ = unstructured.SetNestedField(rest.Object, value, path...) // If this fails, validation refuses the trial.
		}
	}
	return rest
}

// dryRunPatch changes an annotation, and the given fields of the spec.
func (s *Set) dryRunPatch(ctx context.Context, live client.Object, spec map[string]any) error {
	changes := map[string]any{"metadata": map[string]any{
		"resourceVersion": live.GetResourceVersion(),
		"annotations":     map[string]string{s.Settings.Names.appliedAnnotation: "replace"},
	}}
	if spec != nil {
		changes["spec"] = spec
	}
	patch, _ := json.Marshal(changes) // Strings, numbers and booleans always encode.
	return readAgainIfChanged(s.Kube.Patch(ctx, live.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, patch), client.DryRunAll))
}

// unlessInvalid drops the refusal of a trial that did not get as far as admission.
func unlessInvalid(err error) error {
	if len(causesOf(err)) > 0 {
		return nil
	}
	return readAgainIfChanged(err)
}

func readAgainIfChanged(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errReadAgain
	}
	return err
}
