package engine

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// Pausing an owner by its spec makes a new generation, and so does resuming it. This file
// tells those two changes from any other, which must start the owner's waits afresh.

// specField is one value of a spec that is not an object. A list counts as one value.
type specField struct {
	// name is a hash of the path, and value one of the JSON.
	name, value string
	isBoolean   bool
}

// specFields are all the values of a spec, sorted by name.
type specFields []specField

func specFieldsOf(owner client.Object) specFields {
	var fields specFields
	eachField(contentOf(owner), nil, func(path []string, value any) {
		encoded, _ := json.Marshal(value) // It has just been converted.
		_, isBoolean := value.(bool)
		fields = append(fields, specField{hashPath(path), shortHash(string(encoded)), isBoolean})
	})
	slices.SortFunc(fields, func(a, b specField) int { return cmp.Compare(a.name, b.name) })
	return fields
}

func hashPath(path []string) string { return shortHash(strings.Join(path, "\n"))[:8] }

// eachField calls visit for each value below content that is neither an object nor null, in order of path.
func eachField(content map[string]any, parent []string, visit func(path []string, value any)) {
	for _, name := range slices.Sorted(maps.Keys(content)) {
		switch path := append(slices.Clip(parent), name); value := content[name].(type) {
		case nil:
		case map[string]any:
			eachField(value, path, visit)
		default:
			visit(path, value)
		}
	}
}

// hashWithout hashes the spec without the named fields, which pause the owner. If none is named it leaves out
// every boolean, since any of them may be the one. The names follow the hash, after dots.
func (f specFields) hashWithout(pausing []string) string {
	var text strings.Builder
	for _, field := range f {
		if mayPause := slices.Contains(pausing, field.name) || len(pausing) == 0 && field.isBoolean; !mayPause {
			text.WriteString(field.name + "=" + field.value + "\n")
		}
	}
	return strings.Join(append([]string{shortHash(text.String())}, pausing...), ".")
}

// pausingIn returns the names that hashWithout has put in a hash.
func pausingIn(hash string) []string { return strings.Split(hash, ".")[1:] }

// findPausing names the fields of the spec that pause the owner, by removing each in turn and asking paused again.
// bySpec is false if the owner is paused only by its labels or annotations.
func findPausing(owner client.Object, paused func(client.Object) bool) (pausing []string, bySpec bool) {
	bare := owner.DeepCopyObject().(client.Object)
	bare.SetLabels(nil)
	bare.SetAnnotations(nil)
	if !isPausedSafely(bare, paused) {
		return nil, false
	}
	whole, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(bare)
	eachField(contentOf(bare), nil, func(path []string, _ any) {
		content, without := runtime.DeepCopyJSON(whole), kube.Blank(bare)
		unstructured.RemoveNestedField(content, path...)
		if runtime.DefaultUnstructuredConverter.FromUnstructured(content, without) == nil &&
			!isPausedSafely(without, paused) {
			pausing = append(pausing, hashPath(path))
		}
	})
	return pausing, true
}

// isPausedSafely calls paused on an owner from which something has been removed. A panic, as on a pointer that the
// CRD always fills in, counts as not paused: the function needs what is missing.
func isPausedSafely(owner client.Object, paused func(client.Object) bool) (is bool) {
	defer func() { _ = recover() }()
	return paused(owner)
}
