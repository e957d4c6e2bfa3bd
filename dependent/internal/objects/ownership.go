package objects

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/internal/kube"
)

// objectName is the value of the object annotation.
func objectName(kind schema.GroupKind, key client.ObjectKey) string {
	return kube.Describe(kind.String(), key)
}

// isWritten reports whether it is proven that the workflow wrote obj.
//
// Labels and annotations prove nothing by being there, since other tools copy them.
// The proof is an annotation that names obj itself or, for an object from before that
// annotation, managedFields saying that the workflow applied the marks.
func (s *Settings) isWritten(obj client.Object) bool {
	if name, named := obj.GetAnnotations()[s.Names.objectAnnotation]; named {
		return name == objectName(s.Kind.GVK.GroupKind(), client.ObjectKeyFromObject(obj))
	}
	return s.Names.hasAppliedMarks(obj)
}

// hasAppliedMarks reports whether managedFields gives the workflow a mark that names the
// owner. Having an entry is not enough: a copy that is created with the original's
// managedFields keeps of that entry the fields that the copy lacks.
func (n *Names) hasAppliedMarks(obj client.Object) bool {
	applied := n.appliedFields(obj)
	_, annotated := obj.GetAnnotations()[n.ownerAnnotation]
	_, labelled := obj.GetLabels()[n.OwnerUIDLabel]
	return annotated && applied.Has(fields.At("metadata", "annotations", n.ownerAnnotation)) ||
		labelled && applied.Has(fields.At("metadata", "labels", n.OwnerUIDLabel))
}

// markedFor returns the UID of the owner that obj's annotation or label names.
func (n *Names) markedFor(obj client.Object) types.UID {
	if id, ok := parseIdentity(obj.GetAnnotations()[n.ownerAnnotation]); ok {
		return id.UID
	}
	return types.UID(obj.GetLabels()[n.OwnerUIDLabel])
}

// IsOurs reports whether obj is proven to be this workflow's, for this owner.
func (s *Set) IsOurs(obj client.Object) bool {
	owner := s.Owner.Identity()
	if metav1.GetControllerOfNoCopy(obj) != nil && !owner.controls(obj) || !s.isWritten(obj) {
		return false
	}
	if s.Names.markedFor(obj) == owner.UID {
		return true
	}
	// A tool that moves an owner to another cluster updates the references to it, but not the marks.
	marked, _ := parseIdentity(obj.GetAnnotations()[s.Names.ownerAnnotation])
	return owner.controls(obj) && owner.succeeds(marked)
}

func (s *Settings) hasName(step string) bool {
	return step == s.Step || slices.Contains(s.FormerSteps, step)
}

// isThisSteps is IsOurs for an object that no other step has taken over.
func (s *Set) isThisSteps(obj client.Object) bool {
	return s.hasName(obj.GetLabels()[s.Names.StepLabel]) && s.IsOurs(obj)
}

// objection says why the step may not write to live. It is nil if it may.
func (s *Set) objection(ctx context.Context, live client.Object, known *tracked) (*condition.Verdict, error) {
	owner, key := s.Owner.Identity(), client.ObjectKeyFromObject(live)
	if s.IsOurs(live) {
		if other := live.GetLabels()[s.Names.StepLabel]; !s.hasName(other) && s.Owner.OtherStepWants(s.Step, other, key) {
			// That may end in this very pass, so it is no failure.
			return new(pending(fmt.Sprintf("step %s declares it too: leave it to one step", other))), nil
		}
		return nil, nil
	}
	if objection := s.objectionOfController(live); objection != nil {
		return objection, nil
	}
	earlierOwner, objection, err := s.objectionOfWorkflows(ctx, live)
	if objection != nil || err != nil {
		return objection, err
	}
	original, named := live.GetAnnotations()[s.Names.objectAnnotation]
	isCopy := named && original != objectName(s.Kind.GVK.GroupKind(), key)
	hasLostItsMarks := known.uid != "" && known.uid == live.GetUID()
	isFromEarlierCode := owner.controls(live) && !isCopy
	switch {
	case s.Adopt, hasLostItsMarks, isFromEarlierCode:
		return nil, nil
	case earlierOwner != nil:
		return new(failed(fmt.Sprintf("it was left by an earlier %s: delete it, or Adopt it in the step", earlierOwner))), nil
	}
	return new(failed("it already exists, and this workflow did not create it: delete it, use another name, or Adopt it in the step")), nil
}

func (s *Set) objectionOfController(live client.Object) *condition.Verdict {
	owner, controller := s.Owner.Identity(), metav1.GetControllerOfNoCopy(live)
	if controller == nil || owner.isTargetOf(*controller) {
		return nil
	}
	other := Identity{APIVersion: controller.APIVersion, Kind: controller.Kind, Namespace: owner.Namespace, Name: controller.Name, UID: controller.UID}
	isPredecessor := owner.succeeds(other) && owner.canBeReferredToFrom(live.GetNamespace())
	switch {
	case !isPredecessor:
		return new(failed(fmt.Sprintf("it is controlled by %s %s: use another name, or remove that owner reference and Adopt it", other.Kind, other.Name)))
	case !s.Adopt:
		return new(pending("it belongs to a deleted owner of the same name, and is yet to be garbage collected"))
	}
	return nil
}

// objectionOfWorkflows looks at the owner annotation of every workflow. It also returns
// an owner that one of them names and that is gone.
func (s *Set) objectionOfWorkflows(ctx context.Context, live client.Object) (gone *Identity, objection *condition.Verdict, err error) {
	owner, annotations := s.Owner.Identity(), live.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		workflow, isOwnerAnnotation := strings.CutSuffix(key, ownerSuffix)
		if !isOwnerAnnotation {
			continue
		}
		other, ok := parseIdentity(annotations[key])
		isOwnMarkCopied := key == s.Names.ownerAnnotation && other.UID == owner.UID
		if !ok || isOwnMarkCopied {
			continue
		}
		alive := other.UID == owner.UID
		if !alive && !owner.succeeds(other) {
			if !s.Adopt {
				return nil, new(failed(fmt.Sprintf("it belongs to %s: use another name, or Adopt it once that is gone", other))), nil
			}
			found, err := other.Read(ctx, s.Kube)
			if err != nil {
				return nil, nil, err
			}
			alive = found != nil
		}
		if alive {
			return nil, new(failed(fmt.Sprintf("it belongs to workflow %s of %s: use another name", workflow, other))), nil
		}
		gone = &other
	}
	return gone, nil, nil
}

// watchForeign has the owner woken by an object that is in a member's way, if the View has no events for it.
func (s *Set) watchForeign(ctx context.Context, m *member) {
	if s.DryRun || !s.View.IsWatched() || s.View.Get(m.key) != nil {
		return
	}
	m.known.isForeign = true
	// It may have gone before the watch began. If it only cannot be watched, the timer stands in.
	if _, err := s.watchMetadata(ctx, m.key); apierrors.IsNotFound(err) {
		s.Owner.WakeAt(s.Clock.Now().Add(firstDelay))
	}
}

// standingObjection repeats an objection with no request, if the object's metadata still gives cause for it.
func (s *Set) standingObjection(ctx context.Context, m *member) *condition.Verdict {
	seen, err := s.watchMetadata(ctx, m.key)
	switch {
	case err != nil:
		return nil
	case seen.DeletionTimestamp != nil:
		return &isTerminating
	}
	objection, _ := s.objection(ctx, seen, m.known) // An error comes again once the object is read.
	return objection
}

func (s *Set) watchMetadata(ctx context.Context, key client.ObjectKey) (*metav1.PartialObjectMetadata, error) {
	s.recheckLater() // Nothing watches another owner that the object names.
	seen := &metav1.PartialObjectMetadata{}
	seen.SetGroupVersionKind(s.Kind.GVK)
	return seen, s.Owner.WatchMetadata(ctx, key, seen)
}
