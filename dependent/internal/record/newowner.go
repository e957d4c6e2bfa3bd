package record

import (
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
)

// isNewOwner is for an owner that has no record. It reports whether nothing suggests that some code has worked
// on it: the workflow before the record was lost, or the code that the workflow replaces.
func isNewOwner(w *Workflow, owner client.Object) bool {
	// A creation time is cut to the second.
	mayBeFormer := owner.GetCreationTimestamp().Time.Before(w.FormerCodeEnd.Truncate(time.Second))
	// kubectl replace drops the record and the finalizer. If no status would be left to show that, any edit may be one.
	mayBeReplaced := owner.GetGeneration() > 1 && !w.WritesStatus
	return !mayBeReplaced && !w.HasFinalizer(owner.GetFinalizers()) && !mayBeFormer && !hasStatus(owner)
}

// hasStatus reports whether somebody has written the owner's status. Only managedFields tell that from a default.
func hasStatus(owner client.Object) bool {
	if entries := owner.GetManagedFields(); len(entries) > 0 {
		return slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.Subresource == "status" })
	}
	status, _ := kinds.WholeContent(owner)["status"].(map[string]any)
	for name, value := range status {
		if name != "observedGeneration" && value != nil && !reflect.ValueOf(value).IsZero() {
			return true
		}
	}
	return false
}

// externalStepsWithParents returns the names of the External steps that another step can block.
func (w *Workflow) externalStepsWithParents() (names []string) {
	for _, step := range w.Steps {
		if step.Kind == ExternalKind && len(w.Graph.Find(step.Name).Parents) > 0 {
			names = append(names, step.Name)
		}
	}
	return names
}
