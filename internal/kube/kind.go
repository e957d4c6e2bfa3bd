package kube

import (
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Representation is a kind as one Go type. Typed, unstructured and metadata-only
// objects of a kind have separate informers.
type Representation struct {
	goType reflect.Type
	gvk    schema.GroupVersionKind
}

// RepresentationOf returns the Representation of an object or list. It needs no scheme.
func RepresentationOf(obj runtime.Object) Representation {
	r := Representation{goType: reflect.TypeOf(obj)}
	switch obj.(type) {
	case runtime.Unstructured, *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		r.gvk = obj.GetObjectKind().GroupVersionKind()
	}
	return r
}

// Blank returns an empty object or list of the same representation as obj.
func Blank[T runtime.Object](obj T) T {
	r := RepresentationOf(obj)
	blank := reflect.New(r.goType.Elem()).Interface().(T)
	if !r.gvk.Empty() {
		blank.GetObjectKind().SetGroupVersionKind(r.gvk)
	}
	return blank
}

// Assign overwrites one object with another of the same type.
func Assign(to, from runtime.Object) {
	reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem())
}

// GVK returns the kind of an object, or of a list's items.
func (c *Client) GVK(obj runtime.Object) (schema.GroupVersionKind, error) {
	gvk, err := apiutil.GVKForObject(obj, c.Scheme())
	if err != nil {
		return gvk, Misconfigured("cannot tell the kind of %T: add the type to the manager's scheme, "+
			"or set apiVersion and kind on an unstructured or metadata-only object: %w", obj, err)
	}
	if _, isList := obj.(client.ObjectList); isList && meta.IsListType(obj) {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	return gvk, nil
}

// KindName names the kind of an object, or of a list's items, for a message.
func (c *Client) KindName(obj runtime.Object) string {
	if o, ok := obj.(client.Object); ok {
		if kind := o.GetObjectKind().GroupVersionKind().Kind; kind != "" {
			return kind
		}
	}
	gvk, err := c.GVK(obj)
	if err != nil {
		return fmt.Sprintf("%T", obj)
	}
	return gvk.Kind
}

// Describe names an object for a message, as "Secret shop/login".
func Describe(kind string, key client.ObjectKey) string {
	if key.Namespace == "" {
		return kind + " " + key.Name
	}
	return kind + " " + key.Namespace + "/" + key.Name
}

// BlankItem returns an empty object in the representation of the list's items.
func (c *Client) BlankItem(list client.ObjectList) (client.Object, error) {
	gvk, err := c.GVK(list)
	if err != nil {
		return nil, err
	}
	switch list.(type) {
	case runtime.Unstructured:
		return WithKind(&unstructured.Unstructured{}, gvk), nil
	case *metav1.PartialObjectMetadataList:
		return WithKind(&metav1.PartialObjectMetadata{}, gvk), nil
	}
	return newTyped[client.Object](c.Scheme(), gvk)
}

// BlankList returns an empty list of objects like obj, whose kind is gvk.
func (c *Client) BlankList(obj client.Object, gvk schema.GroupVersionKind) (client.ObjectList, error) {
	gvk.Kind += "List"
	switch obj.(type) {
	case runtime.Unstructured:
		return WithKind(&unstructured.UnstructuredList{}, gvk), nil
	case *metav1.PartialObjectMetadata:
		return WithKind(&metav1.PartialObjectMetadataList{}, gvk), nil
	}
	return newTyped[client.ObjectList](c.Scheme(), gvk)
}

// newTyped returns an empty object of the scheme's Go type for gvk.
func newTyped[T runtime.Object](scheme *runtime.Scheme, gvk schema.GroupVersionKind) (T, error) {
	made, _ := scheme.New(gvk)
	typed, ok := made.(T)
	if !ok {
		return typed, Misconfigured("add the type of %s to the manager's scheme", gvk)
	}
	return typed, nil
}

// WithKind sets the kind of obj, and returns obj.
func WithKind[T runtime.Object](obj T, gvk schema.GroupVersionKind) T {
	obj.GetObjectKind().SetGroupVersionKind(gvk)
	return obj
}

// Items returns the objects of a list. They are not copies, so a change to one shows in the list.
func Items(list client.ObjectList) ([]client.Object, error) {
	items := make([]client.Object, 0, meta.LenList(list))
	err := meta.EachListItem(list, func(item runtime.Object) error {
		obj, ok := item.(client.Object)
		if !ok {
			return fmt.Errorf("the list's items are of type %T: pass a list of Kubernetes objects", item)
		}
		items = append(items, obj)
		return nil
	})
	return items, err
}
