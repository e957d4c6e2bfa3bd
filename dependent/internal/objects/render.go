package objects

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
)

// serverMetadata is never the author's to apply, though an object that was copied
// from the cluster has it.
var serverMetadata = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
	"deletionGracePeriodSeconds", "managedFields", "selfLink",
}

// render returns the fields that a result of desired asks for, sharing nothing with it.
func render(k inventory.Kind, desired any) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(desired)
	if err != nil {
		return nil, err
	}
	body := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(data, &body.Object); err != nil {
		return nil, err
	}
	_, isUnstructured := desired.(runtime.Unstructured)
	if _, isObject := desired.(client.Object); isObject && !isUnstructured {
		if reflect.TypeOf(desired) != k.GoType {
			return nil, fmt.Errorf("desired returned %T: return %s", desired, k.GoType)
		}
		dropUnset(reflect.ValueOf(desired), body.Object)
	} else if version, name := body.GetAPIVersion(), body.GetKind(); version != "" && version != k.GVK.GroupVersion().String() ||
		name != "" && name != k.GVK.Kind {
		return nil, fmt.Errorf("desired returned a %s %s: return a %s %s", version, name, k.GVK.GroupVersion(), k.GVK.Kind)
	}
	if body.GetName() == "" {
		return nil, errors.New("desired returned an object with no name: set one, as generateName cannot be applied")
	}
	body.SetGroupVersionKind(k.GVK)
	delete(body.Object, "status")
	for _, field := range serverMetadata {
		unstructured.RemoveNestedField(body.Object, "metadata", field)
	}
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(body.Object, "metadata", field); err != nil {
			return nil, fmt.Errorf("desired returned %s that are not all strings: quote their values", field)
		}
	}
	if k.GVK.GroupKind() == secretKind {
		return body, foldStringData(body.Object)
	}
	return body, nil
}

// foldStringData moves a Secret's stringData to data. The API server would do so
// too, but without noting who owns the keys, and so would never remove one.
func foldStringData(secret map[string]any) error {
	plain, _ := secret["stringData"].(map[string]any)
	if len(plain) == 0 {
		return nil
	}
	data, _ := secret["data"].(map[string]any)
	if data == nil {
		data = map[string]any{}
	}
	for key, value := range plain {
		text, ok := value.(string)
		if !ok {
			return fmt.Errorf("desired returned stringData whose %q is not a string: quote it", key)
		}
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	secret["data"] = data
	delete(secret, "stringData")
	return nil
}

// dropUnset removes from encoded, the JSON form of v, what Go wrote only because it
// cannot leave a struct out: `strategy: {}`, `targetPort: 0`, and nulls. Applying
// those would claim fields that the author never set. What is behind a pointer or
// in a collection was set on purpose, like `emptyDir: {}`, and so stays.
func dropUnset(v reflect.Value, encoded any) {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if encoded == nil || !v.IsValid() || encodingOf(v.Type()).isOwn {
		return
	}
	switch encoded := encoded.(type) {
	case []any:
		for i := range min(len(encoded), v.Len()) {
			dropUnset(v.Index(i), encoded[i])
		}
	case map[string]any:
		if v.Kind() == reflect.Struct {
			dropUnsetFields(v, encoded)
			maps.DeleteFunc(encoded, func(_ string, value any) bool { return value == nil })
		} else if v.Type().Key().Kind() == reflect.String {
			for key, value := range v.Seq2() {
				dropUnset(value, encoded[key.String()])
			}
		}
	}
}

func dropUnsetFields(v reflect.Value, encoded map[string]any) {
	for _, field := range encodingOf(v.Type()).fields {
		value := v.Field(field.index)
		if field.name == "" {
			dropUnset(value, encoded)
			continue
		}
		dropUnset(value, encoded[field.name])
		if value.Kind() != reflect.Struct || !field.omitEmpty {
			continue
		}
		inner, isMap := encoded[field.name].(map[string]any)
		if opaque := encodingOf(value.Type()).isOwn; opaque && value.IsZero() || !opaque && isMap && len(inner) == 0 {
			delete(encoded, field.name)
		}
	}
}

// An encoding is how a Go type is written as JSON.
type encoding struct {
	// isOwn is set if the type has an encoder of its own.
	isOwn  bool
	fields []encodedField
}

type encodedField struct {
	index int
	// name is empty for an embedded struct whose fields are written in its place.
	name      string
	omitEmpty bool
}

// encodings has the *encoding of each reflect.Type. Working one out takes longer than
// encoding a value does.
var encodings sync.Map

func encodingOf(t reflect.Type) *encoding {
	if known, ok := encodings.Load(t); ok {
		return known.(*encoding)
	}
	e := &encoding{isOwn: reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]())}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			switch {
			case name == "" && field.Anonymous:
			case !field.IsExported():
				continue
			case name == "":
				name = field.Name
			}
			e.fields = append(e.fields, encodedField{field.Index[0], name, strings.Contains(options, "omitempty")})
		}
	}
	encodings.Store(t, e)
	return e
}
