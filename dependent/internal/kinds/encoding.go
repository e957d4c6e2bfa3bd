package kinds

import (
	"encoding/json"
	"reflect"
	"strings"
	"sync"
)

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
