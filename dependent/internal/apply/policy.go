package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

// A Policy adds a rule to how objects are applied. Package policy has them. Its hooks are called for several objects
// at once, and not at all for one that is known to be as desired: an input of a policy that can change by itself
// belongs in digestsOf.
type Policy interface {
	// ChangeBody adds to w.Body what the policy keeps on the object. That is compared with the stored object like
	// the rest, but is no part of the body's hashes. It is also called for bodies that are never sent, so it
	// must do nothing else.
	ChangeBody(w *Write) error
	// HoldWrite comes before an object is created or applied, and again if that would change immutable fields.
	// It returns nil to let the write go, and may then add to w.Body what only a write needs. Otherwise it says what
	// has come of the object instead, with a WakeAt if no event will end the hold. No later policy is asked then.
	HoldWrite(ctx context.Context, w *Write) (*Outcome, error)
}

// A Write is the apply that would take one object to its desired state.
type Write struct {
	*DesiredObject
	Body *unstructured.Unstructured
	// Live is the stored object, or nil if one is to be created. Terminating is one that has its name still, or nil.
	Live, Terminating client.Object
	// Immutable is nil unless Body is known to change immutable fields of Live.
	Immutable *ImmutableChange
}

// An ImmutableChange is a change of desired that no apply can make.
type ImmutableChange struct {
	Fields []fields.Path
	// Base is the stored object, and Rest the body with all other changes.
	Base write.Base
	Rest *unstructured.Unstructured
	// Successor is the body of a new object.
	Successor *unstructured.Unstructured
}

// Outcome is what has come of one object.
type Outcome struct {
	Verdict condition.Verdict
	// Applied is the object, if it is in its desired state.
	Applied *inventory.Item
	// IsQueued is set for a ready object that was left in an earlier state.
	IsQueued bool
	// IsDeleted is set if a policy has deleted the object, so that its successor can be created.
	IsDeleted bool
	// Effects is nil if there are none.
	Effects *Effects
}
