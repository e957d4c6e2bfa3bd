package status

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

var knownLayouts sync.Map // reflect.Type to *layout

// layout says where a Go type keeps its status fields.
type layout struct {
	// conditions and observed are index paths, or nil for what the type lacks.
	conditions, observed []int
	// entry is nil if the conditions are of type metav1.Condition.
	entry *entryLayout
}

func layoutOf(t reflect.Type) *layout {
	if known, ok := knownLayouts.Load(t); ok {
		return known.(*layout)
	}
	l := &layout{}
	if status, ok := jsonField(t, "status"); ok {
		field, ok := jsonField(status.Type, "conditions")
		if ok && field.Type.Kind() == reflect.Slice && pointee(field.Type.Elem()).Kind() == reflect.Struct {
			l.conditions = slices.Concat(status.Index, field.Index)
			if field.Type.Elem() != listType.Elem() {
				l.entry = entryLayoutOf(field.Type.Elem())
			}
		}
		field, ok = jsonField(status.Type, "observedGeneration")
		if ok && isInteger(field.Type) {
			l.observed = slices.Concat(status.Index, field.Index)
		}
	}
	knownLayouts.Store(t, l)
	return l
}

// jsonField finds the field of a struct that encoding/json would give the name. A field
// that is not in JSON under any name of its own is matched by its Go name.
func jsonField(t reflect.Type, name string) (reflect.StructField, bool) {
	t = pointee(t)
	if t.Kind() != reflect.Struct {
		return reflect.StructField{}, false
	}
	var embedded []reflect.StructField
	for field := range t.Fields() {
		tagged, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case tagged == "" && field.Anonymous:
			embedded = append(embedded, field)
		case field.IsExported() && (tagged == name || tagged == "" && strings.EqualFold(field.Name, name)):
			return field, true
		}
	}
	for _, outer := range embedded {
		canBeFilledIn := outer.IsExported() || outer.Type.Kind() != reflect.Pointer
		if field, ok := jsonField(outer.Type, name); ok && canBeFilledIn {
			field.Index = slices.Concat(outer.Index, field.Index)
			return field, true
		}
	}
	return reflect.StructField{}, false
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func isInteger(t reflect.Type) bool { return reflect.Zero(pointee(t)).CanInt() }

// valueAt returns the value at path, behind any pointer. It is invalid if one is nil.
func valueAt(value reflect.Value, path []int) reflect.Value {
	value = reflect.Indirect(value)
	if path == nil || !value.IsValid() {
		return reflect.Value{}
	}
	field, err := value.FieldByIndexErr(path)
	if err != nil {
		return reflect.Value{}
	}
	return reflect.Indirect(field)
}

// allocateField returns the field at path, and fills in nil pointers on the way to it.
func allocateField(value reflect.Value, path []int) reflect.Value {
	for _, i := range path {
		if value.Kind() == reflect.Pointer && value.IsNil() {
			value.Set(reflect.New(value.Type().Elem()))
		}
		value = reflect.Indirect(value).Field(i)
	}
	return value
}
