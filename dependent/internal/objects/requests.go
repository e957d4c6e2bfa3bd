package objects

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// noSuchVersion makes an apply create-only. The API server ignores the version when it
// creates, and otherwise finds it in conflict. A plain create would leave the fields to
// an Update entry, from which no apply can remove them.
const noSuchVersion = "9223372036854775807"

var noCopy = []client.GetOption{client.UnsafeDisableDeepCopy}

// read returns the object no older than floor, or nil if there seems to be none, and has
// the owner woken when it changes. The object may be the cache's own. Only a floor makes
// the cache confirm an absence.
func (s *Set) read(ctx context.Context, key client.ObjectKey, floor string) (client.Object, error) {
	if s.Watched == nil {
		return s.readLive(ctx, key)
	}
	obj := s.Settings.Kind.blank()
	obj.SetResourceVersion(floor)
	err := s.Watched.Get(ctx, key, obj, noCopy...)
	switch {
	case err == nil:
		return obj, nil
	case apierrors.IsNotFound(err):
		return nil, nil
	case key.Namespace == "" || key.Namespace == s.Owner.Identity().Namespace:
		return nil, err
	}
	// The cache may be limited to some namespaces, and the operator's role not.
	s.Owner.WakeAfter(RecheckLater)
	return s.readLive(ctx, key)
}

// readLive asks the API server. It returns nil if there is no such object.
func (s *Set) readLive(ctx context.Context, key client.ObjectKey) (client.Object, error) {
	obj := s.Settings.Kind.blank()
	if err := s.Kube.Get(ctx, key, obj); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return obj, nil
}

// applyAs applies body, provided that the object is still live, or still missing if
// live is nil. It returns the reply.
func (s *Set) applyAs(ctx context.Context, manager string, body *unstructured.Unstructured, live client.Object) (client.Object, error) {
	if err := s.Owner.Confirm(ctx); err != nil {
		return nil, err
	}
	request := body.DeepCopy()
	if live == nil {
		request.SetResourceVersion(noSuchVersion)
	} else {
		request.SetUID(live.GetUID())
		request.SetResourceVersion(live.GetResourceVersion())
	}
	err := s.Kube.Apply(ctx, request, client.FieldOwner(manager), client.ForceOwnership)
	switch {
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		return nil, fmt.Errorf("%w: %s", errReadAgain, err.Error())
	case err != nil:
		return nil, err
	}
	return s.Settings.Kind.convert(request)
}

// patchMetadata merges changes into the metadata of obj as it was read, and returns the reply.
func (s *Set) patchMetadata(ctx context.Context, obj client.Object, changes map[string]any) (client.Object, error) {
	if err := s.Owner.Confirm(ctx); err != nil {
		return nil, err
	}
	changes["resourceVersion"] = obj.GetResourceVersion()
	patch, err := json.Marshal(map[string]any{"metadata": changes})
	if err != nil {
		return nil, err
	}
	patched := s.Settings.Kind.blank()
	patched.SetNamespace(obj.GetNamespace())
	patched.SetName(obj.GetName())
	err = s.Kube.Patch(ctx, patched, client.RawPatch(types.MergePatchType, patch), client.FieldOwner(s.Settings.Names.FieldManager))
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return nil, errReadAgain
	case err != nil:
		return nil, err
	}
	return patched, nil
}

// delete deletes the object as it was read, and no other.
func (s *Set) delete(ctx context.Context, obj client.Object, propagation metav1.DeletionPropagation) error {
	if err := s.Owner.Confirm(ctx); err != nil {
		return err
	}
	err := s.Kube.Delete(ctx, obj.DeepCopyObject().(client.Object), client.PropagationPolicy(propagation),
		client.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())})
	if apierrors.IsConflict(err) {
		return errReadAgain
	}
	return client.IgnoreNotFound(err)
}

// propagation is always named, because a Job's default is to leave its Pods behind.
func (s *Set) propagation() metav1.DeletionPropagation {
	if s.Settings.DeleteInForeground {
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}
