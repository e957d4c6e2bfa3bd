package objects

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/kube"
)

// objectName is the value of the object annotation.
func objectName(kind schema.GroupKind, key client.ObjectKey) string {
	return kube.Describe(kind.String(), key)
}

// writtenFor returns the UID of the owner for which the workflow wrote obj. It is empty
// if there is no proof of that, or if another controller has taken obj since.
//
// Labels and annotations prove nothing by being there, since other tools copy them.
// The proof is an annotation that names obj itself or, for an object from before that
// annotation, managedFields saying that the workflow applied the marks.
func (n *Names) writtenFor(kind schema.GroupKind, obj client.Object) types.UID {
	uid := n.markedFor(obj)
	if controller := metav1.GetControllerOfNoCopy(obj); controller != nil && controller.UID != uid {
		return ""
	}
	if name, named := obj.GetAnnotations()[n.objectAnnotation]; named {
		if name != objectName(kind, client.ObjectKeyFromObject(obj)) {
			return ""
		}
	} else if !n.hasAppliedMarks(obj) {
		return ""
	}
	return uid
}

// hasAppliedMarks reports whether managedFields gives the workflow a mark that names the
// owner. Having an entry is not enough: a copy that is created with the original's
// managedFields keeps of that entry the fields that the copy lacks.
func (n *Names) hasAppliedMarks(obj client.Object) bool {
	entry, _ := applyEntry(obj, n.FieldManager)
	applied := fieldsIn(entry)
	if _, annotated := obj.GetAnnotations()[n.ownerAnnotation]; annotated && applied.has(fieldPath{"metadata", "annotations", n.ownerAnnotation}) {
		return true
	}
	_, labelled := obj.GetLabels()[n.ownerUIDLabel]
	return labelled && applied.has(fieldPath{"metadata", "labels", n.ownerUIDLabel})
}

// markedFor returns the UID of the owner that obj's annotation or label names.
func (n *Names) markedFor(obj client.Object) types.UID {
	if id, ok := parseIdentity(obj.GetAnnotations()[n.ownerAnnotation]); ok {
		return id.UID
	}
	return types.UID(obj.GetLabels()[n.ownerUIDLabel])
}

// isOurs reports whether obj is proven to be this workflow's, for this owner.
func (s *Set) isOurs(obj client.Object, known *tracked) bool {
	owner, names := s.Owner.Identity(), s.Settings.Names
	if names.writtenFor(s.Settings.Kind.GVK.GroupKind(), obj) == owner.UID {
		return true
	}
	// Someone may have stripped the marks from an object that was proven before.
	wasProven := known.uid != "" && known.uid == obj.GetUID()
	markedFor := names.markedFor(obj)
	markedForAnother := markedFor != "" && markedFor != owner.UID
	controlledByAnother := metav1.GetControllerOfNoCopy(obj) != nil && !owner.controls(obj)
	return wasProven && !markedForAnother && !controlledByAnother
}

// isThisSteps is isOurs for an object that no other step has taken over.
func (s *Set) isThisSteps(obj client.Object, known *tracked) bool {
	step, labelled := obj.GetLabels()[s.Settings.Names.stepLabel]
	return (!labelled || step == s.Settings.Step) && s.isOurs(obj, known)
}

// objection says why the step may not write to live. It is nil if it may.
func (s *Set) objection(ctx context.Context, live client.Object, known *tracked) (*condition.Verdict, error) {
	owner, key := s.Owner.Identity(), client.ObjectKeyFromObject(live)
	if s.isOurs(live, known) {
		if other := live.GetLabels()[s.Settings.Names.stepLabel]; other != s.Settings.Step && slices.Contains(s.WantedBy(key), other) {
			// That may have ended in this very pass, so it is no failure.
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
	original, named := live.GetAnnotations()[s.Settings.Names.objectAnnotation]
	isCopy := named && original != objectName(s.Settings.Kind.GVK.GroupKind(), key)
	switch {
	case s.Settings.Adopt:
		return nil, nil
	case owner.controls(live) && !isCopy: // The operator made it before it used a workflow.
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
	case !s.Settings.Adopt:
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
		isOwnMarkCopied := key == s.Settings.Names.ownerAnnotation && other.UID == owner.UID
		if !ok || isOwnMarkCopied {
			continue
		}
		alive := other.UID == owner.UID
		if !alive && !owner.succeeds(other) {
			if !s.Settings.Adopt {
				return nil, new(failed(fmt.Sprintf("it belongs to %s: use another name, or Adopt it once that is gone", other))), nil
			}
			found, err := other.Read(ctx, s.Kube)
			if err != nil {
				return nil, nil, err
			}
			alive = found != nil
		}
		if alive {
			s.Owner.WakeAt(s.Clock.Now().Add(RecheckLater)) // Nothing here watches that owner.
			return nil, new(failed(fmt.Sprintf("it belongs to workflow %s of %s: use another name", workflow, other))), nil
		}
		gone = &other
	}
	return gone, nil, nil
}
