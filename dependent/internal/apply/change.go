package apply

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
)

// Differences returns what a write has changed. The workflow's marks count only if nothing else has.
func Differences(names *marks.Names, before, after client.Object) []fields.Difference {
	known := fields.In(slices.Concat(before.GetManagedFields(), after.GetManagedFields())...)
	for _, ref := range after.GetOwnerReferences() { // A dry run may have given it no manager.
		known = known.Union(fields.Only(referencePath(ref.UID)))
	}
	all := fields.Diff(known, kinds.Content(before), kinds.Content(after))
	if others := ExceptMarks(names, all, after); len(others) > 0 {
		return others
	}
	return all
}

func referencePath(uid types.UID) fields.Path {
	return append(fields.At("metadata", "ownerReferences"), fmt.Sprintf(`k:{"uid":%q}`, uid))
}

// ExceptMarks leaves out the workflow's own labels and annotations, and obj's reference to itself.
func ExceptMarks(names *marks.Names, differences []fields.Difference, obj client.Object) []fields.Difference {
	toItself := referencePath(obj.GetUID())
	return slices.DeleteFunc(slices.Clone(differences), func(d fields.Difference) bool {
		path := d.Path.Names()
		return len(path) == 3 && path[0] == "metadata" && names.IsMark(path[2]) || d.Path.IsWithin(toItself)
	})
}

// IsOnlyProgress reports whether it is certain that an event finds an object neither ready nor failed, as
// before, and changes neither its metadata nor anything that the workflow has applied.
func IsOnlyProgress(readiness *Readiness, names *marks.Names, old, current client.Object) bool {
	isSameAndStaying := old.GetUID() == current.GetUID() && current.GetDeletionTimestamp() == nil
	if !isSameAndStaying || !readiness.isBuiltIn() || !readiness.isInProgress(current) || !readiness.isInProgress(old) {
		return false
	}
	if digestOfStored(old) == digestOfStored(current) { // That is far quicker, and mostly so.
		return true
	}
	applied := names.AppliedFields(old)
	return !slices.ContainsFunc(Differences(names, old, current), func(d fields.Difference) bool {
		return applied.Has(d.Path) || applied.HasAsWhole(d.Path) || d.Path.IsWithin(fields.At("metadata"))
	})
}

// NewChange describes a write that has taken before, which is nil for a creation, to after.
func NewChange(s *Step, action Action, before, after client.Object, differences []fields.Difference) Change {
	change := Change{Step: s.Node.Name, Action: action, Kind: s.Kind.GVK, Key: client.ObjectKeyFromObject(after)}
	if action == TakeOver { // Every takeover adds them.
		differences = ExceptMarks(s.Names, differences, after)
	}
	for _, d := range differences {
		change.Fields = append(change.Fields, d.Path.String())
		if d.Removed {
			change.Removed = append(change.Removed, d.Path.String())
		}
	}
	change.RestartsPods = before != nil && kinds.UpdateRestartsPods(s.Kind, before, after, differences)
	return change
}

// causeOfRewrite says what made a second write to an object necessary. live is nil if it was missing.
func causeOfRewrite(names *marks.Names, isRepair bool, live client.Object, differences []fields.Difference) string {
	var path fields.Path
	if len(differences) > 0 {
		path = differences[0].Path
	}
	switch {
	case !isRepair:
		return desiredKeepsChanging(path.String())
	case live == nil:
		return "something keeps deleting it: stop that, or leave the object out of the workflow"
	}
	who := "something"
	var latest metav1.ManagedFieldsEntry
	for _, entry := range live.GetManagedFields() {
		if entry.Manager != names.Workflow && fields.In(entry).Has(path) && !entry.Time.Before(latest.Time) {
			latest, who = entry, fmt.Sprintf("field manager %q", entry.Manager)
		}
	}
	return fmt.Sprintf("%s keeps changing %s: stop that, or leave the field out of desired", who, path)
}
