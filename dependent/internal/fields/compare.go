package fields

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// A Mismatch is a field that an apply might change.
type Mismatch struct {
	Path Path
	// Stored is the field's value in the stored object.
	Stored any
}

// Comparison says how much leeway a stored value gets.
type Comparison struct {
	// Exact is for an object that has no proof of what was last applied to it. A value that is
	// applied as a whole may then hold nothing more than is desired, not even a default.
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
	w.found = append(w.found, Mismatch{slices.Clone(w.path), stored})
}

func (w *comparing) enter(element string, owned Set, desired, stored any) {
	w.path = append(w.path, element)
	w.visit(owned, desired, stored)
	w.path = w.path[:len(w.path)-1]
}

func (w *comparing) visit(owned Set, desired, stored any) {
	switch {
	case owned == nil:
		if items, isList := desired.([]any); !isList || len(items) > 0 { // An empty list with keys has no owner.
			w.note(stored)
		}
		return
	case owned.size() == 0:
		if !w.holds(desired, stored) || w.Exact && !isEmpty(desired) && !isSubset(stored, desired) {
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

// holds reports whether stored has every value of desired. It may have more fields, as defaults add.
func (c Comparison) holds(desired, stored any) bool {
	if stored == nil { // A typed object leaves out zero values.
		return isEmpty(desired)
	}
	switch desired := desired.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := stored.(map[string]any)
		for name, value := range desired {
			if !c.holds(value, fields[name]) {
				return false
			}
		}
		return true
	case []any:
		items, _ := stored.([]any)
		return slices.EqualFunc(desired, items, c.holds)
	}
	return desired == stored || isSameNumber(desired, stored) || c.Quantities && isSpellingOf(desired, stored)
}

func isSubset(part, whole any) bool { return Comparison{}.holds(part, whole) }

// Holds reports whether stored has every value of desired. It may have more fields, as defaults add.
func Holds(desired, stored any) bool { return Comparison{Quantities: true}.holds(desired, stored) }

func isEmpty(value any) bool {
	switch value := value.(type) {
	case nil:
		return true
	case map[string]any:
		for _, field := range value {
			if !isEmpty(field) {
				return false
			}
		}
		return true
	case []any:
		return len(value) == 0
	}
	return reflect.ValueOf(value).IsZero()
}

// isSameNumber is for a Go float that JSON writes as an integer.
func isSameNumber(desired, stored any) bool {
	whole, isWhole := desired.(int64)
	return isWhole && float64(whole) == stored
}

func isSpellingOf(desired, stored any) bool {
	const longest = 32 // Parsing a number with many digits is slow.
	text := fmt.Sprint(desired)
	if len(text) > longest {
		return false
	}
	quantity, err := resource.ParseQuantity(text)
	return err == nil && quantity.String() == stored
}
