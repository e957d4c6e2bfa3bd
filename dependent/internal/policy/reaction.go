package policy

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
)

// AfterReaction is the [apply.Judge] of a step with OneAtATime. It finds an object ready only once its
// controller has reacted to the last change, since until then it has the status of its old spec.
//
// Where that status names no generation, the change carries an annotation with the generation and the status that
// it found. The object is not ready while its status is the same.
type AfterReaction struct {
	Settings *apply.Settings
	Names    *marks.Names
}

// Judge implements [apply.Judge].
func (r AfterReaction) Judge(ctx context.Context, obj client.Object) (condition.Verdict, error) {
	verdict, err := r.Settings.Readiness.Judge(ctx, obj)
	// An object that is ready only by existing has no controller to wait for.
	if verdict.State == condition.Met && !r.hasReacted(obj) && r.Settings.Readiness.IsMet(obj) {
		return apply.Pending("its controller has not reacted to the change: its status is as it was"), nil
	}
	return verdict, err
}

// markChange annotates a body that is about to be applied to live.
func (r AfterReaction) markChange(body *unstructured.Unstructured, live client.Object) {
	// Other built-in kinds name their generation, or have no controller that answers a change.
	if kind := r.Settings.Kind; kind.IsBuiltIn() && !kind.Is(kinds.Pod) {
		return
	}
	_, isObserved := observedGenerationOf(live)
	earlierMarkStands := !r.hasReacted(live)
	if isObserved || earlierMarkStands || !r.dependsOnStatus(live) {
		return
	}
	// With no generation, nothing will show afterwards whether the change was only to the metadata.
	if live.GetGeneration() > 0 || !fields.Contains(kinds.Content(live)["spec"], body.Object["spec"]) {
		marks.Annotate(body, r.Names.Changed, fmt.Sprint(live.GetGeneration(), " ", statusHashOf(live)))
	}
}

// hasReacted reports whether obj's status can be taken to speak of its present spec.
func (r AfterReaction) hasReacted(obj client.Object) bool {
	if observed, isObserved := observedGenerationOf(obj); isObserved {
		return observed >= obj.GetGeneration() || !r.dependsOnStatus(obj)
	}
	var generation int64
	var statusHash string
	if _, err := fmt.Sscan(obj.GetAnnotations()[r.Names.Changed], &generation, &statusHash); err != nil {
		return true
	}
	specIsUnchanged := generation > 0 && generation == obj.GetGeneration()
	return specIsUnchanged || statusHash != statusHashOf(obj)
}

// dependsOnStatus reports whether obj has a status, and would not be ready without it.
func (r AfterReaction) dependsOnStatus(obj client.Object) bool {
	if status, _ := kinds.WholeContent(obj)["status"].(map[string]any); len(status) == 0 {
		return false
	}
	kind := r.Settings.Kind
	bare, err := kind.Convert(kind.ObjectWith(kinds.Content(obj), obj))
	return err != nil || !r.Settings.Readiness.IsMet(bare)
}

// observedGenerationOf returns the newest generation that obj's status or one of its conditions names.
func observedGenerationOf(obj client.Object) (generation int64, found bool) {
	status, _ := kinds.WholeContent(obj)["status"].(map[string]any)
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
	parts := []any{kinds.WholeContent(obj)["status"]}
	for _, entry := range obj.GetManagedFields() {
		if entry.Subresource == "status" {
			parts = append(parts, entry.Time)
		}
	}
	encoded, _ := json.Marshal(parts) // It has just been decoded.
	return marks.Hash(encoded)
}
