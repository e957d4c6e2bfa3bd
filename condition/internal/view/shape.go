package view

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// shape is how a Go type appears in JSON, worked out once per type.
type shape struct {
	fields map[string]*field // of a struct
	names  []string          // the keys of fields
	elem   *shape            // of a pointer, slice, array or map
	opaque bool              // only its encoder knows how it appears
	scalar bool              // opaque, but known to be no list or object
}

// field is one JSON field of a struct.
type field struct {
	index               []int // as for reflect.Value.FieldByIndex
	shape               *shape
	omitEmpty, omitZero bool
	text                bool // a plain string that is not in an embedded struct, which Str reads directly
}

var (
	shapes    sync.Map // reflect.Type to *shape
	marshaler = reflect.TypeFor[json.Marshaler]()
)

func shapeOf(t reflect.Type) *shape {
	s, ok := shapes.Load(t)
	if !ok {
		s, _ = shapes.LoadOrStore(t, buildShape(t, map[reflect.Type]*shape{}))
	}
	return s.(*shape)
}

// buildShape works out the shape of t. seen has the shapes begun so far, so that a recursive type ends.
func buildShape(t reflect.Type, seen map[reflect.Type]*shape) *shape {
	if s, ok := seen[t]; ok {
		return s
	}
	s := &shape{}
	seen[t] = s
	switch kind := t.Kind(); {
	case reflect.PointerTo(t).Implements(marshaler),
		kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8,
		kind == reflect.Map && t.Key().Kind() != reflect.String:
		s.opaque, s.scalar = true, t == reflect.TypeFor[metav1.Time]() || t == reflect.TypeFor[metav1.MicroTime]()
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Array, kind == reflect.Map:
		s.elem = buildShape(t.Elem(), seen)
	case kind == reflect.Struct:
		s.fields = map[string]*field{}
		s.addFields(t, nil, seen)
	}
	return s
}

// maxEmbedding limits how deep embedded structs are followed, since a struct can embed a pointer to itself.
const maxEmbedding = 8

// addFields adds the JSON fields of struct t, with those of the structs that it embeds. prefix is the index
// of t in the outermost struct. Of two fields with one name, the less deeply embedded one wins.
func (s *shape) addFields(t reflect.Type, prefix []int, seen map[reflect.Type]*shape) {
	for i := range t.NumField() {
		f := t.Field(i)
		tag := f.Tag.Get("json")
		options := strings.Split(tag, ",")
		name, index := options[0], append(slices.Clone(prefix), i)
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if f.Anonymous && name == "" && inner.Kind() == reflect.Struct {
			if len(index) < maxEmbedding {
				s.addFields(inner, index, seen)
			}
			continue
		}
		if tag == "-" || !f.IsExported() {
			continue
		}
		if name == "" {
			name = f.Name
		}
		if existing, ok := s.fields[name]; !ok {
			s.names = append(s.names, name)
		} else if len(existing.index) <= len(index) {
			continue
		}
		fieldShape := buildShape(f.Type, seen)
		s.fields[name] = &field{
			index:     index,
			shape:     fieldShape,
			omitEmpty: slices.Contains(options[1:], "omitempty"),
			omitZero:  slices.Contains(options[1:], "omitzero"),
			text:      len(index) == 1 && f.Type.Kind() == reflect.String && !fieldShape.opaque,
		}
	}
}

// valueIn returns the field's value in parent, or false where JSON would leave it out.
func (f *field) valueIn(parent reflect.Value) (reflect.Value, bool) {
	v := parent
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				return v, false
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	if f.omitZero && v.IsZero() {
		return v, false
	}
	if !f.omitEmpty {
		return v, true
	}
	switch v.Kind() {
	case reflect.Struct:
		return v, true
	case reflect.Slice, reflect.Map, reflect.Array:
		return v, v.Len() > 0
	default:
		return v, !v.IsZero()
	}
}
