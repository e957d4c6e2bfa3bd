package status

import (
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Observed returns obj's status.observedGeneration, and reports whether its type
// has room for one. An unstructured object always has.
func Observed(obj client.Object) (generation int64, has bool) {
	if u, ok := obj.(runtime.Unstructured); ok {
		generation, _, _ = unstructured.NestedInt64(u.UnstructuredContent(), "status", "observedGeneration")
		return generation, true
	}
	value := reflect.ValueOf(obj).Elem()
	path := layoutOf(value.Type()).observed
	if path == nil {
		return 0, false
	}
	if field := valueAt(value, path); field.IsValid() {
		generation = field.Int()
	}
	return generation, true
}

// SetObserved sets obj's status.observedGeneration, if its type has room for one.
func SetObserved(obj client.Object, generation int64) {
	if u, ok := obj.(runtime.Unstructured); ok {
		setStatusField(u, "observedGeneration", generation)
		return
	}
	value := reflect.ValueOf(obj).Elem()
	if path := layoutOf(value.Type()).observed; path != nil {
		field := allocateField(value, path)
		if field.Kind() == reflect.Pointer {
			field.Set(reflect.New(field.Type().Elem()))
		}
		reflect.Indirect(field).SetInt(generation)
	}
}

// setStatusField sets one field of an unstructured status. It replaces the status instead of writing into it, as a
// cache may share it.
func setStatusField[T int64 | []any](obj runtime.Unstructured, name string, value T) {
	content := obj.UnstructuredContent()
	old, _ := content["status"].(map[string]any)
	status := map[string]any{}
	maps.Copy(status, old)
	status[name] = value
	content["status"] = status
	obj.SetUnstructuredContent(content)
}
