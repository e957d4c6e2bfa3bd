package objects

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// body returns what to apply over live, which may be nil: the desired object with the
// workflow's marks. It has no precondition.
func (s *Set) body(m *member, live client.Object) (*unstructured.Unstructured, error) {
	body := m.rendered.DeepCopy()
	if body == nil {
		var err error
		if body, err = render(s.Settings.Kind, m.value); err != nil {
			return nil, err
		}
	}
	body.SetNamespace(m.key.Namespace)
	names, owner := s.Settings.Names, s.Owner.Identity()

	labels, annotations := s.marks(m.entry)
	// An author may have copied another step's metadata.
	copied := body.GetAnnotations()
	delete(copied, names.appliedAnnotation)
	if s.Settings.Kind.is(jobKind) {
		annotations[names.stateAnnotation] = m.state
	}
	body.SetLabels(merged(body.GetLabels(), labels))
	body.SetAnnotations(merged(copied, annotations))

	// Authors often set the reference from habit. Under the fake client it has no UID.
	references := slices.DeleteFunc(body.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return owner.isTargetOf(ref) || ref.UID == "" && ref.Name == owner.Name
	})
	if s.needsReference(m.key) {
		references = append(references, owner.reference())
	}
	if len(references) == 0 {
		references = nil
	}
	body.SetOwnerReferences(references)

	if !s.Settings.Kind.is(secretKind) {
		encoded, err := json.Marshal(body.Object)
		if err != nil {
			return nil, err
		}
		body.SetAnnotations(withEntry(body.GetAnnotations(), names.appliedAnnotation, storedHash(encoded)))
	}
	if s.jobNeedsFinalizer(body, live) {
		body.SetFinalizers(append(body.GetFinalizers(), names.Finalizer))
	}
	return body, nil
}

// marks returns the labels and annotations that make an object the step's.
func (s *Set) marks(e entry) (labels, annotations map[string]string) {
	names, owner := s.Settings.Names, s.Owner.Identity()
	identity, _ := json.Marshal(owner) // Strings always encode.
	labels = map[string]string{names.ownerUIDLabel: string(owner.UID), names.stepLabel: s.Settings.Step}
	annotations = map[string]string{names.ownerAnnotation: string(identity), names.objectAnnotation: objectName(s.Settings.Kind.GVK.GroupKind(), e.key)}
	if s.Settings.Retain {
		annotations[names.retainedAnnotation] = "true"
	}
	if s.Settings.OneAtATime {
		annotations[names.positionAnnotation] = strconv.Itoa(e.position)
	}
	return labels, annotations
}

func (s *Set) needsReference(key client.ObjectKey) bool {
	return !s.Settings.Retain && s.Owner.Identity().canBeReferredToFrom(key.Namespace)
}

// merged returns a new map with the entries of both. Those of over win.
func merged(under, over map[string]string) map[string]string {
	all := make(map[string]string, len(under)+len(over))
	maps.Copy(all, under)
	maps.Copy(all, over)
	return all
}
