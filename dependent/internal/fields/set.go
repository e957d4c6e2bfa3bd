// Package fields compares and merges objects as server-side apply does. Objects are decoded
// JSON, and their managedFields stand in for a schema: they show which lists have keys. It
// does no I/O.
package fields

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// A Set is a decoded FieldsV1: a tree of elements such as `f:spec` and `k:{"name":"web"}`.
// A field that the set lacks is nil. No method changes a Set.
type Set map[string]Set

// itself is the element by which a node that has children is a member too.
const itself = "."

// In returns the fields of the entries, all together.
func In(entries ...metav1.ManagedFieldsEntry) Set {
	var all Set
	for _, entry := range entries {
		if entry.FieldsV1 == nil {
			continue
		}
		var one Set
		if data, err := entry.FieldsV1.MarshalJSON(); err == nil && json.Unmarshal(data, &one) == nil {
			all = all.Union(one)
		}
	}
	return all
}

// Encode returns the set as an entry of managedFields holds it.
func (s Set) Encode() *metav1.FieldsV1 {
	encoded := &metav1.FieldsV1{}
	data, _ := json.Marshal(s)      // Maps of maps always encode,
	_ = encoded.UnmarshalJSON(data) // and this only copies the bytes.
	return encoded
}

// Union returns the fields that are in either set.
func (s Set) Union(other Set) Set {
	if s == nil {
		return other
	}
	if other == nil {
		return s
	}
	union := maps.Clone(s)
	for element, child := range other {
		union[element] = union[element].Union(child)
	}
	if eitherIsMember := len(s) == 0 || len(other) == 0; eitherIsMember && len(union) > 0 {
		union[itself] = Set{}
	}
	return union
}

// Without returns the set less the field at path and all below it. It is nil if nothing is left.
func (s Set) Without(path Path) Set {
	if len(path) == 0 {
		return nil
	}
	if !s.Has(path) {
		return s
	}
	rest := maps.Clone(s)
	if rest[path[0]] = s[path[0]].Without(path[1:]); rest[path[0]] == nil {
		delete(rest, path[0])
	}
	if len(rest) == 0 {
		return nil
	}
	return rest
}

// Has reports whether the set has the field at path, or one below it.
func (s Set) Has(path Path) bool {
	for _, element := range path {
		s = s[element]
	}
	return s != nil
}

// HasAsWhole reports whether the field at path is part of one that the set has with no children.
func (s Set) HasAsWhole(path Path) bool {
	for _, element := range path {
		if s = s[element]; s != nil && s.size() == 0 {
			return true
		}
	}
	return false
}

// size counts the node's children.
func (s Set) size() int {
	if s[itself] != nil {
		return len(s) - 1
	}
	return len(s)
}

// A Path leads to a field, by the elements of a [Set].
type Path []string

// At returns the path of nested fields with these names.
func At(names ...string) Path {
	path := make(Path, len(names))
	for i, name := range names {
		path[i] = "f:" + name
	}
	return path
}

func (p Path) with(element string) Path { return append(slices.Clip(p), element) }

// Set returns the set that has only this field.
func (p Path) Set() Set {
	set := Set{}
	for _, element := range slices.Backward(p) {
		set = Set{element: set}
	}
	return set
}

// IsWithin reports whether p is other, or leads through it.
func (p Path) IsWithin(other Path) bool {
	return len(p) >= len(other) && slices.Equal(p[:len(other)], other)
}

// Names returns the names of the path's fields, without its list items.
func (p Path) Names() []string {
	var names []string
	for _, element := range p {
		if name, isField := strings.CutPrefix(element, "f:"); isField {
			names = append(names, name)
		}
	}
	return names
}

// String gives a path such as spec.containers[name=web].image. It shows an item's key, but no value.
func (p Path) String() string {
	var text strings.Builder
	for _, element := range p {
		if name, isField := strings.CutPrefix(element, "f:"); isField {
			text.WriteString("." + name)
		} else if key, isKeyed := itemKey(element).(map[string]any); isKeyed {
			var parts []string
			for _, name := range slices.Sorted(maps.Keys(key)) {
				parts = append(parts, fmt.Sprint(name, "=", key[name]))
			}
			text.WriteString("[" + strings.Join(parts, ",") + "]")
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// itemKey decodes the element of a list's item, such as k:{"name":"web"} or v:"a". It is nil for any other.
func itemKey(element string) any {
	prefix, encoded, _ := strings.Cut(element, ":")
	var key any
	if prefix != "k" && prefix != "v" || utiljson.Unmarshal([]byte(encoded), &key) != nil {
		return nil
	}
	return key
}

// itemKeys has the key of each item that a list's node has, by its element.
type itemKeys map[string]any

func (s Set) itemKeys() itemKeys {
	keys := make(itemKeys, len(s))
	for element := range s {
		if key := itemKey(element); key != nil {
			keys[element] = key
		}
	}
	return keys
}

// elementOf returns the element of a stored item, or "" if it has none of the keys.
func (k itemKeys) elementOf(item any) string {
	for element, key := range k {
		if isSubset(key, item) {
			return element
		}
	}
	return ""
}

// fitsKey allows an item to leave a part of its key to the server's default.
func fitsKey(item, key any) bool {
	parts, isMap := key.(map[string]any)
	if !isMap {
		return reflect.DeepEqual(key, item)
	}
	fields, _ := item.(map[string]any)
	for name, value := range parts {
		if given, ok := fields[name]; ok && !reflect.DeepEqual(given, value) {
			return false
		}
	}
	return true
}

// A pair is one item of a list with keys, in a stored object and in another state of it.
type pair struct {
	// element is empty for an item that no field manager has.
	element string
	// next is the item's index in the other state, or -1.
	next int
}

// pairs returns a pair for each stored item.
func (k itemKeys) pairs(stored, next []any) []pair {
	pairs, isTaken := make([]pair, len(stored)), make([]bool, len(next))
	for i := range stored {
		pairs[i] = pair{element: k.elementOf(stored[i]), next: -1}
	}
	// Items that spell out their whole key choose first.
	for _, fits := range []func(item, key any) bool{func(item, key any) bool { return isSubset(key, item) }, fitsKey} {
		for i := range pairs {
			key := k[pairs[i].element]
			for j := 0; j < len(next) && pairs[i].next < 0; j++ {
				if !isTaken[j] && (key != nil && fits(next[j], key) || key == nil && reflect.DeepEqual(next[j], stored[i])) {
					pairs[i].next, isTaken[j] = j, true
				}
			}
		}
	}
	return pairs
}
