package waittest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// differences has a line for each field that differs between two request bodies.
func differences(previous, latest []byte, hideValues bool) []string {
	before, errBefore := fieldsOf(previous)
	after, errAfter := fieldsOf(latest)
	if errBefore != nil || errAfter != nil {
		return []string{"the requests are not JSON or YAML, so they were not compared"}
	}
	either := maps.Clone(before)
	maps.Copy(either, after)
	// These follow from any earlier write, so they are never its cause.
	maps.DeleteFunc(either, func(path, _ string) bool {
		return path == ".metadata.resourceVersion" || path == ".metadata.generation" || strings.HasPrefix(path, ".metadata.managedFields")
	})

	var lines []string
	for _, path := range slices.Sorted(maps.Keys(either)) {
		switch {
		case before[path] == after[path]:
		case hideValues:
			lines = append(lines, path+" differs")
		default:
			lines = append(lines, fmt.Sprintf("%s: %s, then %s", path, cmp.Or(before[path], "unset"), cmp.Or(after[path], "unset")))
		}
	}
	if len(lines) == 0 {
		return []string{"the last two requests ask for the same"}
	}
	return lines
}

// fieldsOf returns the printed values in a body by their paths, such as ".spec.ports[0].name".
func fieldsOf(body []byte) (map[string]string, error) {
	var document any
	err := yaml.Unmarshal(body, &document)
	fields := map[string]string{}
	addFields(fields, "", document)
	return fields, err
}

func addFields(fields map[string]string, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			addFields(fields, path+"."+key, member)
		}
	case []any:
		for i, item := range value {
			addFields(fields, fmt.Sprintf("%s[%d]", path, i), item)
		}
	case string:
		fields[path] = fmt.Sprintf("%q", value)
	case nil:
		fields[path] = "null"
	default:
		fields[path] = fmt.Sprint(value)
	}
}
