package status

import (
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	listType   = reflect.TypeFor[[]metav1.Condition]()
	knownPaths sync.Map // reflect.Type to *paths
)

// paths holds the index paths of a type's status fields, or nil for those it lacks.
type paths struct{ conditions, observed []int }

func pathsOf(t reflect.Type) *paths {
	if known, ok := knownPaths.Load(t); ok {
		return known.(*paths)
	}
	p := &paths{}
	if status, ok := fieldNamed(t, "Status"); ok {
		field, ok := fieldNamed(status.Type, "Conditions")
		if ok && field.Type.Kind() == reflect.Slice && field.Type.Elem() == listType.Elem() {
			p.conditions = slices.Concat(status.Index, field.Index)
		}
		field, ok = fieldNamed(status.Type, "ObservedGeneration")
		if ok && pointee(field.Type).Kind() == reflect.Int64 {
			p.observed = slices.Concat(status.Index, field.Index)
		}
	}
	knownPaths.Store(t, p)
	return p
}

func fieldNamed(t reflect.Type, name string) (reflect.StructField, bool) {
	if t = pointee(t); t.Kind() != reflect.Struct {
		return reflect.StructField{}, false
	}
	return t.FieldByName(name)
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// reach returns the field at path, and fills in nil pointers on the way to it.
func reach(value reflect.Value, path []int) reflect.Value {
	for _, i := range path {
		if value.Kind() == reflect.Pointer && value.IsNil() {
			value.Set(reflect.New(value.Type().Elem()))
		}
		value = reflect.Indirect(value).Field(i)
	}
	return value
}

// conditionsAt gives typed access to a field whose type may be a named one.
func conditionsAt(field reflect.Value) *[]metav1.Condition {
	pointer := field.Addr()
	if field.Type() != listType {
		pointer = pointer.Convert(reflect.PointerTo(listType))
	}
	return pointer.Interface().(*[]metav1.Condition)
}
