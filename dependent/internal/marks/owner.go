package marks

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// Owner names the owner of a workflow's objects. It is stored on each of them, since not all
// can have an owner reference.
type Owner struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
}

// NewOwner names an object of the given kind.
func NewOwner(obj client.Object, gvk schema.GroupVersionKind) Owner {
	return Owner{
		APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind,
		Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: uidOf(obj),
	}
}

// uidOf makes up a UID for the fake client's objects, which have none.
func uidOf(obj client.Object) types.UID {
	if uid := obj.GetUID(); uid != "" {
		return uid
	}
	return types.UID(Hash([]byte(client.ObjectKeyFromObject(obj).String())))
}

// ParseOwner reports false unless the annotation names an owner.
func ParseOwner(annotation string) (Owner, bool) {
	var o Owner
	err := json.Unmarshal([]byte(annotation), &o)
	return o, err == nil && o.UID != "" && o.Kind != "" && o.Name != ""
}

// Annotation returns the text that ParseOwner reads.
func (o Owner) Annotation() string {
	encoded, _ := json.Marshal(o) // Strings always encode.
	return string(encoded)
}

// Key returns the owner's namespace and name.
func (o Owner) Key() client.ObjectKey { return client.ObjectKey{Namespace: o.Namespace, Name: o.Name} }

// String names the owner for a message.
func (o Owner) String() string { return kube.Describe(o.Kind, o.Key()) }

// Metadata returns an object that has only what o says.
func (o Owner) Metadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: o.APIVersion, Kind: o.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, UID: o.UID},
	}
}

// Read asks the API server for the owner's metadata. It returns nil if the owner is gone.
func (o Owner) Read(ctx context.Context, api *kube.Client) (*metav1.PartialObjectMetadata, error) {
	live := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: o.APIVersion, Kind: o.Kind}}
	err := api.Get(ctx, o.Key(), live)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", o, err)
	case uidOf(live) != o.UID:
		return nil, nil
	}
	return live, nil
}

// Succeeds reports whether o has taken the name of other, which is thus gone.
func (o Owner) Succeeds(other Owner) bool { return o.UID != other.UID && o.hasPlaceOf(other) }

// IsAmong reports whether o is one of the owners, in whichever version of its kind.
func (o Owner) IsAmong(owners []Owner) bool {
	return slices.ContainsFunc(owners, func(other Owner) bool { return o.UID == other.UID && o.hasPlaceOf(other) })
}

func (o Owner) hasPlaceOf(other Owner) bool {
	groupKind := func(o Owner) schema.GroupKind { return schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).GroupKind() }
	return o.Key() == other.Key() && groupKind(o) == groupKind(other)
}

// ReadBefore asks the API server for the owner's metadata as it was before the write that gave it the
// resourceVersion. It returns nil if the API server cannot tell, as it can for only a few minutes.
func (o Owner) ReadBefore(ctx context.Context, api *kube.Client, version string) (client.Object, error) {
	number, err := strconv.ParseUint(version, 10, 64)
	if err != nil {
		return nil, nil //nolint:nilerr // Such versions have no order.
	}
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: o.APIVersion, Kind: o.Kind + "List"}}
	at := &metav1.ListOptions{
		ResourceVersion: strconv.FormatUint(number-1, 10), ResourceVersionMatch: metav1.ResourceVersionMatchExact,
	}
	err = api.List(ctx, list, &client.ListOptions{Namespace: o.Namespace, Raw: at},
		client.MatchingFields{metav1.ObjectNameField: o.Name})
	switch {
	case err == nil && len(list.Items) > 0:
		return &list.Items[0], nil
	case err == nil, apierrors.IsResourceExpired(err), apierrors.IsGone(err),
		apierrors.IsBadRequest(err), apierrors.IsInvalid(err):
		return nil, nil
	}
	return nil, fmt.Errorf("reading %s: %w", o, err)
}

// OtherNamespaces returns those of the namespaces that are neither the owner's nor empty.
func (o Owner) OtherNamespaces(namespaces []string) (others []string) {
	for _, namespace := range namespaces {
		if namespace != "" && namespace != o.Namespace {
			others = append(others, namespace)
		}
	}
	return others
}

// CanBeReferredToFrom reports whether an object in the namespace may have a reference to the owner.
func (o Owner) CanBeReferredToFrom(namespace string) bool {
	return o.Namespace == "" || o.Namespace == namespace
}

// IsReferredToBy reports whether obj has a reference to the owner.
func (o Owner) IsReferredToBy(obj client.Object) bool { return refersTo(obj, o.UID) }

// Controls reports whether obj's controller reference is to the owner.
func (o Owner) Controls(obj client.Object) bool {
	controller := metav1.GetControllerOfNoCopy(obj)
	return controller != nil && controller.UID == o.UID
}

// Reference returns a controller reference to the owner.
func (o Owner) Reference() metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: o.APIVersion, Kind: o.Kind, Name: o.Name, UID: o.UID,
		Controller: new(true), BlockOwnerDeletion: new(true),
	}
}

// OtherReferences returns those of obj that are neither to the owner nor to obj itself.
func (o Owner) OtherReferences(obj client.Object) []metav1.OwnerReference {
	return ReferencesExcept(obj, o.UID, obj.GetUID())
}

// RefersToItself reports whether obj is one of its own owners, as format 3 left those before a backup.
func RefersToItself(obj client.Object) bool { return refersTo(obj, obj.GetUID()) }

func refersTo(obj client.Object, uid types.UID) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == uid })
}

// ReferencesExcept returns obj's owner references but for those to the UIDs.
func ReferencesExcept(obj client.Object, uids ...types.UID) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(obj.GetOwnerReferences()), func(ref metav1.OwnerReference) bool {
		return slices.Contains(uids, ref.UID)
	})
}
