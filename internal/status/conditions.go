// Package status reads and edits the conditions of an object of any type.
package status

import (
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// accessor is the pair of methods that Flux and Cluster API types have.
type accessor interface {
	GetConditions() []metav1.Condition
	SetConditions([]metav1.Condition)
}

// Change sets one condition, or removes the one of that type.
type Change struct {
	metav1.Condition
	Remove bool
}

// Conditions returns obj's conditions, found through GetConditions, else a
// Status.Conditions field, else as unstructured content. The caller must not
// modify the slice.
func Conditions(obj client.Object) ([]metav1.Condition, error) {
	switch o := obj.(type) {
	case accessor:
		return o.GetConditions(), nil
	case runtime.Unstructured:
		return unstructuredConditions(o)
	}
	value := reflect.ValueOf(obj).Elem()
	path := pathsOf(value.Type()).conditions
	if path == nil {
		return nil, fmt.Errorf("%T has no conditions: give it a Status.Conditions field of type []metav1.Condition, "+
			"or GetConditions and SetConditions methods, or use waitfor.WithStore(waitfor.StoreMemory)", obj)
	}
	field, err := value.FieldByIndexErr(path)
	if err != nil {
		return nil, nil //nolint:nilerr // The status is a nil pointer, so it has no conditions yet.
	}
	return *conditionsAt(field), nil
}

// Apply makes the changes on obj and leaves its other conditions as they are.
// It replaces the list instead of writing into it, as a cache may share it.
func Apply(obj client.Object, changes []Change) error {
	list, err := Conditions(obj)
	if err != nil {
		return err
	}
	typeOf := func(c metav1.Condition) string { return c.Type }
	entry := func(c metav1.Condition) metav1.Condition { return c }
	switch o := obj.(type) {
	case accessor:
		o.SetConditions(merge(list, changes, typeOf, entry))
	case runtime.Unstructured:
		applyUnstructured(o, changes)
	default:
		value := reflect.ValueOf(obj).Elem()
		field := reach(value, pathsOf(value.Type()).conditions)
		*conditionsAt(field) = merge(list, changes, typeOf, entry)
	}
	return nil
}

// Same reports whether a and b say the same, whenever they last changed.
func Same(a, b metav1.Condition) bool {
	a.LastTransitionTime = b.LastTransitionTime
	return a == b
}

// merge returns list with the changes made, in time linear in both.
func merge[E any](list []E, changes []Change, typeOf func(E) string, entry func(metav1.Condition) E) []E {
	merged := slices.Clone(list)
	position := make(map[string]int, len(list))
	for i, e := range slices.Backward(list) {
		position[typeOf(e)] = i
	}
	removed := map[string]bool{}
	for _, change := range changes {
		switch i, present := position[change.Type]; {
		case change.Remove:
			removed[change.Type] = true
		case present:
			merged[i] = entry(change.Condition)
		default:
			merged = append(merged, entry(change.Condition))
		}
	}
	return slices.DeleteFunc(merged, func(e E) bool { return removed[typeOf(e)] })
}
