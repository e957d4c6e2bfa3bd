package objects

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// An apply removes the fields that the applier alone has and no longer asks for. To make it remove
// more, or less, fields are first handed from one manager to another. That changes no value.

var replicasPath = fields.At("spec", "replicas")

// managers are an object's managedFields. No method changes them.
type managers []metav1.ManagedFieldsEntry

// awaitsHandover reports whether obj has fields of the former code, and has never been applied by
// the workflow. What that code writes afterwards is left to it.
func (s *Settings) awaitsHandover(obj client.Object) bool {
	return !s.CreateOnly && s.hasFormerManager(obj) && !s.Names.hasAppliedMarks(obj)
}

func (s *Settings) isFormerEntry(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && slices.Contains(s.FormerManagers, entry.Manager)
}

func (s *Settings) hasFormerManager(obj client.Object) bool {
	return len(s.FormerManagers) > 0 && slices.ContainsFunc(obj.GetManagedFields(), s.isFormerEntry)
}

// managersFor returns the managedFields under which body should be applied to live, or nil for those that it has.
func (s *Set) managersFor(ctx context.Context, body *unstructured.Unstructured, live client.Object) (managers, error) {
	var next managers
	current := managers(live.GetManagedFields())
	if s.awaitsHandover(live) {
		former := slices.DeleteFunc(slices.Clone(current), func(e metav1.ManagedFieldsEntry) bool { return !s.isFormerEntry(e) })
		next = s.give(slices.DeleteFunc(slices.Clone(current), s.isFormerEntry), s.Names.workflow, fields.In(former...))
		current = next
	}
	// A workload keeps its size when desired stops setting it, as it does to make way for an autoscaler.
	own := slices.IndexFunc(current, s.Names.isOwnEntry)
	if valueAt(body.Object, replicasPath) != nil || own < 0 || !fields.In(current[own]).Has(replicasPath) {
		return next, nil
	}
	if scalable, err := s.Kube.HasScale(ctx, s.Kind.GVK); err != nil || !scalable {
		return next, err
	}
	return s.give(current, handoverManager, replicasPath.Set()), nil
}

// give adds fields to those that a manager has applied.
func (s *Settings) give(m managers, manager string, given fields.Set) managers {
	m = slices.Clone(m)
	i := slices.IndexFunc(m, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == manager && e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
	})
	if i < 0 {
		i, m = len(m), append(m, metav1.ManagedFieldsEntry{
			Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: s.Kind.GVK.GroupVersion().String(), FieldsType: "FieldsV1",
		})
	}
	m[i].FieldsV1 = fields.In(m[i]).Union(given).Encode()
	return m
}

// seize makes a field the workflow's alone, so that the next apply removes it.
func (s *Settings) seize(m managers, path fields.Path) managers {
	var rest managers
	for _, entry := range m {
		if left := fields.In(entry).Without(path); left != nil {
			entry.FieldsV1 = left.Encode()
			rest = append(rest, entry)
		}
	}
	return s.give(rest, s.Names.workflow, path.Set())
}

// A target is a stored object that is about to be applied.
type target struct {
	live client.Object
	// imagined has the managedFields that a dry run could not store, or is nil.
	imagined managers
}

func (t target) managers() managers {
	if t.imagined != nil {
		return t.imagined
	}
	return t.live.GetManagedFields()
}

// handOver gives the target these managedFields, unless they are nil.
func (s *Set) handOver(ctx context.Context, t target, next managers) (target, error) {
	switch {
	case next == nil:
		return t, nil
	case s.DryRun:
		return target{live: t.live, imagined: next}, nil
	}
	live, err := s.patch(ctx, t.live, map[string]any{"managedFields": next}, nil)
	return target{live: live}, err
}

func (s *Set) applyTo(ctx context.Context, t target, body *unstructured.Unstructured) (client.Object, error) {
	if t.imagined != nil {
		return s.tryApplyUnder(ctx, t.imagined, body, t.live)
	}
	return s.apply(ctx, body, t.live)
}
