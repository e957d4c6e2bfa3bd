package fields

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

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

// ParsePath reads a dotted path outside metadata and status. It may be written as kubectl's JSONPath, such as
// {.spec.size}. It reports false for anything else.
func ParsePath(text string) (Path, bool) {
	dotted := strings.TrimPrefix(strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(text), "{"), "}"), ".")
	names := strings.Split(dotted, ".")
	isDotted := !slices.Contains(names, "") && !strings.ContainsAny(dotted, "[]{}*$, ")
	return At(names...), isDotted && names[0] != "metadata" && names[0] != "status"
}

// ValueIn returns nil if the content lacks the field. The path must lead through no list.
func (p Path) ValueIn(content map[string]any) any {
	value, _, _ := unstructured.NestedFieldNoCopy(content, p.Names()...)
	return value
}

func (p Path) with(element string) Path { return append(slices.Clip(p), element) }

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
