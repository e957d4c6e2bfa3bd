package fields

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Contains reports whether stored has every value of desired. It may have more fields, as defaults add.
func Contains(stored, desired any) bool { return contains(stored, desired, true) }

// contains is Contains, but the server's spelling of a quantity counts only with quantities.
func contains(stored, desired any, quantities bool) bool {
	if stored == nil { // A typed object leaves out zero values.
		return isEmpty(desired)
	}
	switch desired := desired.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := stored.(map[string]any)
		for name, value := range desired {
			if !contains(fields[name], value, quantities) {
				return false
			}
		}
		return true
	case []any:
		items, _ := stored.([]any)
		return slices.EqualFunc(items, desired, func(have, want any) bool { return contains(have, want, quantities) })
	}
	return desired == stored || isSameNumber(desired, stored) || quantities && isSpellingOf(desired, stored)
}

func isSubset(part, whole any) bool { return contains(whole, part, false) }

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
