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

// specFields is sorted by name.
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

// hashWithout stands for the spec apart from the named fields, which pause the owner. If
// none is named, any boolean may be what does. The names follow the hash, after dots.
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

// findPausing names the fields without which a paused owner would not be. bySpec is false
// if it takes its labels or annotations to pause it.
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

// isPausedSafely is for an owner that the API server would not give out. The function may
// then panic, as on a pointer that the CRD fills in, which shows that it needs what is missing.
func isPausedSafely(owner client.Object, paused func(client.Object) bool) (is bool) {
	defer func() { _ = recover() }()
	return paused(owner)
}
