// Package marks has the labels, annotations and owner references that a workflow puts on its objects, and
// says what they prove. All of them are stored in users' clusters, and can never change.
package marks

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/internal/kube"
)

const (
	// OwnerUIDSuffix is the longest of the suffixes that follow a workflow's name.
	OwnerUIDSuffix = ".owner-uid"
	// OwnerSuffix ends the annotation that names the owner, whichever workflow has written it.
	OwnerSuffix = ".owner"
	// HandoverManager has a replicas field that a workflow has stopped applying.
	HandoverManager = "kubewait-handover"
)

// Names are those under which one workflow writes to its objects.
type Names struct {
	// Workflow is the field manager, and the finalizer of a Job with a TTL.
	Workflow string

	OwnerUIDLabel, StepLabel string

	// The rest are annotations.
	Owner         string
	Object        string // names the object itself, which a copy gets wrong
	Applied       string // the hash of what was applied; never on a Secret
	Fields        string // the hashes of those applied fields that may be immutable
	Retained      string
	Position      string // under OneAtATime
	Changed       string // under OneAtATime, until the object's controller has reacted
	JobHash       string // the hash of the desired Job
	RestartHashes string // under RestartOn
	Restart       string // on a Pod template, once an input has changed
}

// NamesOf derives the names from that of a workflow.
func NamesOf(workflow string) *Names {
	return &Names{
		Workflow:      workflow,
		OwnerUIDLabel: workflow + OwnerUIDSuffix,
		StepLabel:     workflow + ".step",
		Owner:         workflow + OwnerSuffix,
		Object:        workflow + ".object",
		Applied:       workflow + ".applied",
		Fields:        workflow + ".fields",
		Retained:      workflow + ".retained",
		Position:      workflow + ".position",
		Changed:       workflow + ".changed",
		JobHash:       workflow + ".state",
		RestartHashes: workflow + ".inputs",
		Restart:       workflow + ".restart",
	}
}

// IsMark reports whether key is that of one of the workflow's labels or annotations on an object.
func (n *Names) IsMark(key string) bool {
	return slices.Contains([]string{
		n.OwnerUIDLabel, n.StepLabel, n.Owner, n.Object, n.Applied, n.Fields,
		n.Retained, n.Position, n.Changed, n.JobHash, n.RestartHashes,
	}, key)
}

// StepOf returns the name of the step that obj is labelled with.
func (n *Names) StepOf(obj client.Object) string { return obj.GetLabels()[n.StepLabel] }

// OwnerOf returns the UID of the owner that obj's annotation or label names.
func (n *Names) OwnerOf(obj client.Object) types.UID {
	if owner, ok := ParseOwner(obj.GetAnnotations()[n.Owner]); ok {
		return owner.UID
	}
	return types.UID(obj.GetLabels()[n.OwnerUIDLabel])
}

// IsOwnEntry reports whether the entry has the fields that the workflow has applied.
func (n *Names) IsOwnEntry(entry metav1.ManagedFieldsEntry) bool {
	return IsApplyEntry(entry, n.Workflow)
}

// AppliedFields returns the fields that the workflow has applied to obj, and nobody has changed since.
func (n *Names) AppliedFields(obj client.Object) fields.Set {
	for _, entry := range obj.GetManagedFields() {
		if n.IsOwnEntry(entry) {
			return fields.In(entry)
		}
	}
	return nil
}

// HasApplied reports whether managedFields gives the workflow a mark that names the
// owner. Having an entry is not enough: a copy that is created with the original's
// managedFields keeps of that entry the fields that the copy lacks.
func (n *Names) HasApplied(obj client.Object) bool {
	applied := n.AppliedFields(obj)
	_, annotated := obj.GetAnnotations()[n.Owner]
	_, labelled := obj.GetLabels()[n.OwnerUIDLabel]
	return annotated && applied.Has(fields.At("metadata", "annotations", n.Owner)) ||
		labelled && applied.Has(fields.At("metadata", "labels", n.OwnerUIDLabel))
}

// HasWritten reports whether it is proven that the workflow wrote obj.
//
// Labels and annotations prove nothing by being there, since other tools copy them.
// The proof is an annotation that names obj itself or, for an object from before that
// annotation, managedFields saying that the workflow applied the marks.
func (n *Names) HasWritten(kind kinds.Kind, obj client.Object) bool {
	if name, named := obj.GetAnnotations()[n.Object]; named {
		return name == ObjectName(kind, client.ObjectKeyFromObject(obj))
	}
	return n.HasApplied(obj)
}

// HasWrittenFor reports whether it is proven that the workflow wrote obj for this owner.
func (n *Names) HasWrittenFor(owner Owner, kind kinds.Kind, obj client.Object) bool {
	if metav1.GetControllerOfNoCopy(obj) != nil && !owner.Controls(obj) || !n.HasWritten(kind, obj) {
		return false
	}
	if n.OwnerOf(obj) == owner.UID {
		return true
	}
	// A tool that moves an owner to another cluster updates the references to it, but not the marks.
	marked, _ := ParseOwner(obj.GetAnnotations()[n.Owner])
	return owner.Controls(obj) && owner.Succeeds(marked)
}

// WasLeftBy reports whether the workflow wrote obj for one of the earlier owners of a restored owner, and none of
// those can still have it. That is so if one had this owner's place, or if obj was restored with the owner from its
// namespace to another.
func (n *Names) WasLeftBy(earlier []Owner, owner Owner, kind kinds.Kind, obj client.Object) bool {
	if len(earlier) == 0 {
		return false
	}
	marked, _ := ParseOwner(obj.GetAnnotations()[n.Owner])
	controller := metav1.GetControllerOfNoCopy(obj)
	switch {
	case !marked.IsAmong(earlier), controller != nil && controller.UID != marked.UID && controller.UID != owner.UID:
		return false
	case owner.Succeeds(marked):
		return n.HasWritten(kind, obj)
	}
	original := ObjectName(kind, client.ObjectKey{Namespace: marked.Namespace, Name: obj.GetName()})
	return obj.GetNamespace() == owner.Namespace && obj.GetAnnotations()[n.Object] == original
}

// Among returns the keys of those annotations that some workflow has put on the object that has them.
func Among(annotations map[string]string) (keys []string) {
	for key, value := range annotations {
		workflow, isOwnerAnnotation := strings.CutSuffix(key, OwnerSuffix)
		if !isOwnerAnnotation {
			continue
		}
		if _, isMark := ParseOwner(value); isMark {
			names := NamesOf(workflow)
			keys = append(keys, slices.DeleteFunc(slices.Collect(maps.Keys(annotations)), func(other string) bool {
				return !names.IsMark(other)
			})...)
		}
	}
	return keys
}

// OtherFinalizers returns obj's finalizers but for the workflow's.
func (n *Names) OtherFinalizers(obj client.Object) []string {
	return slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(name string) bool { return name == n.Workflow })
}

// RestartPath leads to the Restart annotation.
func (n *Names) RestartPath() []string {
	return []string{"spec", "template", "metadata", "annotations", n.Restart}
}

// RestartOf returns the Restart annotation of a workload, or "".
func (n *Names) RestartOf(kind kinds.Kind, obj client.Object) string {
	switch workload := obj.(type) { // Converting a whole workload is slow.
	case *appsv1.Deployment:
		return workload.Spec.Template.Annotations[n.Restart]
	case *appsv1.StatefulSet:
		return workload.Spec.Template.Annotations[n.Restart]
	}
	if !kinds.RollsPods(kind) {
		return ""
	}
	restart, _, _ := unstructured.NestedString(kinds.WholeContent(obj), n.RestartPath()...)
	return restart
}

// IsApplyEntry reports whether the entry has the fields that the manager has applied to the object itself.
func IsApplyEntry(entry metav1.ManagedFieldsEntry, manager string) bool {
	return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

// ObjectName is the value of the Object annotation.
func ObjectName(kind kinds.Kind, key client.ObjectKey) string {
	return kube.Describe(kind.GVK.GroupKind().String(), key)
}

// Annotate sets an annotation of body, or removes it if value is empty.
func Annotate(body *unstructured.Unstructured, key, value string) {
	if value == "" {
		unstructured.RemoveNestedField(body.Object, "metadata", "annotations", key)
		return
	}
	_ = unstructured.SetNestedField(body.Object, value, "metadata", "annotations", key) // A body has the maps on the way.
}
