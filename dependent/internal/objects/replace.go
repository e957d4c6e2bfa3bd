package objects

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/removal"
)

// Carried is what an object that is replaced leaves to its successor.
type Carried struct {
	// Replicas is the size of a workload whose desired state has none. The new one would
	// otherwise start at 1, and delete the Pods that it adopts.
	Replicas *int64 `json:"replicas,omitempty"`
	// Inputs and Restart are the marks of RestartOn.
	Inputs  string `json:"inputs,omitempty"`
	Restart string `json:"restart,omitempty"`
}

// replace follows a change that desired has made to immutable fields. With Replace it deletes the object,
// but only on two more proofs: the server would take the new object, and admission would let the old one be changed.
func (s *Set) replace(ctx context.Context, m *member, t target, body *unstructured.Unstructured, changed []fields.Path) (outcome, error) {
	live := t.live
	var names []string
	for _, path := range changed {
		names = append(names, path.String())
	}
	immutable := strings.Join(names, ", ")
	fresh, err := s.body(m, nil)
	if err != nil {
		return outcome{}, err
	}
	err = s.tryCreate(ctx, s.withoutAllocationsOf(live, fresh))
	switch {
	case len(lasting(causesOf(err))) > 0:
		return s.refused(err, fresh)
	case !s.Replace:
		return outcome{verdict: failed(immutable + " is immutable: undo the change, use a new name, or Replace the object in the step")}, nil
	case removal.HoldsData(s.Kind.GVK.GroupKind()) && !s.AllowDataLoss:
		return outcome{verdict: failed(immutable + " is immutable, and replacing the object would lose its data: undo the change, or add AllowDataLoss to the step")}, nil
	case err != nil:
		return outcome{}, s.explain(immutable+" cannot be changed, and trying it as a new object failed", err)
	}
	// Validation comes first, so its refusal hid whatever admission would have said.
	rest, err := s.tryUpdates(ctx, t, withStoredValues(body, live, changed))
	if err != nil {
		return outcome{}, s.explain(immutable+" cannot be changed, and it is not replaced while it may not be updated", err)
	}
	change := s.replacementOf(live, rest, changed)
	if s.DryRun {
		s.Owner.Report(ctx, change)
		obj, err := s.Kind.Convert(fresh)
		return outcome{verdict: met(""), applied: inventory.Whole(obj)}, err
	}

	carried, err := s.carriedBy(ctx, fresh, live)
	if err != nil {
		return outcome{}, err
	}
	if carried != (Carried{}) && !s.Owner.Carry(s.Step, m.key, carried) {
		return outcome{verdict: pending(immutable + " is immutable, so it is about to be replaced")}, nil
	}
	propagation := s.propagation()
	if s.ReplaceOrphaning {
		propagation = metav1.DeletePropagationOrphan
	}
	if _, err := s.delete(ctx, live, propagation); err != nil {
		return outcome{}, s.explain("deleting it to replace it", err)
	}
	s.Owner.Report(ctx, change)
	m.readAt, m.known.isReplacing = nil, true
	return outcome{}, errReadAgain
}

// replacementOf describes a replacement. rest is live with all but the immutable changes, or nil.
func (s *Set) replacementOf(live, rest client.Object, changed []fields.Path) Change {
	var differences []fields.Difference
	for _, path := range changed {
		differences = append(differences, fields.Difference{Path: path})
	}
	if rest != nil {
		differences = append(differences, s.dropMarks(s.differences(live, rest), live)...)
	} else {
		rest = live
	}
	change := s.changeOf(Replace, live, rest, differences)
	if !s.ReplaceOrphaning {
		runsPods := hasPods(contentOf(live)) && (!s.Kind.Is(jobKind) || !jobStatusOf(live).finished())
		change.RestartsPods = runsPods || s.Kind.Is(podKind)
	}
	return change
}

func (s *Set) carriedBy(ctx context.Context, fresh *unstructured.Unstructured, live client.Object) (Carried, error) {
	var carried Carried
	if s.ReplaceOrphaning { // Otherwise the Pods start afresh anyway.
		carried = s.restartMarksOf(live)
	}
	replicas, hasReplicas := valueAt(contentOf(live), replicasPath).(int64)
	if !hasReplicas || valueAt(fresh.Object, replicasPath) != nil {
		return carried, nil
	}
	scalable, err := s.Kube.HasScale(ctx, s.Kind.GVK)
	if err != nil {
		return carried, fmt.Errorf("finding out whether it can be scaled: %w", err)
	}
	if scalable {
		carried.Replicas = &replicas
	}
	return carried, nil
}
