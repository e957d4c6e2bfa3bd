package objects

import (
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
)

var (
	claimKind       = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	configMapKind   = schema.GroupKind{Kind: "ConfigMap"}
	crdKind         = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	daemonSetKind   = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	deploymentKind  = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	jobKind         = schema.GroupKind{Group: "batch", Kind: "Job"}
	podKind         = schema.GroupKind{Kind: "Pod"}
	replicaSetKind  = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	secretKind      = schema.GroupKind{Kind: "Secret"}
	serviceKind     = schema.GroupKind{Kind: "Service"}
	statefulSetKind = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
)

// KindOf returns the kind of prototype, and checks that desired's type can describe it.
func KindOf(scheme *runtime.Scheme, prototype client.Object, desired reflect.Type) (inventory.Kind, error) {
	value := reflect.ValueOf(prototype)
	if value.Kind() != reflect.Pointer || value.IsNil() {
		return inventory.Kind{}, errors.New("the kind is nil: pass an empty object, such as &corev1.ConfigMap{}")
	}
	if _, partial := prototype.(*metav1.PartialObjectMetadata); partial {
		return inventory.Kind{}, errors.New("metadata alone cannot show readiness: pass a typed or unstructured object as the kind")
	}
	gvk, err := apiutil.GVKForObject(prototype, scheme)
	if err != nil {
		return inventory.Kind{}, fmt.Errorf("add %T to the manager's scheme, or set apiVersion and kind if it is unstructured: %w", prototype, err)
	}
	k := inventory.Kind{GVK: gvk, GoType: value.Type()}
	if !canDescribe(desired, k) {
		return k, fmt.Errorf("desired returns %s: return %s, or an apply configuration for %s", desired, k.GoType, gvk.Kind)
	}
	return k, nil
}

// canDescribe checks the type that desired returns. What an interface or an
// unstructured object holds is checked when it is rendered.
func canDescribe(desired reflect.Type, k inventory.Kind) bool {
	isConfiguration := desired.Implements(reflect.TypeFor[runtime.ApplyConfiguration]())
	switch desired.Kind() {
	case reflect.Interface:
		return isConfiguration || desired == reflect.TypeFor[client.Object]()
	case reflect.Pointer:
		return desired == k.GoType || isConfiguration && desired.Elem().Name() == k.GVK.Kind+"ApplyConfiguration"
	}
	return false
}

func isBuiltIn(k inventory.Kind) bool {
	return clientgoscheme.Scheme.Recognizes(k.GVK) || k.Is(crdKind)
}
