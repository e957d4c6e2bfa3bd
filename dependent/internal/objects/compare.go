package objects

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// isAsDesired reports whether applying body to live is sure to change nothing. It needs
// no memory, so it spares a restarted operator its applies. In doubt it reports false.
//
// Whoever changes or removes a field takes it from the workflow's entry in managedFields.
// So if that entry has exactly the fields of body, their values are the ones last
// applied. The applied annotation then tells whether those were body's. A Secret has no
// such annotation, nor has an object of format 1: their values are compared.
func (s *Set) isAsDesired(body *unstructured.Unstructured, live client.Object) bool {
	names := s.Settings.Names
	entry, ok := applyEntry(live, names.FieldManager)
	if !ok || entry.APIVersion != body.GetAPIVersion() {
		return false
	}
	// Only the metadata is changed below.
	desired := &unstructured.Unstructured{Object: maps.Clone(body.Object)}
	desired.Object["metadata"] = runtime.DeepCopyJSONValue(body.Object["metadata"])
	if _, isFormat2 := live.GetAnnotations()[names.objectAnnotation]; !isFormat2 {
		// It gets these with its next change, since new annotations alone would give a
		// Deployment a new generation.
		unstructured.RemoveNestedField(desired.Object, "metadata", "annotations", names.objectAnnotation)
		unstructured.RemoveNestedField(desired.Object, "metadata", "annotations", names.appliedAnnotation)
	}
	hash, hasHash := desired.GetAnnotations()[names.appliedAnnotation]
	if hasHash && hash != live.GetAnnotations()[names.appliedAnnotation] {
		return false
	}
	for _, unmanaged := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
		unstructured.RemoveNestedField(desired.Object, unmanaged...)
	}
	return comparison{compareValues: !hasHash}.matches(fieldsIn(entry), desired.Object, appliableContent(live))
}

// appliableContent is a cheaper decoded. It may leave out managedFields, which are most of
// an object and which no apply sets. The caller must not change it.
func appliableContent(obj client.Object) map[string]any {
	if u, ok := obj.(runtime.Unstructured); ok {
		return u.UnstructuredContent()
	}
	obj = obj.DeepCopyObject().(client.Object)
	obj.SetManagedFields(nil)
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj) // Nil matches nothing.
	return content
}

// A comparison walks a desired value, the live one and the owned fields side by side.
// The values are decoded JSON.
type comparison struct{ compareValues bool }

func (c comparison) matches(owned fieldSet, desired, live any) bool {
	if owned.size() == 0 {
		if c.compareValues {
			return reflect.DeepEqual(desired, live)
		}
		// A map is also a leaf when others have taken all its keys.
		_, isMap := desired.(map[string]any)
		return !isMap || firstDifference(desired, live) == nil
	}
	switch desired := desired.(type) {
	case map[string]any:
		liveFields, _ := live.(map[string]any)
		for name, value := range desired {
			if child, ok := owned.child("f:" + name); !ok || !c.matches(child, value, liveFields[name]) {
				return false
			}
		}
		return owned.size() == len(desired)
	case []any:
		liveItems, _ := live.([]any)
		return owned.size() == len(desired) && c.matchesItems(owned, desired, liveItems)
	}
	return false
}

// matchesItems also requires that live has the items in the desired order.
func (c comparison) matchesItems(owned fieldSet, desired, live []any) bool {
	keys := make(map[string]any, len(owned))
	for element := range owned {
		if key, ok := itemKey(element); ok {
			keys[element] = key
		}
	}
	next := 0
	for _, item := range live {
		for element, key := range keys {
			if firstDifference(key, item) != nil {
				continue
			}
			child, _ := owned.child(element)
			if next == len(desired) || !hasKey(desired[next], key) || !c.matches(child, desired[next], item) {
				return false
			}
			next++
		}
	}
	return next == len(desired)
}

// itemKey decodes the path element of a list's item, such as k:{"name":"web"} or v:"a".
func itemKey(element string) (key any, ok bool) {
	prefix, encoded, _ := strings.Cut(element, ":")
	isItem := prefix == "k" || prefix == "v"
	ok = isItem && utiljson.Unmarshal([]byte(encoded), &key) == nil
	return key, ok
}

// hasKey allows a desired item to leave a part of its key to the server's default.
func hasKey(item, key any) bool {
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

// A fieldPath leads to a field. A list's index is an element such as "[0]".
type fieldPath []string

func (p fieldPath) String() string { return strings.ReplaceAll(strings.Join(p, "."), ".[", "[") }

// firstDifference returns the first field of want that have lacks, or has another value
// for. It is nil if there is none, and empty if the two differ as a whole.
func firstDifference(want, have any) fieldPath {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := have.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(want)) {
			if rest := firstDifference(want[name], fields[name]); rest != nil {
				return append(fieldPath{name}, rest...)
			}
		}
		return nil
	case []any:
		items, _ := have.([]any)
		if len(items) != len(want) {
			return fieldPath{}
		}
		for i := range want {
			if rest := firstDifference(want[i], items[i]); rest != nil {
				return append(fieldPath{fmt.Sprintf("[%d]", i)}, rest...)
			}
		}
		return nil
	}
	if !reflect.DeepEqual(want, have) {
		return fieldPath{}
	}
	return nil
}
