// Package fields compares and merges objects as server-side apply does. Objects are decoded
// JSON, and their managedFields stand in for a schema: they show which lists have keys. It
// does no I/O.
package fields

import (
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// Only returns the set that has only the field at path.
func Only(path Path) Set {
	set := Set{}
	for _, element := range slices.Backward(path) {
		set = Set{element: set}
	}
	return set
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
	rest[path[0]] = s[path[0]].Without(path[1:])
	if rest[path[0]] == nil {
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
		s = s[element]
		if s != nil && s.size() == 0 {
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

func (s Set) itemKeys() itemKeys {
	keys := make(itemKeys, len(s))
	for element := range s {
		if key := itemKey(element); key != nil {
			keys[element] = key
		}
	}
	return keys
}
