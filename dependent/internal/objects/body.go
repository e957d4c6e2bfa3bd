package objects

import (
	"encoding/json"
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
		if body, err = render(s.Kind, m.value); err != nil {
			return nil, err
		}
		body.SetNamespace(m.key.Namespace)
	}
	names, owner := s.Names, s.Owner.Identity()

	labels, annotations := s.marks(m.entry)
	// An author may have copied another step's metadata.
	copied := body.GetAnnotations()
	for _, key := range []string{names.appliedAnnotation, names.fieldsAnnotation, names.changedAnnotation, names.inputsAnnotation} {
		delete(copied, key)
	}
	if m.job != nil {
		annotations[names.stateAnnotation] = m.job.current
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

	// What follows depends on live, and so is no part of the hashes.
	if err := s.addHashes(body); err != nil {
		return nil, err
	}
	if s.needsJobFinalizer(body, live) {
		body.SetFinalizers(append(body.GetFinalizers(), names.workflow))
	}
	if live == nil {
		return body, s.addRestartMarks(body, m.inputs, s.Owner.Carried(s.Step, m.key))
	}
	annotate(body, names.changedAnnotation, live.GetAnnotations()[names.changedAnnotation])
	return body, s.addRestartMarks(body, m.inputs, s.restartMarksOf(live))
}

// marks returns the labels and annotations that make an object the step's.
func (s *Set) marks(e *entry) (labels, annotations map[string]string) {
	names, owner := s.Names, s.Owner.Identity()
	identity, _ := json.Marshal(owner) // Strings always encode.
	labels = map[string]string{names.OwnerUIDLabel: string(owner.UID), names.StepLabel: s.Step}
	annotations = map[string]string{names.ownerAnnotation: string(identity), names.objectAnnotation: objectName(s.Kind.GVK.GroupKind(), e.key)}
	if s.Retain {
		annotations[names.retainedAnnotation] = "true"
	}
	if s.OneAtATime {
		annotations[names.positionAnnotation] = strconv.Itoa(e.position)
	}
	return labels, annotations
}
