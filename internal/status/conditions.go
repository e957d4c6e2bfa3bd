// Package status finds, converts and saves the conditions of an owner of any type. It has
// the three stores, and spaces out writes. It knows nothing of waits.
package status

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var listType = reflect.TypeFor[[]metav1.Condition]()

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

// Conditions returns obj's conditions, found through GetConditions, else in a list at
// status.conditions, whatever its entries' Go type. The caller must not modify the slice.
func Conditions(obj client.Object) ([]metav1.Condition, error) {
	switch o := obj.(type) {
	case accessor:
		return o.GetConditions(), nil
	case runtime.Unstructured:
		return unstructuredConditions(o)
	}
	value := reflect.ValueOf(obj).Elem()
	layout := layoutOf(value.Type())
	const fix = "use waitfor.WithStore(waitfor.StoreMemory)"
	switch {
	case layout.conditions == nil:
		return nil, fmt.Errorf("%T has no conditions: give it a Status.Conditions field of type []metav1.Condition, "+
			"or GetConditions and SetConditions methods, or %s", obj, fix)
	case layout.entry != nil && layout.entry.missing != "":
		return nil, fmt.Errorf("the conditions of %T have no string field %q, which a wait needs: add it to %s, or %s",
			obj, layout.entry.missing, pointee(layout.entry.goType), fix)
	}
	list := valueAt(value, layout.conditions)
	switch {
	case !list.IsValid(): // The status is a nil pointer.
		return nil, nil
	case layout.entry == nil:
		return *standardList(list), nil
	}
	conditions := make([]metav1.Condition, list.Len())
	for i := range conditions {
		conditions[i] = layout.entry.read(list.Index(i))
	}
	return conditions, nil
}

// standardList gives typed access to a list of metav1.Condition, whose type may be a named one.
func standardList(field reflect.Value) *[]metav1.Condition {
	pointer := field.Addr()
	if field.Type() != listType {
		pointer = pointer.Convert(reflect.PointerTo(listType))
	}
	return pointer.Interface().(*[]metav1.Condition)
}

// entriesHaveGeneration reports whether the Go type of obj's conditions has room for an
// observedGeneration.
func entriesHaveGeneration(obj client.Object) bool {
	switch obj.(type) {
	case accessor, runtime.Unstructured:
		return true
	}
	entry := layoutOf(reflect.TypeOf(obj).Elem()).entry
	return entry == nil || entry.generation != nil
}

// Edit is a set of changes to make at one time.
type Edit struct {
	Changes []Change
	Now     time.Time
	// ChangeTimes are the timestamps that the schema of an unstructured owner requires.
	ChangeTimes []string
}

// Apply makes the changes on obj, and leaves its other conditions and their fields as
// they are. It replaces the list instead of writing into it, as a cache may share it.
func (e Edit) Apply(obj client.Object) error {
	list, err := Conditions(obj)
	if err != nil {
		return err
	}
	standard := func(_ metav1.Condition, c metav1.Condition) (metav1.Condition, error) { return c, nil }
	switch o := obj.(type) {
	case accessor:
		merged, err := merge(list, list, e.Changes, standard)
		o.SetConditions(merged)
		return err
	case runtime.Unstructured:
		return e.applyUnstructured(o, list)
	}
	value := reflect.ValueOf(obj).Elem()
	layout := layoutOf(value.Type())
	field := reach(value, layout.conditions)
	if layout.entry == nil {
		*standardList(field), err = merge(list, list, e.Changes, standard)
		return err
	}
	entries := make([]reflect.Value, field.Len())
	for i := range entries {
		entries[i] = field.Index(i)
	}
	entries, err = merge(entries, list, e.Changes, func(old reflect.Value, c metav1.Condition) (reflect.Value, error) {
		return layout.entry.write(old, c, e.Now)
	})
	if err == nil {
		field.Set(reflect.Append(reflect.Zero(field.Type()), entries...))
	}
	return err
}

// Same reports whether a and b say the same, whenever they last changed.
func Same(a, b metav1.Condition) bool {
	a.LastTransitionTime = b.LastTransitionTime
	return a == b
}

// merge returns the entries with the changes made, in time linear in both. conditions is
// what the entries say. write is given the zero Entry for a new one.
func merge[Entry any](entries []Entry, conditions []metav1.Condition, changes []Change, write func(Entry, metav1.Condition) (Entry, error)) ([]Entry, error) {
	position := make(map[string]int, len(conditions))
	for i, c := range slices.Backward(conditions) {
		position[c.Type] = i
	}
	merged := slices.Clone(entries)
	removed := map[string]bool{}
	for _, change := range changes {
		i, present := position[change.Type]
		if change.Remove {
			removed[change.Type] = true
			continue
		}
		if !present {
			var blank Entry
			i, merged = len(merged), append(merged, blank)
		} else if Same(conditions[i], change.Condition) && conditions[i].LastTransitionTime.Equal(&change.LastTransitionTime) {
			continue
		}
		var err error
		if merged[i], err = write(merged[i], change.Condition); err != nil {
			return entries, err
		}
	}
	kept := merged[:0]
	for i, entry := range merged {
		if i >= len(conditions) || !removed[conditions[i].Type] {
			kept = append(kept, entry)
		}
	}
	return kept, nil
}
