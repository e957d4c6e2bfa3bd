package fields

import (
	"maps"
	"slices"
)

// Merge returns what applying desired makes of stored, before defaults and admission. own has the
// applier's fields, and others those of every other manager. The result shares values with both.
//
// A dry run cannot try an apply under managedFields that are yet to be changed, but it can try this result.
func Merge(stored, desired map[string]any, own, others Set) map[string]any {
	merged := maps.Clone(stored)
	if merged == nil {
		merged = map[string]any{}
	}
	for name, value := range stored {
		if _, isDesired := desired[name]; !isDesired {
			merged[name] = withoutOwnFields(value, own["f:"+name], others["f:"+name])
			if merged[name] == nil {
				delete(merged, name)
			}
		}
	}
	for name, value := range desired {
		merged[name] = mergeValue(stored[name], value, own["f:"+name], others["f:"+name])
	}
	return merged
}

func mergeValue(stored, desired any, own, others Set) any {
	isOwnedAsWhole := (own != nil || others != nil) && own.size() == 0 && others.size() == 0
	switch desired := desired.(type) {
	case map[string]any:
		if fields, isMap := stored.(map[string]any); isMap && (!isOwnedAsWhole || len(desired) == 0) {
			return Merge(fields, desired, own, others)
		}
	case []any:
		if items, isList := stored.([]any); isList && own.size()+others.size() > 0 {
			return mergeItems(items, desired, own, others)
		}
	}
	return desired
}

// withoutOwnFields returns what is left of a value that is not desired, or nil.
func withoutOwnFields(stored any, own, others Set) any {
	switch {
	case own == nil:
		return stored
	case others == nil:
		return nil
	}
	switch stored := stored.(type) {
	case map[string]any:
		return Merge(stored, nil, own, others)
	case []any:
		return mergeItems(stored, nil, own, others)
	}
	return stored
}

// mergeItems puts the desired items, in their order, in the places of those that are stored.
func mergeItems(stored, desired []any, own, others Set) []any {
	pairs := own.Union(others).itemKeys().pairs(stored, desired)
	wanted := slices.Clone(desired)
	for i, p := range pairs {
		if p.next >= 0 {
			wanted[p.next] = mergeValue(stored[i], desired[p.next], own[p.element], others[p.element])
		}
	}
	merged := make([]any, 0, len(stored))
	for i, p := range pairs {
		if p.next >= 0 {
			merged, wanted = append(merged, wanted[0]), wanted[1:]
		} else if own[p.element] == nil || others[p.element] != nil {
			merged = append(merged, stored[i])
		}
	}
	return append(merged, wanted...)
}
