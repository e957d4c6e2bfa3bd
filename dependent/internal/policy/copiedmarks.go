package policy

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
)

// copiedMarks is for a workload whose owner is another workflow's object. Up to format 3, that workflow's annotations
// were shown to desired, which may have passed them on to the Pod template. Taking them off would restart the Pods.
type copiedMarks struct{}

// ChangeBody implements apply.Policy. It keeps them as they are stored.
func (copiedMarks) ChangeBody(w *apply.Write) error {
	if w.Live == nil {
		return nil
	}
	path := []string{"spec", "template", "metadata", "annotations"}
	stored, _, _ := unstructured.NestedStringMap(kinds.WholeContent(w.Live), path...)
	for _, key := range marks.Among(stored) {
		if err := unstructured.SetNestedField(w.Body.Object, stored[key], append(path, key)...); err != nil {
			return err
		}
	}
	return nil
}

// HoldWrite implements apply.Policy. It holds nothing.
func (copiedMarks) HoldWrite(context.Context, *apply.Write) (*apply.Outcome, error) { return nil, nil }
