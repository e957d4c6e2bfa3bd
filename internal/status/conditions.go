package status

import (
	"cmp"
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

// otherStoreAdvice is the fix for an owner whose status cannot hold the state of waits.
const otherStoreAdvice = "keep the state of waits out of the status with waitfor.WithStore(waitfor.StoreAnnotation), " +
	"or with StoreMemory"

// validateConditionsField says why obj's Go type cannot hold a wait's condition, or returns nil.
func validateConditionsField(obj client.Object) error {
	switch obj.(type) {
	case accessor, runtime.Unstructured:
		return nil
	}
	switch layout := layoutOf(reflect.TypeOf(obj).Elem()); {
	case layout.conditions == nil:
		return fmt.Errorf("%T has no conditions: give it a Status.Conditions field of type []metav1.Condition, "+
			"or GetConditions and SetConditions methods, or %s", obj, otherStoreAdvice)
	case layout.entry != nil && layout.entry.missing != "":
		return fmt.Errorf("the conditions of %T have no string field %q, which a wait needs: add it to %s, or %s",
			obj, layout.entry.missing, pointee(layout.entry.goType), otherStoreAdvice)
	}
	return nil
}

// hasConditions reports whether obj's Go type has room for a type and a status, at least.
func hasConditions(obj client.Object) bool {
	switch obj.(type) {
	case accessor, runtime.Unstructured:
		return true
	}
	layout := layoutOf(reflect.TypeOf(obj).Elem())
	return layout.conditions != nil && (layout.entry == nil || layout.entry.kind != nil && layout.entry.status != nil)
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
	list := valueAt(value, layout.conditions)
	switch {
	case !list.IsValid(): // There are none, or the status is a nil pointer.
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
	if !hasConditions(obj) {
		return validateConditionsField(obj)
	}
	list, err := Conditions(obj)
	if err != nil {
		return err
	}
	switch o := obj.(type) {
	case accessor:
		merged, err := merge(list, list, e.Changes, standardEntry)
		o.SetConditions(merged)
		return err
	case runtime.Unstructured:
		return e.applyUnstructured(o, list)
	}
	value := reflect.ValueOf(obj).Elem()
	layout := layoutOf(value.Type())
	field := allocateField(value, layout.conditions)
	if layout.entry == nil {
		*standardList(field), err = merge(list, list, e.Changes, standardEntry)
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

func standardEntry(_, c metav1.Condition) (metav1.Condition, error) { return c, nil }

// Same reports whether a stored condition says what was decided, whenever it last changed.
// A CRD may have no observedGeneration, so one that is missing counts as right.
func Same(stored, decided metav1.Condition) bool {
	stored.LastTransitionTime = decided.LastTransitionTime
	stored.ObservedGeneration = cmp.Or(stored.ObservedGeneration, decided.ObservedGeneration)
	return stored == decided
}

// merge returns the entries with the changes made, in time linear in both. conditions is
// what the entries say. write is given the zero Entry for a new one.
func merge[Entry any](
	entries []Entry, conditions []metav1.Condition, changes []Change, write func(Entry, metav1.Condition) (Entry, error),
) ([]Entry, error) {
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
		} else if Same(conditions[i], change.Condition) &&
			conditions[i].LastTransitionTime.Equal(&change.LastTransitionTime) {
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
