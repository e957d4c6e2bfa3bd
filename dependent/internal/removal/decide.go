package removal

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/record"
)

// Intent is what a step wants in this pass.
type Intent int

// The intents of a step.
const (
	// UnknownIntent is that of a step that is blocked, or whose functions have failed.
	UnknownIntent Intent = iota
	// WantsObjects means that the step wants exactly the objects for which Wants reports true.
	WantsObjects
	// WantsNothing is that of a step that is switched off, and of all steps in teardown.
	WantsNothing
	// Undeclared is that of a step that this release does not have.
	Undeclared
)

// Step is one step, as far as deletion depends on it.
type Step struct {
	Name string
	// Kind is empty for a step that has no objects.
	Kind   schema.GroupKind
	Intent Intent
	Wants  func(client.ObjectKey) bool
	// AreLeftoversUnused is set if nothing can still refer to an object that has left the step.
	AreLeftoversUnused bool

	Retain, HasRetainWhen, GarbageCollect, AllowDataLoss bool
	// IsBackedUp is set for an External step whose resource counts as data in teardown.
	IsBackedUp bool
	// SwitchedOffBy names the step that this one requires and is switched off with, if any.
	SwitchedOffBy string
	// GivenUp names an OnDelete step after this one that was given up, if any.
	GivenUp string
}

// Resource is a stored object, or the resource of an External step, which has only a Step.
type Resource struct {
	Step *Step
	Kind schema.GroupKind
	Key  client.ObjectKey
	UID  types.UID

	// IsPresumed is set if it stands for whatever a step that can no longer be read has in a namespace, which may be
	// [record.EveryNamespace]. It has no name, and its decision matters only to what may contain it.
	IsPresumed bool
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

func (r Resource) isRetained() bool {
	return r.Step.Retain || r.Step.Intent == Undeclared && r.IsMarkedRetained
}

func (r Resource) retention() Decision {
	if r.Step.HasRetainWhen {
		return Decision{KeepForGood, "its RetainWhen says so"}
	}
	return Decision{KeepForGood, "its Cleanup is Retain"}
}

// contains reports whether deleting r destroys other, or its content.
func (r Resource) contains(other Resource) bool {
	switch {
	case r.IsPresumed:
		return false
	case r.Kind == kinds.Namespace && (other.Key.Namespace == r.Key.Name || other.Key.Namespace == record.EveryNamespace):
	case r.Kind == kinds.CRD && other.Kind == r.Defines:
	case r.Kind == kinds.Volume && (other.Volume == r.Key.Name || other.IsPresumed && other.Kind == kinds.Claim):
	case r.UID != "" && slices.Contains(other.OtherOwners, r.UID):
	default:
		return false
	}
	return true
}

// whyContainerStays is the reason for what contains r, if r stays.
func (r Resource) whyContainerStays() string {
	if r.IsPresumed {
		return fmt.Sprintf("it may hold objects of step %s, which stay and can no longer be read", r.Step.Name)
	}
	return fmt.Sprintf("it holds %s %s, which stays", r.Kind.Kind, r.Key.Name)
}

// Situation is all that a decision depends on.
type Situation struct {
	Steps     []*Step
	Resources []Resource

	OwnerIsDeleted bool
	// WhyOrphaned says why the owner's deletion leaves everything in place. It is empty if it does not.
	WhyOrphaned string
	// IsCascadeUnseen is set if nothing shows whether it was meant to.
	IsCascadeUnseen bool
	PruneUndeclared bool
	// Unread names a step whose objects could not be listed this time, and so are not among Resources.
	Unread string
}

// Disposal is what becomes of a resource.
type Disposal int

// The disposals.
const (
	// Wanted is that of a resource that some step declares.
	Wanted Disposal = iota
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

// Decision is the disposal of one resource. Its Reason completes a sentence that ends with "because".
type Decision struct {
	Disposal Disposal
	Reason   string
}

// Decide returns a decision for each resource, in their order. It sees the whole workflow, and is the only
// place where a deletion is decided, but for the replacement of an object. It does no I/O.
func Decide(s Situation) []Decision {
	candidates := map[schema.GroupKind][]*Step{}
	for _, step := range s.Steps {
		if step.Intent == UnknownIntent || step.Intent == WantsObjects {
			candidates[step.Kind] = append(candidates[step.Kind], step)
		}
	}
	delete(candidates, schema.GroupKind{}) // No step can take over another's external resource.

	decisions := make([]Decision, len(s.Resources))
	for i, r := range s.Resources {
		if s.OwnerIsDeleted {
			decisions[i] = s.inTeardown(r)
		} else {
			decisions[i] = s.whileOwnerLives(r, candidates[r.Kind])
		}
	}
	s.spareContainers(decisions)
	return decisions
}

// whileOwnerLives is given the steps that may want an object of the resource's kind.
func (s Situation) whileOwnerLives(r Resource, candidates []*Step) Decision {
	wants := func(step *Step) bool { return step.Intent == WantsObjects && step.Wants(r.Key) }
	if wants(r.Step) || slices.ContainsFunc(candidates, wants) {
		return Decision{Disposal: Wanted}
	}
	if i := slices.IndexFunc(candidates, func(step *Step) bool { return step.Intent == UnknownIntent }); i >= 0 {
		return Decision{Undecided, fmt.Sprintf("step %s has not said yet what it wants", candidates[i].Name)}
	}
	switch {
	case r.isRetained():
		return r.retention()
	case r.Step.Intent == Undeclared && !s.PruneUndeclared:
		const fix = "name it in Formerly, or set Config.PruneUndeclared"
		return Decision{KeepWithOwner, "the step is no longer declared: " + fix}
	case kinds.IsData(r.Kind) && !r.Step.AllowDataLoss:
		const until = "it goes with its owner, or sooner if the step has AllowDataLoss"
		return Decision{KeepWithOwner, "it may hold data: " + until}
	case !r.Step.AreLeftoversUnused:
		return Decision{Undecided, "it may still be in use"}
	case r.Step.Intent == Undeclared:
		return Decision{Delete, "the step is no longer declared"}
	case r.Step.SwitchedOffBy != "":
		return Decision{Delete, fmt.Sprintf("it requires step %s, which is switched off", r.Step.SwitchedOffBy)}
	case r.Step.Intent == WantsNothing:
		return Decision{Delete, "the step is switched off"}
	}
	return Decision{Delete, "the step no longer wants it"}
}

func (s Situation) inTeardown(r Resource) Decision {
	isExternal := r.Kind.Empty()
	needsConsent := (kinds.IsData(r.Kind) || r.Step.IsBackedUp) && !r.Step.AllowDataLoss
	switch {
	case r.isRetained():
		return r.retention()
	case s.WhyOrphaned != "":
		return Decision{KeepForGood, s.WhyOrphaned}
	case s.IsCascadeUnseen && needsConsent:
		const doubt = "nothing shows whether the owner was deleted with the Orphan policy"
		return Decision{KeepForGood, "it may hold data, and " + doubt}
	case r.Step.GivenUp != "" && needsConsent:
		return Decision{KeepForGood, fmt.Sprintf("it may hold data, and step %s was given up", r.Step.GivenUp)}
	case r.Step.GarbageCollect && (isExternal || r.RefersToOwner):
		return Decision{Collect, "its Cleanup is GarbageCollect"}
	}
	return Decision{Delete, "its owner is deleted"}
}

// spareContainers keeps whatever would take with it a resource that stays.
func (s Situation) spareContainers(decisions []Decision) {
	var staying []int
	var leaving []int
	for i, d := range decisions {
		switch r := s.Resources[i]; {
		case d.Disposal < Collect:
			staying = append(staying, i)
		case s.Unread != "" && kinds.ContainsObjects(r.Kind):
			decisions[i] = Decision{Undecided, fmt.Sprintf("it may hold objects of step %s, which cannot be read", s.Unread)}
		default:
			leaving = append(leaving, i)
		}
	}
	for len(staying) > 0 && len(leaving) > 0 {
		content, disposal := s.Resources[staying[0]], decisions[staying[0]].Disposal
		staying = staying[1:]
		leaving = slices.DeleteFunc(leaving, func(i int) bool {
			if !s.Resources[i].contains(content) {
				return false
			}
			decisions[i] = Decision{disposal, content.whyContainerStays()}
			if disposal == Wanted {
				decisions[i].Disposal = KeepWithOwner
			}
			staying = append(staying, i)
			return true
		})
	}
}
