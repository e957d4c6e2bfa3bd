package objects

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The code that a workflow replaces has put none of the workflow's labels on its objects. A step that is
// removed before it has ever run finds them in another way, and marks them. They are then like any other.

// FormerByName returns the former code's objects among those that desired has returned. It passes over
// values that name no object.
func (s *Set) FormerByName(ctx context.Context, values []any) ([]client.Object, error) {
	var formers []client.Object
	for _, value := range values {
		_, key, invalid := s.renderWithKey(ctx, value)
		if invalid != nil || s.View.Get(key) != nil {
			continue
		}
		live, err := s.View.Read(ctx, key)
		if err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
		if live != nil && s.isFormers(live) {
			formers = append(formers, live)
		}
	}
	return formers, nil
}

// FormerByKind returns every object of the step's kind that the former code made and the owner
// controls. It is for teardown, when they would all go anyway.
func (s *Set) FormerByKind(ctx context.Context) ([]client.Object, error) {
	items := &metav1.PartialObjectMetadataList{}
	items.SetGroupVersionKind(s.Kind.GVK.GroupVersion().WithKind(s.Kind.GVK.Kind + "List"))
	if err := s.Kube.List(ctx, items, client.InNamespace(s.Owner.Identity().Namespace)); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	var formers []client.Object
	for i := range items.Items {
		if obj := &items.Items[i]; s.Owner.Identity().controls(obj) && s.isFormers(obj) {
			live, err := s.View.Read(ctx, client.ObjectKeyFromObject(obj))
			if err != nil {
				return nil, err
			}
			if live != nil && live.GetUID() == obj.UID {
				formers = append(formers, live)
			}
		}
	}
	return formers, nil
}

// isFormers reports whether obj is what the former code made, and has this owner or none as its controller.
func (s *Set) isFormers(obj client.Object) bool {
	for key, value := range obj.GetAnnotations() {
		if _, ok := parseIdentity(value); ok && strings.HasSuffix(key, ownerSuffix) {
			return false // A workflow has it, or it is a copy of such an object.
		}
	}
	if metav1.GetControllerOfNoCopy(obj) == nil {
		return s.hasFormerManager(obj)
	}
	managersAreUnknown := len(s.FormerManagers) == 0
	return s.Owner.Identity().controls(obj) && (managersAreUnknown || s.hasFormerManager(obj))
}

// MarkFormer makes one of the former code's objects the step's, if the step would have taken it over.
func (s *Set) MarkFormer(ctx context.Context, obj client.Object) error {
	if !s.Adopt && !s.Owner.Identity().controls(obj) {
		return nil
	}
	labels, annotations := s.marks(&entry{key: client.ObjectKeyFromObject(obj)})
	marked, err := s.patch(ctx, obj, map[string]any{"labels": labels, "annotations": annotations}, nil)
	if err == nil && s.DryRun {
		s.View.Note(marked)
	}
	return s.withoutSecrets(err, obj)
}
