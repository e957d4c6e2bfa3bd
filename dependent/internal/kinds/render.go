package kinds

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Render returns the fields that a result of desired asks for, sharing nothing with it.
func Render(k Kind, desired any) (*unstructured.Unstructured, error) {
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
	} else if err := checkKind(k, body); err != nil {
		return nil, err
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
	if k.Is(Secret) {
		return body, foldStringData(body.Object)
	}
	return body, nil
}

// checkKind allows a body to leave out its apiVersion and kind.
func checkKind(k Kind, body *unstructured.Unstructured) error {
	version, name := body.GetAPIVersion(), body.GetKind()
	if version != "" && version != k.GVK.GroupVersion().String() || name != "" && name != k.GVK.Kind {
		return fmt.Errorf("desired returned a %s %s: return a %s %s", version, name, k.GVK.GroupVersion(), k.GVK.Kind)
	}
	return nil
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
		opaque := encodingOf(value.Type()).isOwn
		if opaque && value.IsZero() || !opaque && isMap && len(inner) == 0 {
			delete(encoded, field.name)
		}
	}
}
