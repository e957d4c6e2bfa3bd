package view

import (
	"fmt"
	"maps"
	"math"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Object is a Kubernetes object in any of its Go forms.
type Object struct {
	Value
	// GVK is also known for a typed object without TypeMeta, though the group
	// of a custom one is then UnknownGroup.
	GVK         schema.GroupVersionKind
	Generation  int64
	Terminating bool
	// MetadataOnly means that absent fields may well be there on the server.
	MetadataOnly bool

	source client.Object
}

// IsNil reports whether x is nil, or a nil pointer or func in an interface.
func IsNil(x any) bool {
	v := reflect.ValueOf(x)
	return x == nil || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

// AnyGeneration wraps an object so that its status counts as current, whatever generation it was written for.
type AnyGeneration struct{ client.Object }

// Unmarked removes the [AnyGeneration] wrapper, if obj has one. A user's code must get the object itself.
func Unmarked(obj client.Object) client.Object {
	if wrapped, ok := obj.(AnyGeneration); ok {
		return wrapped.Object
	}
	return obj
}

// Read returns a view of obj. It returns false if obj is nil, which stands for an object that does not exist.
func Read(obj client.Object) (Object, bool) {
	if IsNil(obj) {
		return Object{}, false
	}
	if wrapped, ok := obj.(AnyGeneration); ok {
		o, exists := Read(wrapped.Object)
		o.Generation = math.MinInt64 // no status is behind that, not even one at Flux's default of -1
		return o, exists
	}
	o := Object{source: obj}
	if u, ok := obj.(runtime.Unstructured); ok {
		content := u.UnstructuredContent()
		o.raw = content
		o.GVK = kindOfText(o.Str("apiVersion"), o.Str("kind"))
		metadata := Of(content["metadata"])
		o.Generation = metadata.Int("generation")
		o.Terminating = metadata.Get("deletionTimestamp").Exists()
		return o, true
	}
	t := goTypeOf(obj)
	o.Value, o.GVK = ofTyped(reflect.ValueOf(obj), t.shape), t.gvk
	if o.GVK.Group == UnknownGroup {
		if kind := o.Str("kind"); kind != "" {
			o.GVK = kindOfText(o.Str("apiVersion"), kind)
		}
	}
	o.Generation = obj.GetGeneration()
	o.Terminating = !obj.GetDeletionTimestamp().IsZero()
	_, o.MetadataOnly = obj.(*metav1.PartialObjectMetadata)
	return o, true
}

// Sensitive reports whether the object may be a Secret. No value of such an
// object may be quoted: even its annotations can hold a copy of its data.
func (o *Object) Sensitive() bool {
	return o.GVK.Kind == "Secret" || o.GVK.Kind == "" || o.GVK.Kind == "PartialObjectMetadata" ||
		o.GVK.Group == UnknownGroup && o.Get("data").Exists()
}

// Content returns the object as decoded JSON, which the caller must not change.
func (o *Object) Content() (map[string]any, error) {
	if u, ok := o.source.(runtime.Unstructured); ok {
		return u.UnstructuredContent(), nil
	}
	return o.convert(o.source)
}

// ContentAt is Content for a caller that reads only the named top-level field. The others
// may be empty: converting managedFields alone takes longer than most fields do.
func (o *Object) ContentAt(name string) (map[string]any, error) {
	if o.shape == nil {
		return o.Content()
	}
	f := o.shape.fields[name]
	if f == nil || len(f.index) > 1 {
		return o.Content()
	}
	part := reflect.New(o.typed.Type())
	part.Elem().Field(f.index[0]).Set(o.typed.Field(f.index[0]))
	if content, err := o.convert(part.Interface()); err == nil {
		return content, nil
	}
	return o.Content() // An encoder may refuse another field's zero value.
}

// convert turns a pointer to a value of the object's Go type into decoded JSON. It fills in the kind and
// apiVersion where they are known, as typed objects often lack them.
func (o *Object) convert(typed any) (content map[string]any, err error) {
	defer func() {
		if recover() != nil { // the converter panics on unexported fields
			content, err = nil, fmt.Errorf("%T has a field with no JSON form", o.source)
		}
	}()
	if content, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed); err != nil {
		return nil, err
	}
	if o.GVK.Kind != "" {
		content["kind"] = o.GVK.Kind
	}
	if o.GVK.Group != UnknownGroup {
		content["apiVersion"] = o.GVK.GroupVersion().String()
	}
	return content, nil
}

// CurrentContent is an object's content without the conditions that are for an older generation.
type CurrentContent struct {
	// Content is a shallow copy, which the caller must not change.
	Content map[string]any
	// StaleGeneration is the observedGeneration of one of the conditions that were left out.
	StaleGeneration int64
}

// WithoutStaleConditions leaves the entries that are [Value.Behind] out of content's status.conditions,
// so that a caller can see whether its result depends on them. It returns false if there are none.
func (o *Object) WithoutStaleConditions(content map[string]any) (CurrentContent, bool) {
	status, _ := content["status"].(map[string]any)
	list, _ := status["conditions"].([]any)
	fresh := make([]any, 0, len(list))
	var current CurrentContent
	for _, item := range list {
		if observed, behind := Of(item).Behind(o.Generation); behind {
			current.StaleGeneration = observed
		} else {
			fresh = append(fresh, item)
		}
	}
	if len(fresh) == len(list) {
		return CurrentContent{}, false
	}
	current.Content, status = maps.Clone(content), maps.Clone(status)
	current.Content["status"], status["conditions"] = status, fresh
	return current, true
}
