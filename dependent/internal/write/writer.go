// Package write makes every write to a step's objects, and reads the API server's refusals.
//
// A pass has a [Cluster] writer, and a plan a [PlanWriter]. Nothing that uses a [Writer] knows which. Each write has
// the version that was read as its precondition, and returns [ErrChanged] if that fails.
package write

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ErrChanged says that the object is no longer as it was read. Read it again, at most [MaxTries] times in all.
var ErrChanged = errors.New("it keeps changing while it is written")

// MaxTries bounds how often one object is read again after losing a race.
const MaxTries = 5

// A Writer changes objects of one kind. Its methods return the object as it is afterwards.
type Writer interface {
	// Create applies body, provided that there is no such object.
	Create(ctx context.Context, body *unstructured.Unstructured) (client.Object, error)
	// Apply applies body over a stored object.
	Apply(ctx context.Context, body *unstructured.Unstructured, base Base) (client.Object, error)
	// Patch changes the metadata of a stored object.
	Patch(ctx context.Context, live client.Object, changes Metadata) (client.Object, error)
	// SetManagers gives a stored object other managedFields, for the Apply that follows.
	SetManagers(ctx context.Context, live client.Object, managers Managers) (Base, error)
	// SetReferences gives an object that has just been applied other owner references.
	SetReferences(ctx context.Context, applied client.Object, references []metav1.OwnerReference) (client.Object, error)
	// Delete deletes the object as it was read, and no other. It reports false if that is gone already.
	Delete(ctx context.Context, live client.Object, propagation metav1.DeletionPropagation) (bool, error)

	// Read asks the API server for an object as it is after the writes so far. It returns nil if there is none.
	Read(ctx context.Context, key client.ObjectKey) (client.Object, error)
	// IsGone reports whether the successor of an object that is terminating can be created now.
	IsGone(terminating client.Object) bool
}

// Managers are an object's managedFields.
type Managers []metav1.ManagedFieldsEntry

// Split returns the entries for which matches reports true, and the others.
func (m Managers) Split(matches func(metav1.ManagedFieldsEntry) bool) (matching, others Managers) {
	for _, entry := range m {
		if matches(entry) {
			matching = append(matching, entry)
		} else {
			others = append(others, entry)
		}
	}
	return matching, others
}

// A Base is a stored object that is about to be applied over.
type Base struct {
	Live client.Object
	// unsaved has the managedFields that a dry run could not store, or is nil.
	unsaved Managers
}

// Managers returns the managedFields under which the apply takes place.
func (b Base) Managers() Managers {
	if b.unsaved != nil {
		return b.unsaved
	}
	return b.Live.GetManagedFields()
}

// Metadata is a merge patch of an object's metadata. What is nil or empty stays as it is.
type Metadata struct {
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations has nil for one that is to be removed.
	Annotations     map[string]*string       `json:"annotations,omitempty"`
	OwnerReferences *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
	Finalizers      *[]string                `json:"finalizers,omitempty"`
	ManagedFields   Managers                 `json:"managedFields,omitempty"`
}
