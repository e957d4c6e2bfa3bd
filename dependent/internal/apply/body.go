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

// markedBody returns a copy of a rendered object with the workflow's marks, to apply over live, which may be nil. It
// has no precondition.
func markedBody(
	s *Step, desired *DesiredObject, rendered *unstructured.Unstructured, live client.Object,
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
	if len(references) == 0 {
		references = nil
	}
	body.SetOwnerReferences(references)
	if s.Retain || !s.Owner.CanBeReferredToFrom(desired.Key.Namespace) {
		return body, addHashes(s, body)
	}
	// The hash covers the reference either way, so that a patch alone takes that off or puts it on.
	body.SetOwnerReferences(append(references, s.Owner.Reference()))
	err := addHashes(s, body)
	if !appliesReference(s, live) {
		body.SetOwnerReferences(references)
	}
	return body, err
}

// appliesReference reports whether the reference to the owner is a part of the body. Wherever that leaves the
// references other than they should be, a patch follows.
func appliesReference(s *Step, live client.Object) bool {
	switch {
	case live == nil:
		return !s.GivesNoReference
	case s.GivesNoReference:
		return s.Owner.IsReferredToBy(live)
	}
	// An object can have only one controller, and an apply does not remove an earlier owner that a restore has set.
	return metav1.GetControllerOfNoCopy(live) == nil || !s.IsLeftByEarlierOwner(live) || s.Owner.Controls(live)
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

// TakeoverPatch is MarksPatch with the owner references too, for an object that the step does not want.
func TakeoverPatch(s *Step, obj client.Object) write.Metadata {
	patch := MarksPatch(s, &DesiredObject{Key: client.ObjectKeyFromObject(obj)})
	patch.OwnerReferences = new(wantedReferences(s, obj))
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

// hasWantedReferences reports whether obj refers to the owner if it should, and only then, and not to itself.
func hasWantedReferences(s *Step, obj client.Object) bool {
	hasEarlierController := metav1.GetControllerOfNoCopy(obj) != nil && !s.Owner.Controls(obj) && len(s.EarlierOwners) > 0
	return s.NeedsReference(client.ObjectKeyFromObject(obj)) == s.Owner.IsReferredToBy(obj) &&
		!marks.RefersToItself(obj) && !hasEarlierController
}

// wantedReferences returns obj's owner references as they should be.
func wantedReferences(s *Step, obj client.Object) []metav1.OwnerReference {
	// Any other controller is a deleted owner of the same name.
	references := slices.DeleteFunc(s.Owner.OtherReferences(obj), func(ref metav1.OwnerReference) bool {
		return ref.Controller != nil && *ref.Controller
	})
	if s.NeedsReference(client.ObjectKeyFromObject(obj)) {
		references = append(references, s.Owner.Reference())
	}
	return references
}
