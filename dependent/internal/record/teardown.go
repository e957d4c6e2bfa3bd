package record

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A Cascade is what is known of how an owner was deleted, as with kubectl's --cascade. It is empty if nothing is.
type Cascade string

const (
	// CascadeDelete is a deletion in the foreground or the background.
	CascadeDelete Cascade = "delete"
	// CascadeOrphan leaves everything in place.
	CascadeOrphan Cascade = "orphan"
	// CascadeUnseen is one that nothing has shown. Teardown runs, but data stays.
	CascadeUnseen Cascade = "unseen"
	// strippedInFormat3 is how that format stored an orphaning that only a stripped reference had shown.
	strippedInFormat3 Cascade = "unknown"
)

// Teardown is what is known of the deletion of the owner that has this UID.
type Teardown struct {
	UID     types.UID `json:"uid"`
	Cascade Cascade   `json:"cascade,omitempty"`
	// Stripped names an object that had lost its owner reference, for the Event.
	Stripped string `json:"stripped,omitempty"`
	// Finished has the steps for which teardown has nothing more to do, if a later pass could not tell: OnDelete steps,
	// and those that have let go of their resources.
	Finished []string `json:"finished,omitempty"`
	// GivenUp has the OnDelete steps among them that were not met, and Retained those whose RetainWhen was true.
	GivenUp  []string `json:"givenUp,omitempty"`
	Retained []string `json:"retained,omitempty"`
}

// TeardownEnd says how a step's part in teardown has ended.
type TeardownEnd struct{ IsGivenUp, IsRetained bool }

// WhyOrphaned completes a sentence that ends with "because". It is empty unless the deletion leaves
// everything in place.
func (t Teardown) WhyOrphaned() string {
	switch {
	case t.Cascade != CascadeOrphan:
		return ""
	case t.Stripped != "":
		return t.Stripped + " has lost its owner reference, as it does when the owner is deleted with the Orphan policy"
	}
	return "the owner is deleted with the Orphan policy"
}

// CascadeOf returns what the finalizers of an owner show. They do so only until the garbage collector has
// done its part.
func CascadeOf(owner client.Object) Cascade {
	switch finalizers := owner.GetFinalizers(); {
	case owner.GetDeletionTimestamp() == nil:
	case slices.Contains(finalizers, metav1.FinalizerOrphanDependents):
		return CascadeOrphan
	case slices.Contains(finalizers, metav1.FinalizerDeleteDependents):
		return CascadeDelete
	}
	return ""
}
