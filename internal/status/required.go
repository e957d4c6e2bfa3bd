package status

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A patch has only what changed, so the first one to a status lacks the fields that the
// CRD requires. Only the API server knows which those are. It is asked once for each
// kind, by way of a refused patch.

// learnRequired notes the fields that err says are required, and counts them. isNew is
// set if the patch, which was made for the schema sentFor, did not know of one.
func (d *Draft) learnRequired(err error, sentFor schema) (count int, isNew bool) {
	add := func(known *[]string, sent []string, name string) {
		count++
		isNew = isNew || !slices.Contains(sent, name)
		if !slices.Contains(*known, name) {
			*known = append(slices.Clip(*known), name)
		}
	}
	d.store.learn(d.owner, func(s *schema) {
		for _, cause := range invalidFields(err) {
			if cause.Type != metav1.CauseTypeFieldValueRequired {
				continue
			}
			path := strings.TrimPrefix(cause.Field, "status.") // Kubernetes 1.30 leaves that out.
			switch _, inEntry, isInList := strings.Cut(path, "]."); {
			case !isInList:
				add(&s.required, sentFor.required, path)
			case slices.Contains(changeTimes, inEntry):
				add(&s.changeTimes, sentFor.changeTimes, inEntry)
			}
		}
	})
	return count, isNew
}

// addRequired adds the required fields to the status patch. Each gets the value that is
// stored, else the caller's, else its type's zero, as a plain status update would send.
func (d *Draft) addRequired(patch map[string]any, base client.Object) {
	required := d.store.schemaOf(d.owner).required
	if len(required) == 0 {
		return
	}
	stored, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(base)
	callers, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(d.owner)
	for _, name := range required {
		path := strings.Split("status."+name, ".")
		if value, _, _ := unstructured.NestedFieldNoCopy(patch, path[1:]...); value != nil {
			continue
		}
		value := zeroAt(reflect.TypeOf(base), path)
		if _, isObject := value.(map[string]any); !isObject { // Its own required fields follow.
			for _, content := range []map[string]any{callers, stored} {
				if set, _, _ := unstructured.NestedFieldNoCopy(content, path...); set != nil && !reflect.ValueOf(set).IsZero() {
					value = set
				}
			}
		}
		if value != nil {
			_ = unstructured.SetNestedField(patch, value, path[1:]...) // If this fails, the API server names the field.
		}
	}
}

// zeroAt returns the JSON of an empty value for the field at path, or nil if there is none.
func zeroAt(t reflect.Type, path []string) any {
	for _, name := range path {
		field, ok := jsonField(t, name)
		if !ok {
			return nil
		}
		t = field.Type
	}
	switch zero := reflect.Zero(pointee(t)); {
	case zero.CanInt(), zero.CanUint(), zero.CanFloat():
		return int64(0)
	case zero.Kind() == reflect.Bool:
		return false
	case zero.Kind() == reflect.String:
		return ""
	case zero.Kind() == reflect.Slice:
		return []any{}
	case zero.Kind() == reflect.Map, zero.Kind() == reflect.Struct && !encodesItself(zero.Type()):
		return map[string]any{}
	}
	return nil
}

func encodesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]())
}
