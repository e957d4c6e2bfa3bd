package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// Under OneAtATime a member that has just been changed still has the status of its old spec. Where that
// status names no generation, the change carries an annotation with the generation and the status that
// it found. The member is not ready while its status is the same, and loses the annotation once it is not.

// markChange annotates a body that is about to be applied to live.
func (s *Set) markChange(body *unstructured.Unstructured, live client.Object) {
	// Other built-in kinds name their generation, or have no controller that answers a change.
	if !s.OneAtATime || isBuiltIn(s.Kind) && !s.Kind.Is(podKind) {
		return
	}
	_, isObserved := observedGenerationOf(live)
	earlierMarkHolds := !s.hasReacted(live)
	if isObserved || earlierMarkHolds || !s.dependsOnStatus(live) {
		return
	}
	// With no generation, nothing will show afterwards whether the change was only to the metadata.
	spec := fields.At("spec")
	if live.GetGeneration() > 0 || !fields.Holds(valueAt(body.Object, spec), valueAt(contentOf(live), spec)) {
		annotate(body, s.Names.changedAnnotation, fmt.Sprint(live.GetGeneration(), " ", statusHashOf(live)))
	}
}

// hasReacted reports whether obj's status can be taken to speak of its present spec.
func (s *Set) hasReacted(obj client.Object) bool {
	if observed, isObserved := observedGenerationOf(obj); isObserved {
		return observed >= obj.GetGeneration() || !s.dependsOnStatus(obj)
	}
	var generation int64
	var statusHash string
	if _, err := fmt.Sscan(obj.GetAnnotations()[s.Names.changedAnnotation], &generation, &statusHash); err != nil {
		return true
	}
	specIsUnchanged := generation > 0 && generation == obj.GetGeneration()
	return specIsUnchanged || statusHash != statusHashOf(obj)
}

// noteReaction takes the annotation off, since a later status may be the same as the old one again.
func (s *Set) noteReaction(ctx context.Context, live client.Object) (client.Object, error) {
	if s.DryRun || live.GetAnnotations()[s.Names.changedAnnotation] == "" || !s.hasReacted(live) {
		return live, nil
	}
	return s.patch(ctx, live, map[string]any{"annotations": map[string]*string{s.Names.changedAnnotation: nil}}, nil)
}

// dependsOnStatus reports whether obj has a status, and would not be ready without it.
func (s *Set) dependsOnStatus(obj client.Object) bool {
	if status, _ := wholeContentOf(obj)["status"].(map[string]any); len(status) == 0 {
		return false
	}
	bare, err := s.Kind.Convert(s.objectWith(contentOf(obj), obj))
	if err != nil {
		return true
	}
	verdict, _ := s.readiness(bare)
	return verdict.State != condition.Met
}

// observedGenerationOf returns the newest generation that obj's status or one of its conditions names.
func observedGenerationOf(obj client.Object) (generation int64, found bool) {
	status, _ := wholeContentOf(obj)["status"].(map[string]any)
	conditions, _ := status["conditions"].([]any)
	for _, part := range append(slices.Clip(conditions), status) {
		part, _ := part.(map[string]any)
		observed, _ := part["observedGeneration"].(int64)
		generation = max(generation, observed)
	}
	return generation, generation > 0
}

// statusHashOf also covers when the status was last written, so that one that has changed and changed back differs.
func statusHashOf(obj client.Object) string {
	parts := []any{wholeContentOf(obj)["status"]}
	for _, entry := range obj.GetManagedFields() {
		if entry.Subresource == "status" {
			parts = append(parts, entry.Time)
		}
	}
	encoded, _ := json.Marshal(parts) // It has just been decoded.
	return storedHash(encoded)
}
