package inventory

import (
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// Kind is the type of a step's objects, in Kubernetes and in Go. Kinds are comparable.
type Kind struct {
	GVK schema.GroupVersionKind
	// GoType is a pointer to a struct.
	GoType reflect.Type
}

// Unstructured returns the kind in the Go type that needs no scheme.
func Unstructured(gvk schema.GroupVersionKind) Kind {
	return Kind{GVK: gvk, GoType: reflect.TypeFor[*unstructured.Unstructured]()}
}

// Is reports whether k is a version of other.
func (k Kind) Is(other schema.GroupKind) bool { return k.GVK.GroupKind() == other }

// Describe names an object for a message, as "Secret shop/login".
func (k Kind) Describe(key client.ObjectKey) string { return kube.Describe(k.GVK.Kind, key) }

// Blank returns an object that has only its kind.
func (k Kind) Blank() client.Object {
	obj := reflect.New(k.GoType.Elem()).Interface().(client.Object)
	obj.GetObjectKind().SetGroupVersionKind(k.GVK)
	return obj
}

// Convert gives u the Go type of the kind. The two may share content.
func (k Kind) Convert(u *unstructured.Unstructured) (client.Object, error) {
	obj := k.Blank()
	if target, ok := obj.(runtime.Unstructured); ok {
		target.SetUnstructuredContent(u.Object)
		return obj, nil
	}
	return obj, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, obj)
}
