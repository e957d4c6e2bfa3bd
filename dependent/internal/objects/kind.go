package objects

import (
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/kubewait/kubewait/internal/kube"
)

var (
	jobKind     = schema.GroupKind{Group: "batch", Kind: "Job"}
	secretKind  = schema.GroupKind{Kind: "Secret"}
	serviceKind = schema.GroupKind{Kind: "Service"}
)

// Kind is the type of a step's objects, in Kubernetes and in Go.
type Kind struct {
	GVK    schema.GroupVersionKind
	goType reflect.Type
}

// KindOf returns the kind of prototype, and checks that desired's type can describe it.
func KindOf(scheme *runtime.Scheme, prototype client.Object, desired reflect.Type) (*Kind, error) {
	value := reflect.ValueOf(prototype)
	if value.Kind() != reflect.Pointer || value.IsNil() {
		return nil, errors.New("the kind is nil: pass an empty object, such as &corev1.ConfigMap{}")
	}
	if _, partial := prototype.(*metav1.PartialObjectMetadata); partial {
		return nil, errors.New("metadata alone cannot show readiness: pass a typed or unstructured object as the kind")
	}
	gvk, err := apiutil.GVKForObject(prototype, scheme)
	if err != nil {
		return nil, fmt.Errorf("add %T to the manager's scheme, or set apiVersion and kind if it is unstructured: %w", prototype, err)
	}
	k := &Kind{GVK: gvk, goType: value.Type()}
	if !k.accepts(desired) {
		return nil, fmt.Errorf("desired returns %s: return %s, or an apply configuration for %s", desired, k.goType, gvk.Kind)
	}
	return k, nil
}

// accepts checks the type that desired returns. What an interface or an
// unstructured object holds is checked when it is rendered.
func (k *Kind) accepts(desired reflect.Type) bool {
	isConfiguration := desired.Implements(reflect.TypeFor[runtime.ApplyConfiguration]())
	switch desired.Kind() {
	case reflect.Interface:
		return isConfiguration || desired == reflect.TypeFor[client.Object]()
	case reflect.Pointer:
		return desired == k.goType || isConfiguration && desired.Elem().Name() == k.GVK.Kind+"ApplyConfiguration"
	}
	return false
}

func (k *Kind) is(other schema.GroupKind) bool { return k.GVK.GroupKind() == other }

func (k *Kind) describe(key client.ObjectKey) string { return kube.Describe(k.GVK.Kind, key) }

func (k *Kind) blank() client.Object {
	obj := reflect.New(k.goType.Elem()).Interface().(client.Object)
	if _, ok := obj.(runtime.Unstructured); ok {
		obj.GetObjectKind().SetGroupVersionKind(k.GVK)
	}
	return obj
}

// convert gives u the Go type of the kind.
func (k *Kind) convert(u *unstructured.Unstructured) (client.Object, error) {
	obj := k.blank()
	if target, ok := obj.(runtime.Unstructured); ok {
		target.SetUnstructuredContent(u.Object)
		return obj, nil
	}
	return obj, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, obj)
}
