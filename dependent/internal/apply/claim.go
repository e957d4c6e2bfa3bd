package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
)

// toShare ends the objection to another owner's object.
const toShare = `; to share it, see "An object that several owners share" in kubewait's docs/recipes.md`

// objectionTo says why the step may not write to live. It is nil if it may. knownUID is that of
// the object that the step last had under this name, if any.
func objectionTo(ctx context.Context, s *Step, live client.Object, knownUID types.UID) (*Outcome, error) {
	if s.IsWorkVoid && s.Kind.Is(kinds.Job) && s.IsLeftByEarlierOwner(live) && live.GetDeletionTimestamp() == nil {
		return lastingObjection("it ran before the owner was restored, on data that is missing now: " +
			"delete it to run it again"), nil
	}
	if s.IsOurs(live) {
		return objectionOfOtherStep(s, live), nil
	}
	if objection := objectionOfController(s, live); objection != nil {
		return objection, nil
	}
	var earlierOwner *marks.Owner
	for _, marked := range otherOwnersOf(s, live) {
		if objection, err := objectionOfOwner(ctx, s, marked, live); objection != nil || err != nil {
			return objection, err
		}
		earlierOwner = &marked.owner
	}
	original, isNamed := live.GetAnnotations()[s.Names.Object]
	isCopy := isNamed && original != marks.ObjectName(s.Kind, client.ObjectKeyFromObject(live))
	hasLostItsMarks := knownUID != "" && knownUID == live.GetUID()
	isFromEarlierCode := s.Owner.Controls(live) && !isCopy
	switch {
	case s.Adopt, hasLostItsMarks, isFromEarlierCode, earlierOwner != nil && mayInherit(s, *earlierOwner, live):
		return nil, nil
	case earlierOwner != nil:
		return lastingObjection("it was left by an earlier %s: delete it, or Adopt it in the step", earlierOwner), nil
	}
	return lastingObjection("it already exists, and this workflow did not create it: " +
		"delete it, use another name, or Adopt it in the step"), nil
}

// mayInherit reports whether live goes to a restored owner once the earlier one that it is marked for is gone.
func mayInherit(s *Step, marked marks.Owner, live client.Object) bool {
	return marked.IsAmong(s.EarlierOwners) && s.Names.HasWritten(s.Kind, live) && !s.IsMarkedRetained(live)
}

func lastingObjection(format string, args ...any) *Outcome {
	return &Outcome{Verdict: Failed(fmt.Sprintf(format, args...))}
}

// objectionOfOtherStep leaves an object to the step that has it, while that wants it. A later step has no say,
// since it cannot tell that it has let go until this one is ready.
func objectionOfOtherStep(s *Step, live client.Object) *Outcome {
	conflict := StepConflict{Step: s.Names.StepOf(live), Kind: s.Kind, Key: client.ObjectKeyFromObject(live)}
	if s.Node.HasName(conflict.Step) || !s.IsStillWanted(conflict) || s.Graph.Find(conflict.Step).Follows(s.Node) {
		return nil
	}
	// That may end in this very pass, so it is no failure.
	verdict := Pending(fmt.Sprintf("step %s declares it too: leave it to one step", conflict.Step))
	return &Outcome{Verdict: verdict, Effects: &Effects{StepConflicts: []StepConflict{conflict}}}
}

func objectionOfController(s *Step, live client.Object) *Outcome {
	controller := metav1.GetControllerOfNoCopy(live)
	if controller == nil || controller.UID == s.Owner.UID || s.IsLeftByEarlierOwner(live) {
		return nil
	}
	other := marks.Owner{
		APIVersion: controller.APIVersion, Kind: controller.Kind,
		Namespace: s.Owner.Namespace, Name: controller.Name, UID: controller.UID,
	}
	isPredecessor := s.Owner.Succeeds(other) && s.Owner.CanBeReferredToFrom(live.GetNamespace())
	switch {
	case !isPredecessor:
		return lastingObjection("it is controlled by %s %s: use another name, or remove that owner reference "+
			"and Adopt it"+toShare, other.Kind, other.Name)
	case !s.Adopt:
		const message = "it belongs to a deleted owner of the same name, and is yet to be garbage collected"
		return &Outcome{Verdict: Pending(message)}
	}
	return nil
}

// A markedOwner is the one that a workflow's annotation names.
type markedOwner struct {
	workflow string
	owner    marks.Owner
}

// otherOwnersOf reads the owner annotation of every workflow, but for this one's if that names this owner.
func otherOwnersOf(s *Step, live client.Object) (others []markedOwner) {
	annotations := live.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		workflow, isOwnerAnnotation := strings.CutSuffix(key, marks.OwnerSuffix)
		if !isOwnerAnnotation {
			continue
		}
		owner, ok := marks.ParseOwner(annotations[key])
		isOwnMarkCopied := key == s.Names.Owner && owner.UID == s.Owner.UID
		if ok && !isOwnMarkCopied {
			others = append(others, markedOwner{workflow, owner})
		}
	}
	return others
}

// objectionOfOwner refuses an object that is marked for another owner or workflow, unless that owner is gone.
func objectionOfOwner(ctx context.Context, s *Step, marked markedOwner, live client.Object) (*Outcome, error) {
	switch {
	case marked.owner.UID == s.Owner.UID:
	case s.Owner.Succeeds(marked.owner), s.IsLeftByEarlierOwner(live):
		return nil, nil
	case !s.Adopt && !mayInherit(s, marked.owner, live):
		return lastingObjection("it belongs to %s: use another name, or Adopt it once that is gone"+toShare,
			marked.owner), nil
	default:
		if alive, err := marked.owner.Read(ctx, s.Kube); alive == nil {
			return nil, err
		}
	}
	return lastingObjection("it belongs to workflow %s of %s: use another name"+toShare,
		marked.workflow, marked.owner), nil
}
