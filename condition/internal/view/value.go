package view

import (
	"encoding/json"
	"math"
	"reflect"
	"strconv"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Value is one node of an object's JSON form. The zero Value is an absent or
// null node. Asking a node for what it is not gives the zero answer, so no
// object, however malformed, needs checking first.
type Value struct {
	// A node is either decoded JSON in raw, or a Go value in typed with its shape.
	raw   any
	typed reflect.Value
	shape *shape
}

// Of returns a view of x, which is decoded JSON or any Go value.
func Of(x any) Value {
	switch x.(type) {
	case nil, map[string]any, []any, string, int64, bool, float64:
		return Value{raw: x}
	}
	return ofGo(x)
}

func ofGo(x any) Value {
	v := reflect.ValueOf(x)
	return ofTyped(v, shapeOf(v.Type()))
}

// ofTyped returns a view of a Go value of shape s. It follows pointers and interfaces.
func ofTyped(v reflect.Value, s *shape) Value {
	for v.Kind() == reflect.Pointer {
		if v.IsNil() {
			return Value{}
		}
		v, s = v.Elem(), s.elem
	}
	switch kind := v.Kind(); {
	case s.opaque:
		return ofEncoded(v)
	case kind == reflect.Interface:
		return Of(v.Interface())
	case (kind == reflect.Slice || kind == reflect.Map) && v.IsNil():
		return Value{}
	}
	return Value{typed: v, shape: s}
}

// ofEncoded returns a view of a value whose JSON form only its encoder knows, by encoding and decoding it.
func ofEncoded(v reflect.Value) Value {
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	var decoded any
	data, err := json.Marshal(p.Interface())
	if err != nil || utiljson.Unmarshal(data, &decoded) != nil {
		return Value{}
	}
	return Value{raw: decoded}
}

// Exists reports whether the node is there and not null.
func (v Value) Exists() bool { return v.raw != nil || v.shape != nil }

// Get returns a field of a JSON object.
func (v Value) Get(name string) Value {
	if v.shape == nil {
		m, _ := v.raw.(map[string]any)
		return Of(m[name])
	}
	if f := v.shape.fields[name]; f != nil {
		if child, ok := f.valueIn(v.typed); ok {
			return ofTyped(child, f.shape)
		}
	} else if v.typed.Kind() == reflect.Map {
		return v.mapEntry(name)
	}
	return Value{}
}

// Nested is Get for a caller that wants only lists and objects. It reports a timestamp as absent, which saves
// encoding it.
func (v Value) Nested(name string) Value {
	if v.shape != nil {
		if f := v.shape.fields[name]; f != nil && (f.shape.scalar || f.shape.elem != nil && f.shape.elem.scalar) {
			return Value{}
		}
	}
	return v.Get(name)
}

func (v Value) mapEntry(name string) Value {
	key := reflect.New(v.typed.Type().Key()).Elem()
	key.SetString(name)
	if child := v.typed.MapIndex(key); child.IsValid() {
		return ofTyped(child, v.shape.elem)
	}
	return Value{}
}

// Names yields the field names of a JSON object in no set order. It may
// include names whose value is absent.
func (v Value) Names(yield func(string) bool) {
	switch v.typed.Kind() {
	case reflect.Struct:
		for _, name := range v.shape.names {
			if !yield(name) {
				return
			}
		}
	case reflect.Map:
		for _, key := range v.typed.MapKeys() {
			if !yield(key.String()) {
				return
			}
		}
	default:
		m, _ := v.raw.(map[string]any)
		for name := range m {
			if !yield(name) {
				return
			}
		}
	}
}

// IsObject reports whether the node is a JSON object.
func (v Value) IsObject() bool {
	_, ok := v.raw.(map[string]any)
	return ok || v.typed.Kind() == reflect.Struct || v.typed.Kind() == reflect.Map
}

// Len returns the length of a list.
func (v Value) Len() int {
	if kind := v.typed.Kind(); kind == reflect.Slice || kind == reflect.Array {
		return v.typed.Len()
	}
	list, _ := v.raw.([]any)
	return len(list)
}

// At returns an item of a list; i must be below Len.
func (v Value) At(i int) Value {
	if v.shape != nil {
		return ofTyped(v.typed.Index(i), v.shape.elem)
	}
	return Of(v.raw.([]any)[i])
}

// Items yields the items of a list.
func (v Value) Items(yield func(Value) bool) {
	for i := range v.Len() {
		if !yield(v.At(i)) {
			return
		}
	}
}

// Text returns a string as it is, and a boolean as "true" or "false".
func (v Value) Text() string {
	switch v.typed.Kind() {
	case reflect.String:
		return v.typed.String()
	case reflect.Bool:
		return strconv.FormatBool(v.typed.Bool())
	}
	switch x := v.raw.(type) {
	case string:
		return x
	case bool:
		return strconv.FormatBool(x)
	}
	return ""
}

// IsTrue reports whether the node is the boolean true.
func (v Value) IsTrue() bool { return v.Text() == "true" }

// Number returns a whole number, also one written as a string.
func (v Value) Number() (int64, bool) {
	switch x := v.raw.(type) {
	case int64:
		return x, true
	case float64:
		return wholeNumber(x)
	}
	switch {
	case v.typed.CanInt():
		return v.typed.Int(), true
	case v.typed.CanUint():
		return int64(min(v.typed.Uint(), math.MaxInt64)), true
	case v.typed.CanFloat():
		return wholeNumber(v.typed.Float())
	}
	text := v.Text()
	if text == "" || text[0] > '9' { // ParseInt would allocate an error
		return 0, false
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, false
	}
	return n, true
}

func wholeNumber(f float64) (int64, bool) {
	if f != math.Trunc(f) || math.Abs(f) >= math.MaxInt64 {
		return 0, false
	}
	return int64(f), true
}

// Int returns the number in a field; an absent counter is zero.
func (v Value) Int(name string) int64 { return v.IntOr(name, 0) }

// IntOr returns the number in a field, or fallback if there is none.
func (v Value) IntOr(name string, fallback int64) int64 {
	if n, ok := v.NumberAt(name); ok {
		return n
	}
	return fallback
}

// NumberAt returns the Number of a field. Like Str, it takes a short cut for
// decoded JSON: most of a verdict's time goes into these two.
func (v Value) NumberAt(name string) (int64, bool) {
	m, ok := v.raw.(map[string]any)
	if !ok {
		return v.Get(name).Number()
	}
	switch x := m[name].(type) {
	case nil:
		return 0, false
	case int64:
		return x, true
	default:
		return Of(x).Number()
	}
}

// Str returns the Text of a field.
func (v Value) Str(name string) string {
	if v.shape != nil {
		if f := v.shape.fields[name]; f != nil && f.text {
			return v.typed.Field(f.index[0]).String()
		}
	}
	m, ok := v.raw.(map[string]any)
	if !ok {
		return v.Get(name).Text()
	}
	switch x := m[name].(type) {
	case nil:
		return ""
	case string:
		return x
	default:
		return Of(x).Text()
	}
}

// Behind reports whether v, a status or a condition, was written for an older generation than the given one.
// It also returns v's observedGeneration. A v that has none is not behind.
func (v Value) Behind(generation int64) (observed int64, behind bool) {
	observed, ok := v.NumberAt("observedGeneration")
	return observed, ok && observed < generation
}
