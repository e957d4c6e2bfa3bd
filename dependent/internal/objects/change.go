package objects

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// Action is what a change does. Package dependent has these values under the same names.
type Action string

// The actions on an object.
const (
	Create   Action = "Create"
	Update   Action = "Update"
	TakeOver Action = "TakeOver"
	Replace  Action = "Replace"
	Delete   Action = "Delete"
)

// Change is one write to an object.
type Change struct {
	Step   string
	Action Action
	Kind   schema.GroupVersionKind
	Key    client.ObjectKey
	// Fields has the paths of those that differ, and Removed of those among them that are gone.
	Fields, Removed []string
	RestartsPods    bool
	// Reason says why an object is deleted.
	Reason string
}

// differences returns what a write has changed. The workflow's marks count only if nothing else has.
func (s *Settings) differences(before, after client.Object) []fields.Difference {
	known := fields.In(slices.Concat(before.GetManagedFields(), after.GetManagedFields())...)
	for _, ref := range after.GetOwnerReferences() { // A dry run may have given it no manager.
		known = known.Union(referencePath(ref.UID).Set())
	}
	all := fields.Diff(known, contentOf(before), contentOf(after))
	if own := s.dropMarks(all, after); len(own) > 0 {
		return own
	}
	return all
}

func referencePath(uid types.UID) fields.Path {
	return append(fields.At("metadata", "ownerReferences"), fmt.Sprintf(`k:{"uid":%q}`, uid))
}

// dropMarks leaves out the workflow's own labels and annotations, and obj's reference to itself.
func (s *Settings) dropMarks(differences []fields.Difference, obj client.Object) []fields.Difference {
	guard := referencePath(obj.GetUID())
	return slices.DeleteFunc(slices.Clone(differences), func(d fields.Difference) bool {
		names := d.Path.Names()
		return len(names) == 3 && names[0] == "metadata" && s.Names.isMark(names[2]) || d.Path.IsWithin(guard)
	})
}

// changeOf describes a write that has taken before, which is nil for a creation, to after.
func (s *Settings) changeOf(action Action, before, after client.Object, differences []fields.Difference) Change {
	change := Change{Step: s.Step, Action: action, Kind: s.Kind.GVK, Key: client.ObjectKeyFromObject(after)}
	if action == TakeOver { // Every takeover adds them.
		differences = s.dropMarks(differences, after)
	}
	for _, d := range differences {
		if change.Fields = append(change.Fields, d.Path.String()); d.Removed {
			change.Removed = append(change.Removed, d.Path.String())
		}
	}
	change.RestartsPods = before != nil && s.restartsPods(before, after, differences)
	return change
}

var templatePath = fields.At("spec", "template")

// restartsPods reports whether an update with these differences ends Pods that are running.
func (s *Settings) restartsPods(before, after client.Object, differences []fields.Difference) bool {
	touches := func(path fields.Path) bool {
		return slices.ContainsFunc(differences, func(d fields.Difference) bool { return d.Path.IsWithin(path) })
	}
	if s.Kind.Is(podKind) {
		return slices.ContainsFunc(differences, func(d fields.Difference) bool { return d.Path[len(d.Path)-1] == "f:image" })
	}
	old, current := wholeContentOf(before), contentOf(after)
	if !s.rollsPods() || !hasPods(old) || !hasPods(current) || !followsTemplate(current) {
		return false
	}
	// A change that a pause or a strategy has held back rolls out once that is lifted.
	updated, _, _ := unstructured.NestedInt64(old, "status", "updatedReplicas")
	running, _, _ := unstructured.NestedInt64(old, "status", "replicas")
	isLetGo := !followsTemplate(old) || partitionOf(current) < partitionOf(old)
	return touches(templatePath) || isLetGo && updated < running
}

// rollsPods reports whether a change of the kind's Pod template replaces its Pods.
func (s *Settings) rollsPods() bool {
	return s.Kind.Is(deploymentKind) || s.Kind.Is(statefulSetKind) || s.Kind.Is(daemonSetKind) || !isBuiltIn(s.Kind)
}

// hasPods reports whether a workload has a Pod template, and is not scaled to zero.
func hasPods(workload map[string]any) bool {
	_, hasTemplate, _ := unstructured.NestedFieldNoCopy(workload, "spec", "template", "spec", "containers")
	replicas, isScaled, _ := unstructured.NestedInt64(workload, "spec", "replicas")
	return hasTemplate && (!isScaled || replicas > 0)
}

func followsTemplate(workload map[string]any) bool {
	isPaused, _, _ := unstructured.NestedBool(workload, "spec", "paused")
	strategy, _, _ := unstructured.NestedString(workload, "spec", "updateStrategy", "type")
	replicas, isScaled, _ := unstructured.NestedInt64(workload, "spec", "replicas")
	return !isPaused && strategy != "OnDelete" && (!isScaled || partitionOf(workload) < replicas)
}

func partitionOf(workload map[string]any) int64 {
	partition, _, _ := unstructured.NestedInt64(workload, "spec", "updateStrategy", "rollingUpdate", "partition")
	return partition
}
