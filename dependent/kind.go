package dependent

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/kubewait/kubewait/waitfor"
)

var (
	jobKind    = schema.GroupKind{Group: "batch", Kind: "Job"}
	secretKind = schema.GroupKind{Kind: "Secret"}
)

// A kind is what a step knows of the type of its objects.
type kind struct {
	gvk    schema.GroupVersionKind
	goType reflect.Type
	waiter *waitfor.Waiter
	// status holds, once known, whether the kind has a status subresource.
	status atomic.Pointer[bool]
	// miss holds the mapper's last refusal, since each one repeats discovery.
	miss atomic.Pointer[mapperMiss]
}

type mapperMiss struct {
	err error
	at  time.Time
}

func kindOf(waiter *waitfor.Waiter, prototype client.Object) (*kind, error) {
	value := reflect.ValueOf(prototype)
	if value.Kind() != reflect.Pointer || value.IsNil() {
		return nil, errors.New("the kind is nil: pass an empty object, such as &corev1.ConfigMap{}")
	}
	if _, partial := prototype.(*metav1.PartialObjectMetadata); partial {
		return nil, errors.New("metadata alone cannot show readiness: pass a typed or unstructured object as the kind")
	}
	gvk, err := apiutil.GVKForObject(prototype, waiter.Client().Scheme())
	if err != nil {
		return nil, fmt.Errorf("add %T to the manager's scheme, or set apiVersion and kind if it is unstructured: %w", prototype, err)
	}
	return &kind{gvk: gvk, goType: value.Type(), waiter: waiter}, nil
}

// accepts checks the type that desired returns. What an interface or an
// unstructured object holds is checked when it is rendered.
func (k *kind) accepts(desired reflect.Type) error {
	configuration := desired.Implements(reflect.TypeFor[runtime.ApplyConfiguration]())
	switch {
	case desired == k.goType,
		desired.Kind() == reflect.Interface && (configuration || desired == reflect.TypeFor[client.Object]()),
		configuration && desired.Kind() == reflect.Pointer && desired.Elem().Name() == k.gvk.Kind+"ApplyConfiguration":
		return nil
	}
	return fmt.Errorf("desired returns %s: return %s, or an apply configuration for %s", desired, k.goType, k.gvk.Kind)
}

func (k *kind) blank() client.Object {
	obj := reflect.New(k.goType.Elem()).Interface().(client.Object)
	if _, ok := obj.(runtime.Unstructured); ok {
		obj.GetObjectKind().SetGroupVersionKind(k.gvk)
	}
	return obj
}

// convert gives u the Go type of the kind.
func (k *kind) convert(u *unstructured.Unstructured) (client.Object, error) {
	obj := k.blank()
	if target, ok := obj.(runtime.Unstructured); ok {
		target.SetUnstructuredContent(u.Object)
		return obj, nil
	}
	return obj, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, obj)
}

func (k *kind) namespaced() (bool, error) {
	if miss := k.miss.Load(); miss != nil && time.Since(miss.at) < time.Second {
		return false, miss.err
	}
	namespaced, err := apiutil.IsGVKNamespaced(k.gvk, k.waiter.Client().RESTMapper())
	switch {
	case !meta.IsNoMatchError(err):
	case k.waiter.Cluster() == nil:
		// The fake client's mapper is empty unless the test supplies one.
		return !builtInClusterKinds[k.gvk.Kind], nil
	default:
		k.miss.Store(&mapperMiss{err, time.Now()})
	}
	return namespaced, err
}

var builtInClusterKinds = map[string]bool{
	"APIService": true, "ClusterRole": true, "ClusterRoleBinding": true, "CSIDriver": true, "CustomResourceDefinition": true,
	"IngressClass": true, "MutatingWebhookConfiguration": true, "Namespace": true, "Node": true, "PersistentVolume": true,
	"PriorityClass": true, "RuntimeClass": true, "StorageClass": true, "ValidatingAdmissionPolicy": true,
	"ValidatingAdmissionPolicyBinding": true, "ValidatingWebhookConfiguration": true,
}

// hasStatus reports whether the kind has a status subresource. obj exists.
func (k *kind) hasStatus(ctx context.Context, obj client.Object) (bool, error) {
	if known := k.status.Load(); known != nil {
		return *known, nil
	}
	c := k.waiter.Cluster()
	if c == nil {
		err := k.waiter.Client().SubResource("status").Get(ctx, obj.DeepCopyObject().(client.Object), k.blank())
		return !apierrors.IsNotFound(err), nil
	}
	// Discovery needs no RBAC, unlike the subresource or the CRD.
	mapping, err := c.GetRESTMapper().RESTMapping(k.gvk.GroupKind(), k.gvk.Version)
	if err != nil {
		return false, err
	}
	api, err := discovery.NewDiscoveryClientForConfigAndClient(c.GetConfig(), c.GetHTTPClient())
	if err != nil {
		return false, err
	}
	served, err := api.ServerResourcesForGroupVersion(k.gvk.GroupVersion().String())
	if err != nil {
		return false, err
	}
	lists := func(name string) bool {
		return slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
	}
	if !lists(mapping.Resource.Resource) {
		return false, fmt.Errorf("the API server's discovery does not list %s yet", mapping.Resource.GroupResource())
	}
	has := lists(mapping.Resource.Resource + "/status")
	k.status.Store(&has)
	return has, nil
}

func describe(k *kind, key client.ObjectKey) string { return describeAs(k.gvk.Kind, key) }

func describeAs(kind string, key client.ObjectKey) string {
	return kind + " " + strings.TrimPrefix(key.String(), "/")
}
