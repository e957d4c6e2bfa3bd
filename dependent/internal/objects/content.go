package objects

import (
	"maps"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// wholeContentOf returns an object as JSON values, which must not be changed. It is nil on failure.
// It may lack managedFields, which are most of an object.
func wholeContentOf(obj client.Object) map[string]any {
	if u, ok := obj.(runtime.Unstructured); ok {
		return u.UnstructuredContent()
	}
	shallow := reflect.New(reflect.TypeOf(obj).Elem())
	shallow.Elem().Set(reflect.ValueOf(obj).Elem())
	shallow.Interface().(client.Object).SetManagedFields(nil)
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(shallow.Interface())
	if _, isStatefulSet := obj.(*appsv1.StatefulSet); isStatefulSet {
		// The API server always has these two fields, but protobuf does not carry them.
		claims, _ := valueAt(content, fields.At("spec", "volumeClaimTemplates")).([]any)
		for _, claim := range claims {
			maps.Copy(claim.(map[string]any), map[string]any{"apiVersion": "v1", "kind": claimKind.Kind})
		}
	}
	return content
}

// contentOf returns the part of an object that a field manager can own. Only its top level and
// its metadata are the caller's to change.
func contentOf(obj client.Object) map[string]any {
	content := maps.Clone(wholeContentOf(obj))
	if content == nil {
		return map[string]any{}
	}
	delete(content, "apiVersion")
	delete(content, "kind")
	delete(content, "status")
	if metadata, ok := content["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		for _, field := range serverMetadata {
			delete(metadata, field)
		}
		delete(metadata, "name")
		delete(metadata, "namespace")
		content["metadata"] = metadata
	}
	return content
}

// objectWith returns an object of like's kind and name that has the content.
func (s *Settings) objectWith(content map[string]any, like client.Object) *unstructured.Unstructured {
	obj := (&unstructured.Unstructured{Object: content}).DeepCopy()
	obj.SetGroupVersionKind(s.Kind.GVK)
	obj.SetNamespace(like.GetNamespace())
	obj.SetName(like.GetName())
	return obj
}

// valueAt returns nil if the content lacks the field. The path must lead through no list.
func valueAt(content map[string]any, path fields.Path) any {
	value, _, _ := unstructured.NestedFieldNoCopy(content, path.Names()...)
	return value
}

func (n *Names) isOwnEntry(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == n.workflow && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

// appliedFields returns the fields that the workflow has applied to obj, and nobody has changed since.
func (n *Names) appliedFields(obj client.Object) fields.Set {
	for _, entry := range obj.GetManagedFields() {
		if n.isOwnEntry(entry) {
			return fields.In(entry)
		}
	}
	return nil
}

// merged returns a new map with the entries of both. Those of over win.
func merged(under, over map[string]string) map[string]string {
	all := make(map[string]string, len(under)+len(over))
	maps.Copy(all, under)
	maps.Copy(all, over)
	return all
}

// annotate sets an annotation of body, or removes it if value is empty.
func annotate(body *unstructured.Unstructured, key, value string) {
	if value == "" {
		unstructured.RemoveNestedField(body.Object, "metadata", "annotations", key)
		return
	}
	_ = unstructured.SetNestedField(body.Object, value, "metadata", "annotations", key) // A body has the maps on the way.
}
