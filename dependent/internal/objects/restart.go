package objects

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A workload with RestartOn has a digest of each input in an annotation of its own. Its Pod template
// gets an annotation only when one of those digests changes, so a new input restarts nothing.

// Input is the content of one step that a workload restarts on.
type Input struct {
	// Names are those under which its digest may be stored. The first is the one to use.
	Names []string
	// Digest is empty if the step has no value in this pass, which counts as no change.
	Digest string
}

// DigestOfContent covers each object's name and all but its other metadata and status, in any order. A Secret's
// digest covers its UID too. Only who may read the Secret knows that, so nobody else can test a guess.
func DigestOfContent(objects []client.Object) string {
	digests := make([]string, len(objects))
	for i, obj := range objects {
		content := contentOf(obj)
		identity := []string{obj.GetNamespace(), obj.GetName()}
		if _, isSecret := obj.(*corev1.Secret); isSecret || obj.GetObjectKind().GroupVersionKind().GroupKind() == secretKind {
			identity = append(identity, string(obj.GetUID()))
		}
		content["metadata"] = identity
		encoded, _ := json.Marshal(content) // It has just been decoded.
		digests[i] = storedHash(encoded)
	}
	slices.Sort(digests)
	return storedHash(fmt.Append(nil, digests))
}

// DigestOfValue covers a value's JSON. The salt must be unknown to whoever can read only the workload.
func DigestOfValue(value any, salt string) (string, error) {
	encoded, err := json.Marshal(value)
	return storedHash(append([]byte(salt+"\n"), encoded...)), err
}

// CheckRestartable says why the step cannot take RestartOn.
func (s *Settings) CheckRestartable() error {
	switch {
	case s.CreateOnly:
		return errors.New("a CreateOnly object is never changed: remove that builder or RestartOn")
	case !s.rollsPods():
		return fmt.Errorf("a %s does not restart its Pods: use RestartOn on a Deployment, StatefulSet or DaemonSet, or a custom kind with spec.template", s.Kind.GVK.Kind)
	}
	return nil
}

func (s *Settings) restartPath() []string {
	return []string{"spec", "template", "metadata", "annotations", s.Names.restartAnnotation}
}

// restartMarksOf returns what RestartOn has written on an object.
func (s *Settings) restartMarksOf(obj client.Object) Carried {
	marks := Carried{Inputs: obj.GetAnnotations()[s.Names.inputsAnnotation]}
	switch workload := obj.(type) { // Converting a whole workload is slow.
	case *appsv1.Deployment:
		marks.Restart = workload.Spec.Template.Annotations[s.Names.restartAnnotation]
	case *appsv1.StatefulSet:
		marks.Restart = workload.Spec.Template.Annotations[s.Names.restartAnnotation]
	default:
		if s.rollsPods() {
			marks.Restart, _, _ = unstructured.NestedString(wholeContentOf(obj), s.restartPath()...)
		}
	}
	return marks
}

// addRestartMarks goes on from the marks that the workload has. The one on the Pod template stays even
// when there are no inputs, since taking it off would restart the Pods too.
func (s *Settings) addRestartMarks(body *unstructured.Unstructured, inputs []Input, before Carried) error {
	if len(inputs) == 0 && before.Restart == "" {
		return nil
	}
	if _, hasTemplate := valueAt(body.Object, templatePath).(map[string]any); !hasTemplate && len(inputs) > 0 {
		return errors.New("RestartOn needs a Pod template at spec.template: have desired set one, or remove the builder")
	}
	var stored map[string]string
	_ = json.Unmarshal([]byte(before.Inputs), &stored) // With none, every input is new.
	digests, hasChanged := make(map[string]string, len(inputs)), false
	for _, input := range inputs {
		var last string
		for _, name := range input.Names {
			last = cmp.Or(last, stored[name])
		}
		current := cmp.Or(input.Digest, last)
		digests[input.Names[0]], hasChanged = current, hasChanged || last != "" && last != current
	}
	encoded, _ := json.Marshal(digests) // Strings always encode.
	annotate(body, s.Names.inputsAnnotation, string(encoded))
	restart := before.Restart
	if hasChanged {
		restart = storedHash(append([]byte(before.Restart), encoded...))
	}
	if restart == "" {
		return nil
	}
	return unstructured.SetNestedField(body.Object, restart, s.restartPath()...)
}
