package apply

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/graph"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/mistake"
	"github.com/kubewait/kubewait/dependent/internal/write"
	"github.com/kubewait/kubewait/internal/kube"
)

// Settings are what the author has declared for an Object or Objects step. They never change.
type Settings struct {
	Node        *graph.Node
	Kind        kinds.Kind
	Readiness   Readiness
	DeletedWhen condition.Condition

	Adopt, CreateOnly, OneAtATime     bool
	AllowDataLoss, DeleteInForeground bool
	Replace, ReplaceOrphaning         bool
	// Immutable has the fields that the author has declared to be so.
	Immutable []fields.Path

	// GivesNoReference is for objects that the garbage collector must not delete, as it would at once if the owner is
	// deleted in the foreground. Only the workflow's finalizer removes them.
	GivesNoReference bool
	// FormerManagers are the field managers of the code that the workflow replaces.
	FormerManagers []string
}

// A Step is all that the work on one step's objects depends on, for one owner in one pass.
type Step struct {
	*Settings
	*Shared
	Access
	Judge  Judge
	Memory *Memory
	// Retain is set by the step's Cleanup, or by its RetainWhen.
	Retain bool
	// IsWorkVoid is set if the Jobs that an earlier owner has left must not pass for the step's.
	IsWorkVoid bool
}

// DryRun returns what tries writes to the step's objects.
func (s *Step) DryRun() write.DryRun { return write.NewDryRun(s.Kube, s.Names, s.Kind) }

// Propagation is that of the step's deletions. It is always named, because a Job's default is to leave its Pods behind.
func (s *Step) Propagation() metav1.DeletionPropagation {
	if s.DeleteInForeground {
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}

// Clean patches an object's metadata in a way that may take off its last finalizer. The reply to that does not show
// that the object is gone, so one that is terminating is read again.
func (s *Step) Clean(ctx context.Context, live client.Object, patch write.Metadata) (client.Object, error) {
	reply, err := s.Writer.Patch(ctx, live, patch)
	if err == nil && live.GetDeletionTimestamp() != nil {
		_, err = s.Writer.Read(ctx, client.ObjectKeyFromObject(live))
	}
	return reply, err
}

// IsOurs reports whether it is proven that the workflow wrote obj for this owner, in whichever step. A restored
// owner also has what was not retained from before.
func (s *Step) IsOurs(obj client.Object) bool {
	return s.Names.HasWrittenFor(s.Owner, s.Kind, obj) || s.IsLeftByEarlierOwner(obj) && !s.IsMarkedRetained(obj)
}

// IsLeftByEarlierOwner reports whether obj was the owner's before a restore.
func (s *Step) IsLeftByEarlierOwner(obj client.Object) bool {
	return s.Names.WasLeftBy(s.EarlierOwners, s.Owner, s.Kind, obj)
}

// IsMarkedRetained reports whether obj was written by a step with Retain.
func (s *Step) IsMarkedRetained(obj client.Object) bool {
	return obj.GetAnnotations()[s.Names.Retained] != ""
}

// isWronglyRetained reports whether obj has that mark from a patch, which no apply takes off.
func (s *Step) isWronglyRetained(obj client.Object) bool { return !s.Retain && s.IsMarkedRetained(obj) }

// All returns the step's objects as the view has them, wanted or not, in no order.
func (s *Step) All() []client.Object {
	return slices.DeleteFunc(s.View.All(), func(obj client.Object) bool {
		return !s.Node.HasName(s.Names.StepOf(obj)) || !s.IsOurs(obj)
	})
}

// NeedsReference reports whether the object is to refer to the owner.
func (s *Step) NeedsReference(key client.ObjectKey) bool {
	return !s.Retain && !s.GivesNoReference && s.Owner.CanBeReferredToFrom(key.Namespace)
}

// IsFormerEntry reports whether the entry has fields of the code that the workflow replaces.
func (s *Step) IsFormerEntry(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && slices.Contains(s.FormerManagers, entry.Manager)
}

// HasFormerManager reports whether obj has fields of the code that the workflow replaces.
func (s *Step) HasFormerManager(obj client.Object) bool {
	return len(s.FormerManagers) > 0 && slices.ContainsFunc(obj.GetManagedFields(), s.IsFormerEntry)
}

// HasLostAll reports whether the step has applied objects, and the view shows none of them any more.
func (s *Step) HasLostAll() bool {
	objects := s.Memory.Objects()
	return slices.ContainsFunc(objects, func(e DesiredObject) bool { return e.memory.uid != "" }) &&
		!slices.ContainsFunc(objects, func(e DesiredObject) bool { return s.View.Peek(e.Key) != nil })
}

// JudgeDeletion says whether an object that still exists counts as gone.
func (s *Step) JudgeDeletion(obj client.Object) condition.Verdict {
	if s.DeletedWhen != nil && obj.GetDeletionTimestamp() != nil {
		return s.DeletedWhen.Evaluate(obj)
	}
	return condition.Deleted().Evaluate(obj)
}

// Compare orders stored objects by their position, which is 0 unless the step had OneAtATime when it wrote them.
// It then puts member-9 before member-10.
func (s *Step) Compare(a, b client.Object) int {
	positionOf := func(obj client.Object) int {
		position, _ := strconv.Atoi(obj.GetAnnotations()[s.Names.Position])
		return position
	}
	return cmp.Or(cmp.Compare(positionOf(a), positionOf(b)),
		compareKeys(client.ObjectKeyFromObject(a), client.ObjectKeyFromObject(b)))
}

// CompleteKey gives a key the owner's namespace if it needs one, and takes it off if the kind has none. A key that
// no object can have is a mistake.
func (s *Step) CompleteKey(ctx context.Context, key client.ObjectKey) (client.ObjectKey, error) {
	namespaced, err := s.Kube.IsNamespaced(ctx, s.Kind.GVK)
	switch {
	case err != nil:
		return key, err
	case !namespaced:
		key.Namespace = ""
	case key.Namespace != "":
	case s.Owner.Namespace == "":
		return key, mistake.Errorf("an object has no namespace, and the owner has none to lend: set one")
	default:
		key.Namespace = s.Owner.Namespace
	}
	return key, mistake.Mark(kube.CheckKey(s.Kind.GVK.Kind, namespaced, key))
}

// Render returns the fields that a result of desired asks for, with its namespace completed.
func (s *Step) Render(ctx context.Context, unrendered any) (*unstructured.Unstructured, error) {
	rendered, err := kinds.Render(s.Kind, unrendered)
	if err != nil {
		return nil, mistake.Mark(err)
	}
	key, err := s.CompleteKey(ctx, client.ObjectKeyFromObject(rendered))
	rendered.SetNamespace(key.Namespace)
	return rendered, err
}
