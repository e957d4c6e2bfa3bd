package fields

import (
	"reflect"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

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
	hasWholeKey := func(item, key any) bool { return isSubset(key, item) }
	for _, fits := range []func(item, key any) bool{hasWholeKey, fitsKey} {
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
