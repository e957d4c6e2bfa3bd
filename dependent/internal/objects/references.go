package objects

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A deletion of the owner in the foreground has the garbage collector delete its objects at once,
// unless they have a second owner that lives. A guarded object has one: itself. That needs no other
// object and no further rights. It keeps its reference to the owner too, which is the only lasting
// sign that the owner was not deleted with the Orphan policy.

func (s *Set) needsReference(key client.ObjectKey) bool {
	return !s.Retain && s.Owner.Identity().canBeReferredToFrom(key.Namespace)
}

func guardOf(obj client.Object) func(metav1.OwnerReference) bool {
	return func(ref metav1.OwnerReference) bool { return ref.UID == obj.GetUID() }
}

func isGuarded(obj client.Object) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), guardOf(obj))
}

// hasWantedReferences reports whether obj refers to the owner and to itself if it should, and only then.
func (s *Set) hasWantedReferences(obj client.Object) bool {
	toOwner := s.needsReference(client.ObjectKeyFromObject(obj))
	toItself := toOwner && s.IsGuarded && obj.GetUID() != ""
	return toOwner == s.Owner.Identity().isReferredToBy(obj) && toItself == isGuarded(obj)
}

// wantedReferences returns obj's owner references as they should be.
func (s *Set) wantedReferences(obj client.Object) []metav1.OwnerReference {
	// Any other controller is a deleted owner of the same name.
	references := slices.DeleteFunc(s.otherReferences(obj), isController)
	if !s.needsReference(client.ObjectKeyFromObject(obj)) {
		return references
	}
	references = append(references, s.Owner.Identity().reference())
	if s.IsGuarded && obj.GetUID() != "" {
		references = append(references, metav1.OwnerReference{APIVersion: s.Kind.GVK.GroupVersion().String(), Kind: s.Kind.GVK.Kind, Name: obj.GetName(), UID: obj.GetUID()})
	}
	return references
}

// otherReferences returns those that are neither to the owner nor to obj itself.
func (s *Set) otherReferences(obj client.Object) []metav1.OwnerReference {
	references := slices.DeleteFunc(slices.Clone(obj.GetOwnerReferences()), s.Owner.Identity().isTargetOf)
	return slices.DeleteFunc(references, guardOf(obj))
}

// confirmBeforeRestoringReference guards against the garbage collector, which may be
// orphaning live for a deletion that the cache has not shown yet. Putting the reference
// back would have it deleted.
func (s *Set) confirmBeforeRestoringReference(ctx context.Context, live client.Object) error {
	if live == nil || !s.needsReference(client.ObjectKeyFromObject(live)) || s.Owner.Identity().isReferredToBy(live) {
		return nil
	}
	return s.Owner.ConfirmNow(ctx)
}
