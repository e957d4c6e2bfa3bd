// Package kinds has what a workflow knows about kinds of objects: their Go types and JSON values, their
// immutable fields, and the ways of workloads, Jobs and Services. It does no I/O.
package kinds

import (
	"errors"
	"fmt"
	"reflect"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/kubewait/kubewait/internal/kube"
)

// The kinds that have rules of their own.
var (
	Claim       = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	ConfigMap   = schema.GroupKind{Kind: "ConfigMap"}
	CRD         = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	DaemonSet   = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	Deployment  = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	Job         = schema.GroupKind{Group: "batch", Kind: "Job"}
	Namespace   = schema.GroupKind{Kind: "Namespace"}
	Pod         = schema.GroupKind{Kind: "Pod"}
	ReplicaSet  = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	Secret      = schema.GroupKind{Kind: "Secret"}
	Service     = schema.GroupKind{Kind: "Service"}
	StatefulSet = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	Volume      = schema.GroupKind{Kind: "PersistentVolume"}
)

// IsData reports whether deleting an object of the kind loses what no apply can bring back.
func IsData(kind schema.GroupKind) bool { return kind == Claim || ContainsObjects(kind) }

// ContainsObjects reports whether deleting an object of the kind destroys other objects, or their content.
func ContainsObjects(kind schema.GroupKind) bool {
	return kind == Volume || kind == Namespace || kind == CRD
}

// MayGrantAccess reports whether deleting an object of the kind can take away the right to read others.
func MayGrantAccess(kind schema.GroupKind) bool {
	return kind.Group == rbacv1.GroupName || kind == Namespace
}

// Kind is the type of a step's objects, in Kubernetes and in Go. Kinds are comparable.
type Kind struct {
	GVK schema.GroupVersionKind
	// GoType is a pointer to a struct.
	GoType reflect.Type
}

// Of returns the kind of an empty object.
func Of(scheme *runtime.Scheme, prototype client.Object) (Kind, error) {
	value := reflect.ValueOf(prototype)
	if value.Kind() != reflect.Pointer || value.IsNil() {
		return Kind{}, errors.New("the kind is nil: pass an empty object, such as &corev1.ConfigMap{}")
	}
	if _, partial := prototype.(*metav1.PartialObjectMetadata); partial {
		return Kind{}, errors.New("metadata alone cannot show readiness: pass a typed or unstructured object as the kind")
	}
	gvk, err := apiutil.GVKForObject(prototype, scheme)
	if err != nil {
		return Kind{}, fmt.Errorf("add %T to the manager's scheme, or set apiVersion and kind if it is unstructured: %w",
			prototype, err)
	}
	return Kind{GVK: gvk, GoType: value.Type()}, nil
}

// Unstructured returns the kind in the Go type that needs no scheme.
func Unstructured(gvk schema.GroupVersionKind) Kind {
	return Kind{GVK: gvk, GoType: reflect.TypeFor[*unstructured.Unstructured]()}
}

// Is reports whether k is a version of other.
func (k Kind) Is(other schema.GroupKind) bool { return k.GVK.GroupKind() == other }

// IsBuiltIn reports whether the kind is one of Kubernetes' own.
func (k Kind) IsBuiltIn() bool { return clientgoscheme.Scheme.Recognizes(k.GVK) || k.Is(CRD) }

// GoesAtOnce reports whether an object of the kind that has no finalizer is gone when a deletion in the
// background has been accepted.
func (k Kind) GoesAtOnce() bool { return k.IsBuiltIn() && !k.Is(Pod) && !k.Is(Namespace) && !k.Is(CRD) }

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
	if converted, ok := obj.(runtime.Unstructured); ok {
		converted.SetUnstructuredContent(u.Object)
		return obj, nil
	}
	return obj, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, obj)
}

// ObjectWith returns an object of the kind that has a copy of the content, and the name of like.
func (k Kind) ObjectWith(content map[string]any, like client.Object) *unstructured.Unstructured {
	obj := (&unstructured.Unstructured{Object: content}).DeepCopy()
	obj.SetGroupVersionKind(k.GVK)
	obj.SetNamespace(like.GetNamespace())
	obj.SetName(like.GetName())
	return obj
}

// IsDescribedBy reports whether desired may return the type. What an interface or an
// unstructured object contains is checked by [Render].
func (k Kind) IsDescribedBy(desired reflect.Type) bool {
	isConfiguration := desired.Implements(reflect.TypeFor[runtime.ApplyConfiguration]())
	switch desired.Kind() {
	case reflect.Interface:
		return isConfiguration || desired == reflect.TypeFor[client.Object]()
	case reflect.Pointer:
		return desired == k.GoType || isConfiguration && desired.Elem().Name() == k.GVK.Kind+"ApplyConfiguration"
	}
	return false
}
