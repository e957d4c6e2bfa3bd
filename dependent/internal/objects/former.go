package objects

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The code that a workflow replaces has put none of the workflow's labels on its objects.
// A step that is removed before it has ever run must find them in another way.

// TrackFormerByName makes [Set.Remove] cover the former code's objects among those that
// desired has returned, and reports whether there are any.
func (s *Set) TrackFormerByName(ctx context.Context, values []any) (bool, error) {
	// With Adopt, the step would have taken one over even with no owner reference.
	formers, err := s.formerByName(ctx, values, s.Settings.Adopt)
	for _, obj := range formers {
		s.trackProven(obj)
	}
	return len(formers) > 0, err
}

// formerByName passes over values that name no object.
func (s *Set) formerByName(ctx context.Context, values []any, mayLackController bool) ([]client.Object, error) {
	if len(values) == 0 {
		return nil, nil
	}
	namespaced, err := s.Kube.IsNamespaced(ctx, s.Settings.Kind.GVK)
	if err != nil {
		return nil, ignoreNotInstalled(err)
	}
	var formers []client.Object
	for _, value := range values {
		body, invalid := render(s.Settings.Kind, value)
		if invalid != nil {
			continue
		}
		key, invalid := keyOf(body, namespaced, s.Owner.Identity())
		if invalid != nil {
			continue
		}
		live, err := s.readLive(ctx, key)
		if err != nil {
			return nil, ignoreNotInstalled(err)
		}
		if live != nil && s.isFormers(live, mayLackController) {
			formers = append(formers, live)
		}
	}
	return formers, nil
}

// TrackFormerByKind makes [Set.Remove] cover every object of the step's kind that the
// former code made for the owner. It is for teardown, when they would all go anyway.
func (s *Set) TrackFormerByKind(ctx context.Context) error {
	gvk := s.Settings.Kind.GVK
	items := &metav1.PartialObjectMetadataList{}
	items.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
	if err := s.Kube.List(ctx, items, client.InNamespace(s.Owner.Identity().Namespace)); err != nil {
		return ignoreNotInstalled(err)
	}
	for i := range items.Items {
		if s.isFormers(&items.Items[i], false) {
			s.trackProven(&items.Items[i])
		}
	}
	return nil
}

// isFormers reports whether obj is proven to be what the former code made for this owner.
func (s *Set) isFormers(obj client.Object, mayLackController bool) bool {
	for key, value := range obj.GetAnnotations() {
		if _, ok := parseIdentity(value); ok && strings.HasSuffix(key, ownerSuffix) {
			return false // A workflow has it, or it is a copy of such an object.
		}
	}
	if metav1.GetControllerOfNoCopy(obj) == nil {
		return mayLackController && s.hasFormerManager(obj)
	}
	managersAreUnknown := len(s.Settings.FormerManagers) == 0
	return s.Owner.Identity().controls(obj) && (managersAreUnknown || s.hasFormerManager(obj))
}

func (s *Set) trackProven(obj client.Object) {
	known := s.Memory.track(client.ObjectKeyFromObject(obj))
	known.uid, known.floor = obj.GetUID(), obj.GetResourceVersion()
}
