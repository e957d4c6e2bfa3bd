package fields

import (
	"maps"
	"reflect"
	"slices"
)

// A Difference is a field in which two states of an object differ.
type Difference struct {
	Path Path
	// Removed is set if the field, or the list's item, is only in the first state.
	Removed bool
}

// Diff returns the differences, sorted by path. known has every manager's fields. A map that only
// one state has is named by its fields, and a list with no keys as a whole.
func Diff(known Set, before, after map[string]any) []Difference {
	hasSamePath := func(a, b Difference) bool { return slices.Equal(a.Path, b.Path) }
	return slices.CompactFunc(diff(nil, known, before, after), hasSamePath)
}

func diff(path Path, known Set, before, after any) (found []Difference) {
	if reflect.DeepEqual(before, after) {
		return nil
	}
	beforeFields, wasMap := before.(map[string]any)
	afterFields, isMap := after.(map[string]any)
	// Labels and data read best key by key, but a struct that comes or goes is one change.
	if wasMap && isMap || isStringMap(path) {
		names := slices.AppendSeq(slices.Collect(maps.Keys(beforeFields)), maps.Keys(afterFields))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			element := "f:" + name
			found = append(found, diff(path.with(element), known[element], beforeFields[name], afterFields[name])...)
		}
		return found
	}
	beforeItems, wasList := before.([]any)
	afterItems, isList := after.([]any)
	if keys := known.itemKeys(); len(keys) > 0 && (wasList || before == nil) && (isList || after == nil) {
		return diffItems(path, known, keys, beforeItems, afterItems)
	}
	return []Difference{{Path: path, Removed: after == nil}}
}

func isStringMap(path Path) bool {
	const ofMetadata, topLevel = 2, 1
	switch {
	case len(path) >= ofMetadata && path[len(path)-ofMetadata] == "f:metadata":
		return path[len(path)-1] == "f:labels" || path[len(path)-1] == "f:annotations"
	case len(path) == topLevel:
		return path[0] == "f:data" || path[0] == "f:binaryData"
	}
	return len(path) > 0 && path[len(path)-1] == "f:metadata"
}

func diffItems(path Path, known Set, keys itemKeys, before, after []any) (found []Difference) {
	at := func(element string) Path {
		if element == "" {
			return path
		}
		return path.with(element)
	}
	var order []int
	for i, p := range keys.pairs(before, after) {
		if p.next < 0 {
			found = append(found, Difference{Path: at(p.element), Removed: true})
			continue
		}
		found = append(found, diff(at(p.element), known[p.element], before[i], after[p.next])...)
		order = append(order, p.next)
	}
	for i, item := range after {
		if !slices.Contains(order, i) {
			found = append(found, Difference{Path: at(keys.elementOf(item))})
		}
	}
	if !slices.IsSorted(order) {
		found = append(found, Difference{Path: path})
	}
	return found
}
