package apply

import (
	"maps"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

// markedBody returns a copy of a rendered object with the workflow's marks. It has no precondition.
func markedBody(
	s *Step, desired *DesiredObject, rendered *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	body := rendered.DeepCopy()
	ownLabels, ownAnnotations := marksOf(s, desired)
	if desired.JobHashes != nil {
		ownAnnotations[s.Names.JobHash] = desired.JobHashes.Current
	}
	// An author may have copied another step's metadata.
	annotations := body.GetAnnotations()
	for _, key := range []string{s.Names.Applied, s.Names.Fields, s.Names.Changed, s.Names.RestartHashes} {
		delete(annotations, key)
	}
	body.SetLabels(merged(body.GetLabels(), ownLabels))
	body.SetAnnotations(merged(annotations, ownAnnotations))

	// Authors often set the reference from habit. Under the fake client it has no UID.
	references := slices.DeleteFunc(body.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return ref.UID == s.Owner.UID || ref.UID == "" && ref.Name == s.Owner.Name
	})
	if s.NeedsReference(desired.Key) {
		references = append(references, s.Owner.Reference())
	}
	if len(references) == 0 {
		references = nil
	}
	body.SetOwnerReferences(references)
	return body, addHashes(s, body)
}

// marksOf returns the labels and annotations that make an object the step's.
func marksOf(s *Step, desired *DesiredObject) (labels, annotations map[string]string) {
	labels = map[string]string{s.Names.OwnerUIDLabel: string(s.Owner.UID), s.Names.StepLabel: s.Node.Name}
	annotations = map[string]string{
		s.Names.Owner: s.Owner.Annotation(), s.Names.Object: marks.ObjectName(s.Kind, desired.Key),
	}
	if s.Retain {
		annotations[s.Names.Retained] = "true"
	}
	if s.OneAtATime {
		annotations[s.Names.Position] = strconv.Itoa(desired.position)
	}
	return labels, annotations
}

// MarksPatch returns the patch that gives an object the step's labels and annotations, and takes off
// those that another step, or another builder, has left.
func MarksPatch(s *Step, desired *DesiredObject) write.Metadata {
	labels, annotations := marksOf(s, desired)
	patch := write.Metadata{Labels: labels, Annotations: map[string]*string{s.Names.Retained: nil, s.Names.Position: nil}}
	for key, value := range annotations {
		patch.Annotations[key] = &value
	}
	return patch
}

// hasMarks reports whether MarksPatch would change nothing.
func hasMarks(s *Step, desired *DesiredObject, live client.Object) bool {
	patch, annotations := MarksPatch(s, desired), live.GetAnnotations()
	for key, value := range patch.Annotations {
		if annotations[key] != ptr.Deref(value, "") {
			return false
		}
	}
	return maps.Equal(live.GetLabels(), labels.Merge(live.GetLabels(), patch.Labels))
}

// hasWantedReferences reports whether obj refers to the owner and to itself if it should, and only then.
func hasWantedReferences(s *Step, obj client.Object) bool {
	toOwner := s.NeedsReference(client.ObjectKeyFromObject(obj))
	toItself := toOwner && s.RefersToItself && obj.GetUID() != ""
	return toOwner == s.Owner.IsReferredToBy(obj) && toItself == marks.RefersToItself(obj)
}

// wantedReferences returns obj's owner references as they should be.
func wantedReferences(s *Step, obj client.Object) []metav1.OwnerReference {
	// Any other controller is a deleted owner of the same name.
	references := slices.DeleteFunc(s.Owner.OtherReferences(obj), func(ref metav1.OwnerReference) bool {
		return ref.Controller != nil && *ref.Controller
	})
	if !s.NeedsReference(client.ObjectKeyFromObject(obj)) {
		return references
	}
	references = append(references, s.Owner.Reference())
	if s.RefersToItself && obj.GetUID() != "" {
		references = append(references, metav1.OwnerReference{
			APIVersion: s.Kind.GVK.GroupVersion().String(), Kind: s.Kind.GVK.Kind, Name: obj.GetName(), UID: obj.GetUID(),
		})
	}
	return references
}
