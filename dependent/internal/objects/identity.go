package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// Identity names an owner. It is stored on every object, since not all can have an
// owner reference.
type Identity struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
}

// IdentityOf names an owner of the given kind.
func IdentityOf(owner client.Object, gvk schema.GroupVersionKind) Identity {
	return Identity{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Namespace: owner.GetNamespace(), Name: owner.GetName(), UID: uidOf(owner)}
}

// uidOf makes up a UID for the fake client's objects, which have none.
func uidOf(owner client.Object) types.UID {
	if uid := owner.GetUID(); uid != "" {
		return uid
	}
	return types.UID(storedHash([]byte(client.ObjectKeyFromObject(owner).String())))
}

func parseIdentity(annotation string) (Identity, bool) {
	var id Identity
	return id, json.Unmarshal([]byte(annotation), &id) == nil && id.UID != "" && id.Kind != "" && id.Name != ""
}

// Key returns the owner's namespace and name.
func (id Identity) Key() client.ObjectKey {
	return client.ObjectKey{Namespace: id.Namespace, Name: id.Name}
}

func (id Identity) String() string { return kube.Describe(id.Kind, id.Key()) }

// Read asks the API server for the owner's metadata. It returns nil if the owner is gone.
func (id Identity) Read(ctx context.Context, api *kube.Client) (*metav1.PartialObjectMetadata, error) {
	live := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: id.APIVersion, Kind: id.Kind}}
	err := api.Get(ctx, id.Key(), live)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", id, err)
	case uidOf(live) != id.UID:
		return nil, nil
	}
	return live, nil
}

// succeeds reports whether id has taken the name of other, which is thus gone.
func (id Identity) succeeds(other Identity) bool {
	groupKind := func(id Identity) schema.GroupKind {
		return schema.FromAPIVersionAndKind(id.APIVersion, id.Kind).GroupKind()
	}
	return id.UID != other.UID && id.Key() == other.Key() && groupKind(id) == groupKind(other)
}

// canBeReferredToFrom reports whether an object in the namespace may have a reference to the owner.
func (id Identity) canBeReferredToFrom(namespace string) bool {
	return id.Namespace == "" || id.Namespace == namespace
}

func (id Identity) isTargetOf(ref metav1.OwnerReference) bool { return ref.UID == id.UID }

func (id Identity) isReferredToBy(obj client.Object) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), id.isTargetOf)
}

func (id Identity) controls(obj client.Object) bool {
	controller := metav1.GetControllerOfNoCopy(obj)
	return controller != nil && id.isTargetOf(*controller)
}

func (id Identity) reference() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: id.APIVersion, Kind: id.Kind, Name: id.Name, UID: id.UID, Controller: new(true), BlockOwnerDeletion: new(true)}
}

func isController(ref metav1.OwnerReference) bool { return ref.Controller != nil && *ref.Controller }
