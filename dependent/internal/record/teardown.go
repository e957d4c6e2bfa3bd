package record

import "k8s.io/apimachinery/pkg/types"

// A Cascade is what is known of how an owner was deleted, as with kubectl's --cascade. It is empty if nothing is.
type Cascade string

const (
	// CascadeDelete is a deletion in the foreground or the background.
	CascadeDelete Cascade = "delete"
	// CascadeOrphan leaves everything in place.
	CascadeOrphan Cascade = "orphan"
	// CascadeMaybeOrphan is one that has stripped the references, as both orphaning and the foreground do.
	CascadeMaybeOrphan Cascade = "unknown"
)

// Teardown is what is known of the deletion of the owner that has this UID.
type Teardown struct {
	UID     types.UID `json:"uid"`
	Cascade Cascade   `json:"cascade,omitempty"`
	// Stripped names an object that had lost its owner reference, for the Event.
	Stripped string `json:"stripped,omitempty"`
	// Finished has the OnDelete steps that have ended, and GivenUp those among them that were not met.
	Finished []string `json:"finished,omitempty"`
	GivenUp  []string `json:"givenUp,omitempty"`
}

// WhyOrphaned completes a sentence that ends with "because". It is empty unless the deletion leaves
// everything in place.
func (t Teardown) WhyOrphaned() string {
	switch t.Cascade {
	case CascadeOrphan:
		return "the owner is deleted with the Orphan policy"
	case CascadeMaybeOrphan:
		return t.Stripped + " has lost its owner reference, " +
			"and a deletion in the foreground cannot be told from one with the Orphan policy afterwards"
	}
	return ""
}
