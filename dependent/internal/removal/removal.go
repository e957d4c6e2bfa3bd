// Package removal decides what a workflow deletes. [Decide] sees the whole workflow, and is the only
// place where a deletion is decided, but for the replacement of an object. It does no I/O.
package removal

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Wish is what a step wants in this pass.
type Wish int

// The wishes of a step.
const (
	// Unknown is that of a step that is blocked, or whose functions have failed.
	Unknown Wish = iota
	// Declared means that the step wants exactly the objects for which Wants reports true.
	Declared
	// Nothing is that of a step that is switched off, and of all steps in teardown.
	Nothing
	// Undeclared is that of a step that this release does not have.
	Undeclared
)

// Step is one step, as far as deletion depends on it.
type Step struct {
	Name string
	// Kind is empty for a step that has no objects.
	Kind  schema.GroupKind
	Wish  Wish
	Wants func(client.ObjectKey) bool
	// IsSettled is set if nothing can still refer to an object that has left the step.
	IsSettled bool

	Retain, GarbageCollect, AllowDataLoss bool
	// GivenUp names an OnDelete step after this one that was given up, if any.
	GivenUp string
}

// Resource is a stored object, or the resource of an External step, which has only a Step.
type Resource struct {
	Step *Step
	Kind schema.GroupKind
	Key  client.ObjectKey
	UID  types.UID

	// IsMarkedRetained is set if the object was written by a step with Retain.
	IsMarkedRetained bool
	// RefersToOwner is set if the garbage collector deletes the object with the owner.
	RefersToOwner bool
	// OtherOwners are the UIDs in the object's other owner references.
	OtherOwners []types.UID
	// Defines is the kind of a CRD, and Volume the name of a claim's volume.
	Defines schema.GroupKind
	Volume  string
}

// Situation is all that a decision depends on.
type Situation struct {
	Steps     []*Step
	Resources []Resource

	OwnerIsDeleted bool
	// Orphaned says why the owner's deletion leaves everything in place. It is empty if it does not.
	Orphaned        string
	PruneUndeclared bool
	// Unread names a step whose objects could not be listed, and so are not among Resources.
	Unread string
}

// Fate is what becomes of a resource.
type Fate int

// The fates.
const (
	// Wanted is that of a resource that some step declares.
	Wanted Fate = iota
	// Undecided is that of one that is left as it is, until a later pass can tell.
	Undecided
	// KeepWithOwner leaves it in place for as long as the owner lives.
	KeepWithOwner
	// KeepForGood leaves it in place, with no reference to the owner.
	KeepForGood
	// Collect leaves it to a garbage collector.
	Collect
	// Delete deletes it.
	Delete
)

// Decision is the fate of one resource. Its Reason completes a sentence that ends with "because".
type Decision struct {
	Fate   Fate
	Reason string
}

var (
	claimKind     = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	volumeKind    = schema.GroupKind{Kind: "PersistentVolume"}
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
	crdKind       = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// HoldsData reports whether deleting an object of the kind loses what no apply can bring back.
func HoldsData(kind schema.GroupKind) bool { return kind == claimKind || HoldsObjects(kind) }

// HoldsObjects reports whether deleting an object of the kind destroys other objects, or their content.
func HoldsObjects(kind schema.GroupKind) bool {
	return kind == volumeKind || kind == namespaceKind || kind == crdKind
}

// Decide returns a decision for each resource, in their order.
func Decide(s Situation) []Decision {
	rivals := map[schema.GroupKind][]*Step{}
	for _, step := range s.Steps {
		if step.Wish == Unknown || step.Wish == Declared {
			rivals[step.Kind] = append(rivals[step.Kind], step)
		}
	}
	delete(rivals, schema.GroupKind{}) // No step can take over another's external resource.

	decisions := make([]Decision, len(s.Resources))
	for i, r := range s.Resources {
		if s.OwnerIsDeleted {
			decisions[i] = s.inTeardown(r)
		} else {
			decisions[i] = s.whileOwnerLives(r, rivals[r.Kind])
		}
	}
	s.spareHolders(decisions)
	return decisions
}

func (r Resource) isRetained() bool {
	return r.Step.Retain || r.Step.Wish == Undeclared && r.IsMarkedRetained
}

// whileOwnerLives is given the steps that may want an object of the resource's kind.
func (s Situation) whileOwnerLives(r Resource, rivals []*Step) Decision {
	wants := func(step *Step) bool { return step.Wish == Declared && step.Wants(r.Key) }
	if wants(r.Step) || slices.ContainsFunc(rivals, wants) {
		return Decision{Fate: Wanted}
	}
	if i := slices.IndexFunc(rivals, func(step *Step) bool { return step.Wish == Unknown }); i >= 0 {
		return Decision{Undecided, fmt.Sprintf("step %s has not said yet what it wants", rivals[i].Name)}
	}
	switch {
	case r.isRetained():
		return Decision{KeepForGood, "its Cleanup is Retain"}
	case r.Step.Wish == Undeclared && !s.PruneUndeclared:
		return Decision{KeepWithOwner, "the step is no longer declared: name it in Formerly, or set Config.PruneUndeclared"}
	case HoldsData(r.Kind) && !r.Step.AllowDataLoss:
		return Decision{KeepWithOwner, "it may hold data: it goes with its owner, or sooner if the step has AllowDataLoss"}
	case !r.Step.IsSettled:
		return Decision{Undecided, "it may still be in use"}
	case r.Step.Wish == Undeclared:
		return Decision{Delete, "the step is no longer declared"}
	case r.Step.Wish == Nothing:
		return Decision{Delete, "the step is switched off"}
	}
	return Decision{Delete, "the step no longer wants it"}
}

func (s Situation) inTeardown(r Resource) Decision {
	isExternal := r.Kind.Empty()
	switch {
	case r.isRetained():
		return Decision{KeepForGood, "its Cleanup is Retain"}
	case s.Orphaned != "":
		return Decision{KeepForGood, s.Orphaned}
	case r.Step.GivenUp != "" && HoldsData(r.Kind) && !r.Step.AllowDataLoss:
		return Decision{KeepForGood, fmt.Sprintf("it may hold data, and step %s was given up", r.Step.GivenUp)}
	case r.Step.GarbageCollect && (isExternal || r.RefersToOwner):
		return Decision{Collect, "its Cleanup is GarbageCollect"}
	}
	return Decision{Delete, "its owner is deleted"}
}

// spareHolders keeps whatever would take with it a resource that stays.
func (s Situation) spareHolders(decisions []Decision) {
	var staying []int
	var leaving []int
	for i, d := range decisions {
		switch r := s.Resources[i]; {
		case d.Fate < Collect:
			staying = append(staying, i)
		case s.Unread != "" && HoldsObjects(r.Kind):
			decisions[i] = Decision{Undecided, fmt.Sprintf("it may hold objects of step %s, which cannot be read", s.Unread)}
		default:
			leaving = append(leaving, i)
		}
	}
	for len(staying) > 0 && len(leaving) > 0 {
		held, fate := s.Resources[staying[0]], decisions[staying[0]].Fate
		staying = staying[1:]
		leaving = slices.DeleteFunc(leaving, func(i int) bool {
			if !s.Resources[i].holds(held) {
				return false
			}
			decisions[i] = Decision{fate, fmt.Sprintf("it holds %s %s, which stays", held.Kind.Kind, held.Key.Name)}
			if fate == Wanted {
				decisions[i].Fate = KeepWithOwner
			}
			staying = append(staying, i)
			return true
		})
	}
}

func (r Resource) holds(other Resource) bool {
	switch {
	case r.Kind == namespaceKind && other.Key.Namespace == r.Key.Name:
	case r.Kind == crdKind && other.Kind == r.Defines:
	case r.Kind == volumeKind && other.Volume == r.Key.Name:
	case r.UID != "" && slices.Contains(other.OtherOwners, r.UID):
	default:
		return false
	}
	return true
}
