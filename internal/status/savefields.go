package status

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxFieldWrites bounds the tries of SaveFields against other writers.
const maxFieldWrites = 10

// SavedFields is what has come of [Draft.SaveFields].
type SavedFields struct {
	// values has the top-level status fields that were written, as they are stored now. A removed one is nil.
	values map[string]any
	// IsPassStale is set if the owner had changed since the pass read it.
	IsPassStale bool
}

// SaveFields lets change edit a copy of the stored owner, and writes what that does to the status. After a conflict
// it does both again, on the owner as it is by then. Later passes over an older owner are stale.
func (d *Draft) SaveFields(ctx context.Context, change func(client.Object)) (saved SavedFields, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	base, err := d.persistedLocked(ctx)
	if err == nil && d.store.IsStale(d.memory.registration, base) {
		err = errOwnerChanged
	}
	for writes := 1; ; writes++ {
		if err == nil {
			saved, err = d.saveFieldsOverLocked(ctx, base, change)
		}
		if !apierrors.IsConflict(err) || writes == maxFieldWrites {
			return saved, err
		}
		base, err = d.liveOwner(ctx)
	}
}

func (d *Draft) saveFieldsOverLocked(
	ctx context.Context, base client.Object, change func(client.Object),
) (saved SavedFields, _ error) {
	changed := base.DeepCopyObject().(client.Object)
	change(changed)
	fields, err := statusDiff(base, changed)
	if err != nil {
		return saved, err
	}
	reply, err := d.patchOver(ctx, base, statusWrite{fields: fields})
	switch {
	case apierrors.IsNotFound(err):
		return saved, fmt.Errorf("%s is gone, or has no status subresource", d.describeOwner())
	case isSchemaRefusal(err):
		return saved, fmt.Errorf("the schema of %s refuses these status fields: %w", d.describeOwner(), err)
	case err != nil:
		return saved, d.explain(ctx, err)
	case reply == nil:
		reply = base
	}
	saved.IsPassStale = d.newestVersionLocked() != "" && base.GetResourceVersion() != d.newestVersionLocked()
	if !saved.IsPassStale {
		d.version = reply.GetResourceVersion()
	}
	d.memory.wrote(reply.GetResourceVersion(), reply)

	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(reply)
	stored, _ := content["status"].(map[string]any)
	if path := prunedPath(fields, stored); err == nil && path != "" {
		err = fmt.Errorf("the API server pruned status%s: regenerate and apply the CRD", path)
	}
	saved.values = map[string]any{}
	for name := range fields {
		saved.values[name] = stored[name]
	}
	return saved, err
}

// prunedPath returns the path of a field that a merge patch has set and the reply lacks, or "".
func prunedPath(sent, stored map[string]any) string {
	for _, name := range slices.Sorted(maps.Keys(sent)) {
		sentMembers, isMap := sent[name].(map[string]any)
		storedMembers, _ := stored[name].(map[string]any)
		if path := prunedPath(sentMembers, storedMembers); path != "" || !isMap && sent[name] != nil && stored[name] == nil {
			return "." + name + path
		}
	}
	return ""
}

// HasChanges reports whether a field has got another value.
func (s SavedFields) HasChanges() bool { return len(s.values) > 0 }

// CopyTo puts the saved fields in the status of an owner, and leaves the rest of that as it is.
func (s SavedFields) CopyTo(obj client.Object) error {
	if !s.HasChanges() {
		return nil
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return err
	}
	fields, _ := content["status"].(map[string]any)
	fields = maps.Clone(fields)
	if fields == nil {
		fields = map[string]any{}
	}
	maps.Copy(fields, runtime.DeepCopyJSON(s.values))
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil })
	content["status"] = fields
	if isUnstructured(obj) {
		return nil // The content is its own.
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(content, obj)
}
