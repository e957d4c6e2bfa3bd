package removal

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

// The code that a workflow replaces has put none of the workflow's labels on its objects. A step that is
// removed before it has ever run finds them in another way, and marks them. They are then like any other.

// formerObjects has those of each step that has some.
type formerObjects map[*SurveyedStep][]client.Object

// findFormerObjects sets the Err of a step whose search fails.
func findFormerObjects(ctx context.Context, in SurveyInput, steps []*SurveyedStep) formerObjects {
	found := formerObjects{}
	for _, step := range steps {
		hasSameKind := func(other *SurveyedStep) bool { return other != step && other.Kind == step.Kind }
		var err error
		switch {
		case step.Former == nil || step.Err != nil:
		case step.Former.AreKnown:
			found[step], err = formerByName(ctx, step.Objects, step.Former.Unrendered)
		case in.IsTeardown && !slices.ContainsFunc(steps, hasSameKind):
			found[step], err = formerByKind(ctx, step.Objects)
		}
		if err != nil {
			step.Err = fmt.Errorf("looking for the former code's objects: %w", err)
		}
	}
	return found
}

// formerByName returns the former code's objects among those that desired has returned. It passes over
// what cannot be rendered, such as an object with no name.
func formerByName(ctx context.Context, s *apply.Step, unrendered []any) (found []client.Object, err error) {
	for _, obj := range unrendered {
		rendered, invalid := s.Render(ctx, obj)
		if invalid != nil || s.View.Peek(client.ObjectKeyFromObject(rendered)) != nil {
			continue
		}
		live, err := s.View.Read(ctx, client.ObjectKeyFromObject(rendered))
		if err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
		if live != nil && isFromFormerCode(s, live) {
			found = append(found, live)
		}
	}
	return found, nil
}

// formerByKind returns every object of the step's kind that the former code made and the owner
// controls. It is for teardown, when they would all go anyway.
func formerByKind(ctx context.Context, s *apply.Step) (found []client.Object, err error) {
	items := &metav1.PartialObjectMetadataList{}
	items.SetGroupVersionKind(s.Kind.GVK.GroupVersion().WithKind(s.Kind.GVK.Kind + "List"))
	if err := s.Kube.List(ctx, items, client.InNamespace(s.Owner.Namespace)); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	for i := range items.Items {
		listed := &items.Items[i]
		if !s.Owner.Controls(listed) || !isFromFormerCode(s, listed) {
			continue
		}
		live, err := s.View.Read(ctx, client.ObjectKeyFromObject(listed))
		if err != nil {
			return nil, err
		}
		if live != nil && live.GetUID() == listed.UID {
			found = append(found, live)
		}
	}
	return found, nil
}

// isFromFormerCode reports whether obj is what the former code made, and has this owner or none as its controller.
func isFromFormerCode(s *apply.Step, obj client.Object) bool {
	for key, value := range obj.GetAnnotations() {
		if _, ok := marks.ParseOwner(value); ok && strings.HasSuffix(key, marks.OwnerSuffix) {
			return false // A workflow has it, or it is a copy of such an object.
		}
	}
	if metav1.GetControllerOfNoCopy(obj) == nil {
		return s.HasFormerManager(obj)
	}
	managersAreUnknown := len(s.FormerManagers) == 0
	return s.Owner.Controls(obj) && (managersAreUnknown || s.HasFormerManager(obj))
}

// markFormerObjects makes what has been found each step's own. It sets the Err of a step for which that fails.
func markFormerObjects(ctx context.Context, rec *record.Client, steps []*SurveyedStep, found formerObjects) {
	for _, step := range steps {
		for i := 0; i < len(found[step]) && step.Err == nil; i++ {
			step.Err = markFormerObject(ctx, rec, step, found[step][i])
		}
	}
}

// markFormerObject leaves an object alone if the step would not have taken it over.
func markFormerObject(ctx context.Context, rec *record.Client, step *SurveyedStep, obj client.Object) error {
	s, key := step.Objects, client.ObjectKeyFromObject(obj)
	if err := rec.AddStep(ctx, step.Recorded, []string{key.Namespace}, false); err != nil {
		return err
	}
	if !s.Adopt && !s.Owner.Controls(obj) {
		return nil
	}
	marked, err := s.Writer.Patch(ctx, obj, apply.MarksPatch(s, &apply.DesiredObject{Key: key}))
	if err != nil {
		return fmt.Errorf("taking over %s: %w", s.Kind.Describe(key), write.WithoutSecrets(s.Kind, err, obj))
	}
	s.View.Add(marked) // A dry run does not, and the survey must find it.
	return nil
}
