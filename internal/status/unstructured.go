package status

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// unstructuredConditions is lenient about each entry, because other
// controllers' conditions may have any shape.
func unstructuredConditions(obj runtime.Unstructured) ([]metav1.Condition, error) {
	value, _, err := unstructured.NestedFieldNoCopy(obj.UnstructuredContent(), "status", "conditions")
	entries, isList := value.([]any)
	if err != nil || value != nil && !isList {
		return nil, fmt.Errorf("status.conditions of %s is not a list: make it a list of metav1.Condition, or %s",
			obj.GetObjectKind().GroupVersionKind().Kind, otherStoreAdvice)
	}
	list := make([]metav1.Condition, len(entries))
	for i, entry := range entries {
		fields, _ := entry.(map[string]any)
		generation, _ := fields["observedGeneration"].(int64)
		changed, _ := time.Parse(time.RFC3339, stringField(entry, "lastTransitionTime"))
		list[i] = metav1.Condition{
			Type:               stringField(entry, "type"),
			Status:             metav1.ConditionStatus(stringField(entry, "status")),
			Reason:             stringField(entry, "reason"),
			Message:            stringField(entry, "message"),
			ObservedGeneration: generation,
			LastTransitionTime: metav1.NewTime(changed),
		}
	}
	return list, nil
}

// applyUnstructured keeps the fields that are unknown to us, in every entry.
func (e Edit) applyUnstructured(obj runtime.Unstructured, conditions []metav1.Condition) error {
	status, _ := obj.UnstructuredContent()["status"].(map[string]any)
	entries, _ := status["conditions"].([]any)
	entries, err := merge(entries, conditions, e.Changes, func(old any, c metav1.Condition) (any, error) {
		fields, _ := old.(map[string]any)
		return entryFields(fields, c, e.ChangeTimes, e.Now), nil
	})
	setStatusField(obj, "conditions", entries)
	return err
}

func stringField(entry any, name string) string {
	fields, _ := entry.(map[string]any)
	value, _ := fields[name].(string)
	return value
}

func isUnstructured(obj runtime.Object) bool {
	_, is := obj.(runtime.Unstructured)
	return is
}
