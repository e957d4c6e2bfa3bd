package status

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/suffix"
	"github.com/kubewait/kubewait/internal/text"
)

// Annotation holds the waits of an owner under ToAnnotation. All waiters share it, as
// they share the list of conditions: each changes its own names, under an optimistic lock.
const Annotation = "kubewait/waits"

const (
	// maxAnnotatedText is how much of a wait's text is stored, in bytes.
	maxAnnotatedText = 256
	// maxAnnotation is half of what the API server allows for all annotations of an object.
	maxAnnotation = 128 << 10
)

// annotation is the JSON of [Annotation].
type annotation struct {
	// UID is the owner's. A copy of an object takes its annotations along, but not its waits.
	UID types.UID `json:"uid,omitempty"`
	// OwnGenerations counts the generations that the library's writes have made.
	// A Deployment gets one with each change to an annotation.
	OwnGenerations int64 `json:"ownGenerations,omitempty"`
	// Spec is the last generation that a Deployment's waits have followed. SpecBegan is the Deployment's own
	// generation when that began.
	Spec      int64              `json:"spec,omitempty"`
	SpecBegan int64              `json:"specBegan,omitempty"`
	Waits     []metav1.Condition `json:"waits,omitempty"`
}

// annotationOf parses the owner's annotation. One that is garbled, or was copied from another object, reads as
// empty.
func annotationOf(obj client.Object) annotation {
	var parsed annotation
	value := obj.GetAnnotations()[Annotation]
	if value == "" || json.Unmarshal([]byte(value), &parsed) != nil || parsed.UID != obj.GetUID() {
		return annotation{UID: obj.GetUID()}
	}
	return parsed
}

// Generation returns obj's generation, less those that only the writes of its waits have caused.
func Generation(obj client.Object) int64 { return annotationOf(obj).generationOf(obj) }

func (a annotation) generationOf(obj client.Object) int64 {
	if a.OwnGenerations < 0 || a.OwnGenerations >= obj.GetGeneration() {
		return obj.GetGeneration()
	}
	return obj.GetGeneration() - a.OwnGenerations
}

// HasSpecOf reports whether obj has the generation, or has left it only by the writes of its waits.
func HasSpecOf(obj client.Object, generation int64) bool {
	return annotationOf(obj).specBeganIn(obj) <= generation && generation <= obj.GetGeneration()
}

// specBeganIn returns the generation that obj had when it got its present spec.
func (a annotation) specBeganIn(obj client.Object) int64 {
	switch {
	case a.SpecBegan == 0: // Format 3 did not say, so this is the earliest that it can have been.
		return a.generationOf(obj)
	case a.Spec == a.generationOf(obj):
		return min(a.SpecBegan, obj.GetGeneration())
	}
	return obj.GetGeneration()
}

// annotated returns a wait's condition as the annotation holds it.
func annotated(c metav1.Condition) metav1.Condition {
	if len(c.Message) > maxAnnotatedText {
		body, fields := suffix.Split(c.Message)
		c.Message = suffix.Join(text.Clip(body, maxAnnotatedText), fields)
	}
	return c
}

// wasWrittenByAWait reports whether a wait left c in the status before it moved to the annotation. Otherwise c is
// the author's own condition of that name. moved is the annotation's entry, if any.
func wasWrittenByAWait(c, moved metav1.Condition) bool {
	if state := decide.Parse(c, 0); !state.Since.IsZero() {
		return true
	}
	if moved.Type != "" {
		return Same(annotated(c), moved)
	}
	return slices.Contains([]string{decide.Met, decide.Failed, "Blocked", "Deleted"}, c.Reason)
}

// saveAnnotationLocked patches the annotation with the changes, under an optimistic lock.
func (d *Draft) saveAnnotationLocked(ctx context.Context, changes []Change) error {
	base, err := d.persistedLocked(ctx)
	if err != nil {
		return err
	}
	next := annotationOf(base)
	next.Waits, _ = merge(next.Waits, next.Waits, changes, standardEntry)
	gvk, _ := d.store.Kube.GVK(base)
	if gvk == appsv1.SchemeGroupVersion.WithKind("Deployment") && d.store.Kube.Cluster() != nil {
		next.Spec, next.SpecBegan = d.generation, min(next.specBeganIn(base), d.ownerGeneration)
		next.OwnGenerations = base.GetGeneration() + 1 - d.generation
	}
	var value *string // Null removes the annotation.
	if len(next.Waits) > 0 || next.OwnGenerations > 0 {
		encoded, _ := json.Marshal(next) // These types always encode.
		if len(encoded) > maxAnnotation {
			return fmt.Errorf("the %d waits of %s do not fit in the %d KiB of annotation %s: give waits constant names, "+
				"and drop those that no longer apply with Pass.Remove", len(next.Waits), d.describeOwner(), maxAnnotation>>10,
				Annotation)
		}
		value = new(string(encoded))
	}
	body, _ := json.Marshal(map[string]any{"metadata": map[string]any{
		"resourceVersion": base.GetResourceVersion(), "annotations": map[string]*string{Annotation: value},
	}})
	reply := kube.Blank(base)
	reply.SetNamespace(base.GetNamespace())
	reply.SetName(base.GetName())
	switch err := d.store.Kube.PatchOwner(ctx, reply, client.RawPatch(types.MergePatchType, body)); {
	case apierrors.IsNotFound(err):
		return ErrOwnerGone
	case err != nil:
		d.memory.writeFailed(base.GetResourceVersion(), err)
		return fmt.Errorf("saving annotation %s of %s: %w", Annotation, d.describeOwner(), err)
	}
	d.hasUncountedGeneration = false
	return d.takeReplyLocked(reply)
}

// copyAnnotation gives to the annotation and the generation of from. It replaces the map instead of writing into
// it, as a cache may share it.
func copyAnnotation(to, from client.Object) {
	value := from.GetAnnotations()[Annotation]
	if value == to.GetAnnotations()[Annotation] {
		return
	}
	annotations := map[string]string{}
	maps.Copy(annotations, to.GetAnnotations())
	delete(annotations, Annotation)
	if value != "" {
		annotations[Annotation] = value
	}
	to.SetAnnotations(annotations)
	to.SetGeneration(from.GetGeneration())
}
