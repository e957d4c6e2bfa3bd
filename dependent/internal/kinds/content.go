package kinds

import (
	"maps"
	"reflect"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// serverMetadata is never the author's to apply, though an object that was copied
// from the cluster has it.
var serverMetadata = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
	"deletionGracePeriodSeconds", "managedFields", "selfLink",
}

// Protobuf has the generated encoder and decoder of a built-in kind.
type Protobuf interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// AsProtobuf reports false for a value that is not a pointer to a type of k8s.io/api. Other types
// may only have inherited the methods from their metadata.
func AsProtobuf(value any) (Protobuf, bool) {
	message, ok := value.(Protobuf)
	t := reflect.TypeOf(value)
	return message, ok && t.Kind() == reflect.Pointer && strings.HasPrefix(t.Elem().PkgPath(), "k8s.io/api/")
}

// WholeContent returns an object as JSON values, which must not be changed. It is nil on failure.
// It may lack managedFields, which are most of an object.
func WholeContent(obj client.Object) map[string]any {
	if u, ok := obj.(runtime.Unstructured); ok {
		return u.UnstructuredContent()
	}
	shallow := shallowCopy(obj)
	shallow.SetManagedFields(nil)
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(shallow)
	if _, isStatefulSet := obj.(*appsv1.StatefulSet); isStatefulSet {
		// The API server always has these two fields, but protobuf does not carry them.
		claims, _ := fields.At("spec", "volumeClaimTemplates").ValueIn(content).([]any)
		for _, claim := range claims {
			maps.Copy(claim.(map[string]any), map[string]any{"apiVersion": "v1", "kind": Claim.Kind})
		}
	}
	return content
}

// Content returns the part of an object that a field manager can own. Only its top level and
// its metadata are the caller's to change.
func Content(obj client.Object) map[string]any {
	bare := WithoutStatus(obj)
	bare.SetCreationTimestamp(metav1.Time{}) // Times are slow to convert.
	content := WholeContent(bare)
	if content == nil {
		return map[string]any{}
	}
	delete(content, "apiVersion")
	delete(content, "kind")
	delete(content, "status")
	metadata, _ := content["metadata"].(map[string]any)
	for _, field := range serverMetadata {
		delete(metadata, field)
	}
	delete(metadata, "name")
	delete(metadata, "namespace")
	return content
}

// WithoutStatus returns obj less all that a write to its status changes. The two share
// all but their top level and their metadata's.
func WithoutStatus(obj client.Object) client.Object {
	bare := shallowCopy(obj)
	if u, ok := obj.(runtime.Unstructured); ok {
		content := maps.Clone(u.UnstructuredContent())
		if metadata, ok := content["metadata"].(map[string]any); ok {
			content["metadata"] = maps.Clone(metadata)
		}
		delete(content, "status")
		bare = &unstructured.Unstructured{Object: content}
	} else {
		value := reflect.ValueOf(bare).Elem()
		for _, field := range encodingOf(value.Type()).fields {
			if field.name == "status" {
				value.Field(field.index).SetZero()
			}
		}
	}
	bare.SetManagedFields(nil)
	bare.SetResourceVersion("")
	bare.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{}) // The items of a list lack it.
	return bare
}

func shallowCopy(obj client.Object) client.Object {
	shallow := reflect.New(reflect.TypeOf(obj).Elem())
	shallow.Elem().Set(reflect.ValueOf(obj).Elem())
	return shallow.Interface().(client.Object)
}
