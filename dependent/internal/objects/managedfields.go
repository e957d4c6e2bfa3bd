package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A fieldSet is a decoded FieldsV1: a tree of path elements such as "f:spec".
type fieldSet map[string]any

// fieldsIn is nil on failure.
func fieldsIn(entry metav1.ManagedFieldsEntry) fieldSet {
	var fields map[string]any
	if entry.FieldsV1 == nil {
		return nil
	}
	if data, err := entry.FieldsV1.MarshalJSON(); err != nil || json.Unmarshal(data, &fields) != nil {
		return nil
	}
	return fields
}

func (f fieldSet) child(element string) (fieldSet, bool) {
	child, ok := f[element].(map[string]any)
	return child, ok
}

// size counts the children. The element "." stands for the node itself.
func (f fieldSet) size() int {
	if _, self := f["."]; self {
		return len(f) - 1
	}
	return len(f)
}

// has follows the path as far as its first list.
func (f fieldSet) has(path fieldPath) bool {
	for _, name := range path {
		if strings.HasPrefix(name, "[") {
			break
		}
		var ok bool
		if f, ok = f.child("f:" + name); !ok {
			return false
		}
	}
	return true
}

func applyEntry(obj client.Object, manager string) (metav1.ManagedFieldsEntry, bool) {
	for _, entry := range obj.GetManagedFields() {
		if entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == "" {
			return entry, true
		}
	}
	return metav1.ManagedFieldsEntry{}, false
}

func (s *Set) isFormerEntry(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && slices.Contains(s.Settings.FormerManagers, entry.Manager)
}

func (s *Set) hasFormerManager(obj client.Object) bool {
	return slices.ContainsFunc(obj.GetManagedFields(), s.isFormerEntry)
}

// takeOverFormerFields makes the fields of the former managers the workflow's own, so
// that the next apply removes those that desired does not have.
func (s *Set) takeOverFormerFields(ctx context.Context, live client.Object) (client.Object, error) {
	entries := slices.Clone(live.GetManagedFields())
	former := slices.DeleteFunc(slices.Clone(entries), func(e metav1.ManagedFieldsEntry) bool { return !s.isFormerEntry(e) })
	return s.takeOverFields(ctx, live, slices.DeleteFunc(entries, s.isFormerEntry), former)
}

// takeOverUnownedField makes a field that the server has defaulted the workflow's own,
// so that the next apply removes it.
func (s *Set) takeOverUnownedField(ctx context.Context, live client.Object, path fieldPath) (client.Object, error) {
	fields := fieldSet{}
	for _, name := range slices.Backward(path) {
		fields = fieldSet{"f:" + name: fields}
	}
	entry := metav1.ManagedFieldsEntry{FieldsType: "FieldsV1", FieldsV1: &metav1.FieldsV1{}}
	encoded, _ := json.Marshal(fields) // Maps of maps always encode.
	if err := entry.FieldsV1.UnmarshalJSON(encoded); err != nil {
		return nil, err
	}
	return s.takeOverFields(ctx, live, live.GetManagedFields(), []metav1.ManagedFieldsEntry{entry})
}

// takeOverFields sets live's managedFields to kept, with the fields of taken added to
// the workflow's entry. It changes no value.
func (s *Set) takeOverFields(ctx context.Context, live client.Object, kept, taken []metav1.ManagedFieldsEntry) (client.Object, error) {
	manager, version := s.Settings.Names.FieldManager, s.Settings.Kind.GVK.GroupVersion().String()
	if own, ok := applyEntry(live, manager); ok {
		version = own.APIVersion
	}
	// csaupgrade merges one Update entry for each name, and only of the same version.
	entries, names := slices.Clone(kept), sets.New[string]()
	for i, entry := range taken {
		entry.Manager, entry.Operation, entry.APIVersion = fmt.Sprint(manager, "#", i), metav1.ManagedFieldsOperationUpdate, version
		entries = append(entries, entry)
		names.Insert(entry.Manager)
	}
	upgraded := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ManagedFields: entries}}
	if err := csaupgrade.UpgradeManagedFields(upgraded, names, manager); err != nil {
		return nil, err
	}
	return s.patchMetadata(ctx, live, map[string]any{"managedFields": upgraded.ManagedFields})
}

// managerOf names who last wrote a field of live, other than the workflow. It is empty
// if nobody owns the field, as after its removal.
func (s *Set) managerOf(live client.Object, path fieldPath) string {
	var latest metav1.ManagedFieldsEntry
	for _, entry := range live.GetManagedFields() {
		isOther := entry.Manager != s.Settings.Names.FieldManager && entry.Subresource != "status"
		if isOther && fieldsIn(entry).has(path) && !entry.Time.Before(latest.Time) {
			latest = entry
		}
	}
	return latest.Manager
}
