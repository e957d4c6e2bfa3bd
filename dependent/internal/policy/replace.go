package policy

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

// replace deals with a change that desired has made to immutable fields. With Replace it deletes the object, so that
// it is created again. Without, the step fails.
type replace struct {
	step         *apply.Step
	replacements record.Replacements
	// No object is deleted before the owner's status has what it leaves to its successor, unless
	// needsNoStoring. areStored is set if it has the replacements.
	areStored, needsNoStoring bool
}

// ChangeBody implements apply.Policy. It gives a new workload the size of the one that it replaces. The
// next apply hands that field over.
func (p *replace) ChangeBody(w *apply.Write) error {
	replicas := inheritedBy(p.step, p.replacements, w.Key).Replicas
	if w.Live == nil && replicas != nil && p.step.Replace && kinds.ReplicasPath.ValueIn(w.Body.Object) == nil {
		// The server refuses a spec that is no map.
		_ = unstructured.SetNestedField(w.Body.Object, *replicas, kinds.ReplicasPath.Names()...)
	}
	return nil
}

// HoldWrite implements apply.Policy. It holds every change to immutable fields. It deletes the object only on two
// more proofs: the server would take the new one, and admission would let the old one be changed.
func (p *replace) HoldWrite(ctx context.Context, w *apply.Write) (*apply.Outcome, error) {
	if w.Immutable == nil {
		return nil, nil
	}
	s, change := p.step, w.Immutable
	var paths []string
	for _, path := range change.Fields {
		paths = append(paths, path.String())
	}
	immutable := strings.Join(paths, ", ")

	err := s.DryRun().Create(ctx, kinds.WithoutAllocationsOf(s.Kind, change.Base.Live, change.Successor))
	switch invalid := apply.Invalid(s, err); {
	case invalid != nil:
		return invalid, nil
	case !s.Replace:
		const fix = "undo the change, use a new name, or Replace the object in the step"
		return &apply.Outcome{Verdict: apply.Failed(immutable + " is immutable: " + fix)}, nil
	case kinds.IsData(s.Kind.GVK.GroupKind()) && !s.AllowDataLoss:
		const fix = "undo the change, or add AllowDataLoss to the step"
		message := immutable + " is immutable, and replacing the object would lose its data: " + fix
		return &apply.Outcome{Verdict: apply.Failed(message)}, nil
	case err != nil:
		return nil, write.Explain(s.Kind, immutable+" cannot be changed, and trying it as a new object failed", err)
	}
	// Validation comes first, so its refusal hid whatever admission would have said.
	rest, err := tryUpdates(ctx, s, change.Base, change.Rest)
	if err != nil {
		doing := immutable + " cannot be changed, and it is not replaced while it may not be updated"
		return nil, write.Explain(s.Kind, doing, err)
	}
	return p.delete(ctx, w, rest, immutable)
}

// delete deletes the object, once what it leaves to its successor is stored. rest is as for describe.
func (p *replace) delete(
	ctx context.Context, w *apply.Write, rest client.Object, immutable string,
) (*apply.Outcome, error) {
	s, live := p.step, w.Immutable.Base.Live
	inherited, err := p.inheritanceOf(ctx, w.Body, live)
	if err != nil {
		return nil, err
	}
	name := record.ReplacementName(s.Node.Name, w.Key)
	isStored := p.areStored && reflect.DeepEqual(p.replacements[name], inherited)
	if inherited != (record.Inherited{}) && !isStored && !p.needsNoStoring {
		effects := &apply.Effects{Replacements: record.Replacements{name: inherited}}
		verdict := apply.Pending(immutable + " is immutable, so it is about to be replaced")
		return &apply.Outcome{Verdict: verdict, Effects: effects}, nil
	}
	propagation := s.Propagation()
	if s.ReplaceOrphaning {
		propagation = metav1.DeletePropagationOrphan
	}
	if _, err := s.Writer.Delete(ctx, live, propagation); err != nil {
		return nil, write.Explain(s.Kind, "deleting it to replace it", err)
	}
	effects := &apply.Effects{Changes: []apply.Change{p.describe(live, rest, w.Immutable.Fields)}}
	return &apply.Outcome{IsDeleted: true, Effects: effects}, nil
}

// describe returns the change that a replacement makes. rest is live with all but the immutable changes, or nil.
func (p *replace) describe(live, rest client.Object, immutable []fields.Path) apply.Change {
	s := p.step
	var differences []fields.Difference
	for _, path := range immutable {
		differences = append(differences, fields.Difference{Path: path})
	}
	if rest != nil {
		differences = append(differences, apply.ExceptMarks(s.Names, apply.Differences(s.Names, live, rest), live)...)
	}
	change := apply.NewChange(s, apply.Replace, live, cmp.Or(rest, live), differences)
	if !s.ReplaceOrphaning {
		change.RestartsPods = kinds.RunsPods(s.Kind, live)
	}
	return change
}

// inheritanceOf returns what live leaves to a successor that is to be like body.
func (p *replace) inheritanceOf(
	ctx context.Context, body *unstructured.Unstructured, live client.Object,
) (inherited record.Inherited, err error) {
	s := p.step
	if s.ReplaceOrphaning { // Otherwise the Pods start afresh anyway.
		inherited = restartMarksOf(s, live)
	}
	replicas, hasReplicas := kinds.ReplicasPath.ValueIn(kinds.Content(live)).(int64)
	if !hasReplicas || kinds.ReplicasPath.ValueIn(body.Object) != nil {
		return inherited, nil
	}
	scalable, err := s.Kube.HasScale(ctx, s.Kind.GVK)
	if err != nil {
		return inherited, fmt.Errorf("finding out whether it can be scaled: %w", err)
	}
	if scalable {
		inherited.Replicas = &replicas
	}
	return inherited, nil
}
