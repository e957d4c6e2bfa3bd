package apply

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

// An apply removes the fields that the applier alone has and no longer asks for. To make it remove
// more, or less, fields are first handed from one manager to another. That changes no value.

// awaitsHandover reports whether obj has fields of the former code, and has never been applied by
// the workflow. What that code writes afterwards is left to it.
func awaitsHandover(s *Step, obj client.Object) bool {
	return !s.CreateOnly && s.HasFormerManager(obj) && !s.Names.HasApplied(obj)
}

// managersFor returns the managedFields under which body should be applied to live, or nil for those that it has.
func managersFor(
	ctx context.Context, s *Step, body *unstructured.Unstructured, live client.Object,
) (write.Managers, error) {
	var next write.Managers
	current := write.Managers(live.GetManagedFields())
	if awaitsHandover(s, live) {
		former, others := current.Split(s.IsFormerEntry)
		next = giveFields(s, others, s.Names.Workflow, fields.In(former...))
		current = next
	}
	// A workload keeps its size when desired stops setting it, as it does to make way for an autoscaler.
	own := slices.IndexFunc(current, s.Names.IsOwnEntry)
	if kinds.ReplicasPath.ValueIn(body.Object) != nil || own < 0 || !fields.In(current[own]).Has(kinds.ReplicasPath) {
		return next, nil
	}
	if scalable, err := s.Kube.HasScale(ctx, s.Kind.GVK); err != nil || !scalable {
		return next, err
	}
	return giveFields(s, current, marks.HandoverManager, fields.Only(kinds.ReplicasPath)), nil
}

// giveFields returns managedFields in which the manager has also applied the given ones.
func giveFields(s *Step, managers write.Managers, manager string, given fields.Set) write.Managers {
	managers = slices.Clone(managers)
	i := slices.IndexFunc(managers, func(e metav1.ManagedFieldsEntry) bool { return marks.IsApplyEntry(e, manager) })
	if i < 0 {
		i, managers = len(managers), append(managers, metav1.ManagedFieldsEntry{
			Manager: manager, Operation: metav1.ManagedFieldsOperationApply,
			APIVersion: s.Kind.GVK.GroupVersion().String(), FieldsType: "FieldsV1",
		})
	}
	managers[i].FieldsV1 = fields.In(managers[i]).Union(given).Encode()
	return managers
}

// takeField returns managedFields in which a field is the workflow's alone, so that the next apply removes it.
func takeField(s *Step, managers write.Managers, path fields.Path) write.Managers {
	var rest write.Managers
	for _, entry := range managers {
		if left := fields.In(entry).Without(path); left != nil {
			entry.FieldsV1 = left.Encode()
			rest = append(rest, entry)
		}
	}
	return giveFields(s, rest, s.Names.Workflow, fields.Only(path))
}

// maxSuspects bounds the dry runs of one search for conflicts.
const maxSuspects = 64

// managersWithoutConflicts returns managedFields under which a refused body is valid, because the apply then removes
// what another writer or a default has left in its way, such as an env var's value beside our valueFrom. It
// returns nil if there are none. Dry runs prove each removal necessary.
func managersWithoutConflicts(
	ctx context.Context, s *Step, base write.Base, body *unstructured.Unstructured, refusal error,
) write.Managers {
	causes := write.LastingCausesOf(refusal)
	if len(causes) == 0 {
		return nil
	}
	next, dryRun := base.Managers(), s.DryRun()
	merged := dryRun.Merged(next, body, base.Live)
	var suspects []fields.Path
	for _, d := range fields.Diff(fields.In(next...), kinds.Content(merged), kinds.Content(body)) {
		if d.Removed && slices.ContainsFunc(causes, func(c write.Cause) bool { return c.IsNear(d.Path) }) {
			suspects = append(suspects, d.Path)
		}
	}
	// A rule about the change itself, such as "not while a snapshot is taken", lets the same state be
	// created. It is not to be got round.
	isAlsoRefused := func(c write.Cause) bool { return slices.ContainsFunc(causes, c.IsSameAs) }
	if len(suspects) == 0 || !slices.ContainsFunc(write.LastingCausesOf(dryRun.Create(ctx, merged)), isAlsoRefused) {
		return nil
	}
	left := len(causes)
	for _, path := range suspects[:min(len(suspects), maxSuspects)] {
		tried := takeField(s, next, path)
		_, err := dryRun.ApplyUnder(ctx, tried, body, base.Live)
		remaining := len(write.CausesOf(err))
		switch {
		case err == nil:
			return tried
		case remaining > 0 && remaining < left:
			next, left = tried, remaining
		}
	}
	return nil
}
