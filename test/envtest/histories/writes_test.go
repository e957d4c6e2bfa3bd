package histories

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/internal/testbed"
)

// Each write to an object is judged by the situation just before it, which the next snapshot may no longer show.

// situationNow reports false if the cluster cannot be read, or the owner is gone.
func (r *run) situationNow(ctx context.Context) (situation, bool) {
	m := *r.model.Load()
	now, err := r.look(context.WithoutCancel(ctx))
	return situation{m, now}, err == nil && now.owner != nil
}

// sendAndCheck sends a write of the operator's. One that is refused proves nothing, as it may be from a stale cache.
func (r *run) sendAndCheck(ctx context.Context, req testbed.Request, send testbed.Send) (*http.Response, error) {
	o := idOf(req.Name)
	if string(o.kind()) != req.Resource {
		return send()
	}
	w, isKnown := r.situationNow(ctx)
	resp, err := send()
	// A pass that has not seen the owner's deletion yet may repair what the garbage collector has done for it.
	mayRepair := isKnown && w.isTeardown() && !passInputOf(ctx).ownerIsDeleted && req.Verb != "delete"
	if isKnown && !mayRepair && err == nil && resp.StatusCode < http.StatusMultipleChoices {
		if resp.StatusCode == http.StatusCreated { // What had the name may have been deleted since the snapshot.
			delete(w.now.objects, o)
		}
		r.reportIfAny(w.checkWrite(o, req, propagationOf(ctx)))
	}
	return resp, err
}

func (w situation) checkWrite(o objectID, req testbed.Request, propagation metav1.DeletionPropagation) *fault {
	stored, exists := w.now.objects[o]
	s := w.step(w.wanted()[o])
	isWanted := s.id != "" && !w.isTeardown()
	switch {
	case o.kind() == widgets && w.widgetsAreUninstalled: // The operator may not know yet.
		return nil
	case w.spec.Suspend:
		return broke(objectsAreLeftAlone, "%s was written while the owner is paused", o)
	case !exists && !isWanted:
		return broke(objectsAreLeftAlone, "%s was created, and no step that is switched on wants it", o)
	case !exists && w.now.removedJobs[o]:
		return broke(workIsDoneOnce, "%s was run again, though %s is CreateOnly", o, s.id)
	case exists && stored.isForeign() && (!isWanted || !s.mayWrite(stored)):
		return broke(objectsAreLeftAlone, "%s was written, though it is somebody else's", o)
	case exists && !isWanted && !w.isTeardown() && w.isOfAnInactiveStep(stored):
		return broke(objectsAreLeftAlone, "%s was written, though its step is inactive", o)
	case req.Verb == "delete" && isWanted:
		return cmp.Or(checkPropagation(o, s, true, propagation), w.checkStepMayRun(s), w.checkChangeIsInTurn(s, o))
	case req.Verb == "delete":
		return w.checkDeletion(o, stored, propagation)
	case isWanted && req.Apply:
		return cmp.Or(w.checkStepMayRun(s), w.checkChangeIsInTurn(s, o))
	default:
		return nil
	}
}

func (w situation) isTeardown() bool {
	return w.now.owner == nil || w.now.owner.DeletionTimestamp != nil
}

// checkDeletion is for an object that the workflow is done with.
func (w situation) checkDeletion(o objectID, stored object, propagation metav1.DeletionPropagation) *fault {
	holder, isDeclared := w.holderOf(stored)
	switch {
	case !isDeclared:
		return checkPropagation(o, step{}, false, propagation)
	case w.isTeardown() && holder.has(garbageCollect) && stored.refersToOwner:
		return broke(deletionsAreAsAsked, "%s was deleted, though that is left to the garbage collector", o)
	default:
		return cmp.Or(checkPropagation(o, holder, false, propagation), w.checkMayBeDeleted(holder, o),
			w.checkLeavesInTurn(holder, o))
	}
}

// checkPropagation judges what becomes of the object's Pods, and whether it stays until they are gone.
func checkPropagation(o objectID, s step, isReplaced bool, propagation metav1.DeletionPropagation) *fault {
	wanted := metav1.DeletePropagationBackground
	switch {
	case isReplaced && s.has(replaceOrphaning):
		wanted = metav1.DeletePropagationOrphan
	case s.has(deleteInForeground):
		wanted = metav1.DeletePropagationForeground
	}
	if propagation != wanted {
		return broke(deletionsAreAsAsked, "%s was deleted with the policy %q, not %s", o, propagation, wanted)
	}
	return nil
}

// checkWatch finds a watch on a kind that only paced steps have.
func checkWatch(release model, req testbed.Request) *fault {
	steps := slices.DeleteFunc(release.declared(), func(s step) bool { return string(s.kind) != req.Resource })
	if len(steps) > 0 && !slices.ContainsFunc(steps, func(s step) bool { return !s.isPaced() }) {
		return broke(pacedStepsDoNotWatch, "the operator watches %s", req.Resource)
	}
	return nil
}
