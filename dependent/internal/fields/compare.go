package fields

import (
	"slices"
	"strings"
)

// A Mismatch is a field that an apply might change.
type Mismatch struct {
	Path Path
	// Stored is the field's value in the stored object.
	Stored any
	// IsForEmptyList is set where desired has an empty list, and the stored one has items that the applier does
	// not own. An apply removes those only if the list has no keys, which the other managers' fields show.
	IsForEmptyList bool
}

// Comparison says how much leeway a stored value gets.
type Comparison struct {
	// Exact is for an object that has no proof of what was last applied to it. A value that is
	// applied as a whole may then have nothing more than is desired, not even a default.
	Exact bool
	// Quantities lets the server's spelling of a quantity count, such as "2" for "2000m".
	Quantities bool
}

// Mismatches returns where applying desired might change stored, sorted by path: a value differs,
// or the applier's fields, which are owned, are not exactly the desired ones.
func (c Comparison) Mismatches(owned Set, desired, stored map[string]any) []Mismatch {
	w := comparing{Comparison: c, path: make(Path, 0, 16)}
	w.visit(owned, desired, stored)
	slices.SortFunc(w.found, func(a, b Mismatch) int { return slices.Compare(a.Path, b.Path) })
	return w.found
}

type comparing struct {
	Comparison
	path  Path
	found []Mismatch
}

func (w *comparing) note(stored any) {
	w.found = append(w.found, Mismatch{Path: slices.Clone(w.path), Stored: stored})
}

func (w *comparing) enter(element string, owned Set, desired, stored any) {
	w.path = append(w.path, element)
	w.visit(owned, desired, stored)
	w.path = w.path[:len(w.path)-1]
}

func (w *comparing) visit(owned Set, desired, stored any) {
	switch {
	case owned == nil:
		if items, isList := desired.([]any); !isList || len(items) > 0 {
			w.note(stored)
		} else if !isEmpty(stored) {
			w.found = append(w.found, Mismatch{Path: slices.Clone(w.path), Stored: stored, IsForEmptyList: true})
		}
		return
	case owned.size() == 0:
		if !contains(stored, desired, w.Quantities) || w.Exact && !isEmpty(desired) && !isSubset(stored, desired) {
			w.note(stored)
		}
		return
	}
	switch desired := desired.(type) {
	case map[string]any:
		w.visitFields(owned, desired, stored)
	case []any:
		w.visitItems(owned, desired, stored)
	default:
		w.note(stored)
	}
}

func (w *comparing) visitFields(owned Set, desired map[string]any, stored any) {
	storedFields, _ := stored.(map[string]any)
	seen := 0
	for element, child := range owned {
		name, isField := strings.CutPrefix(element, "f:")
		if value, isDesired := desired[name]; isField && isDesired {
			w.enter(element, child, value, storedFields[name])
			seen++
		} else if element != itself {
			w.enter(element, nil, nil, storedFields[name])
		}
	}
	if seen == len(desired) {
		return
	}
	for name, value := range desired {
		if element := "f:" + name; owned[element] == nil {
			w.enter(element, nil, value, storedFields[name])
		}
	}
}

// visitItems also requires that the items are stored in the desired order.
func (w *comparing) visitItems(owned Set, desired []any, stored any) {
	storedItems, _ := stored.([]any)
	keys, next := owned.itemKeys(), 0
	for _, item := range storedItems {
		element := keys.elementOf(item)
		if element == "" {
			continue
		}
		if next == len(desired) || !fitsKey(desired[next], keys[element]) {
			w.note(stored)
			return
		}
		w.enter(element, owned[element], desired[next], item)
		next++
	}
	if next != len(desired) || len(keys) != len(desired) {
		w.note(stored)
	}
}
