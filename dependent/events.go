package dependent

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// The reasons of a workflow's Events, besides those of its waits and of package objects.
const (
	eventLeftInPlace     = "LeftInPlace"
	eventDeletedWithStep = "DeletedWithEarlierStep"
	eventGivenUp         = "GivenUp"
)

// announce logs too, because a namespace that is being deleted takes no Events.
func (w *workflow) announce(ctx context.Context, owner client.Object, eventType, reason, message string) {
	log.FromContext(ctx).Info(message, "workflow", w.name, "reason", reason)
	w.services.Events.Record(owner, eventType, reason, w.name, message)
}

// isNews reports whether the step's removal deserves a word. An excluded step is looked at
// again after each restart, but has a condition only the first time.
func (r *stepRun) isNews() bool { return r.pass.teardown || r.before.Reason != "" }

// hasRunBefore reports whether this process or an earlier one is known to have run the step.
func (r *stepRun) hasRunBefore() bool {
	return r.memory.hasRun || r.before.Reason != "" && r.before.Reason != ReasonBlocked
}

// announceRemoval tells of the two removals that may surprise: of a step that is not
// switched off itself, and of one that deletes nothing since it is inactive.
func (r *stepRun) announceRemoval(ctx context.Context) {
	if _, removes := r.step.action.(remover); !removes || r.memory.gone || r.memory.announced || !r.isNews() {
		return
	}
	switch {
	case r.inactive && !r.memory.kindWasMissing:
		r.memory.announced = true
		r.pass.owner.sayLeftInPlace(ctx, fmt.Sprintf("Step %s is inactive, so whatever it has made is left in place", r.step.name))
	case r.inactive && r.hasRunBefore():
		r.memory.announced = true
		r.pass.owner.sayLeftInPlace(ctx, fmt.Sprintf(
			"Step %s is inactive, as its kind is no longer served: if the CRD still exists, its objects are left in place", r.step.name))
	case r.excludedBy != "" && !r.inactive && r.step.cleanup != Retain:
		r.memory.announced = true
		if included, known := tryQuietly(func() (bool, error) { return r.isIncluded(ctx) }); included || !known {
			r.pass.owner.Warn(ctx, eventDeletedWithStep, fmt.Sprintf(
				"Step %s is deleted because it comes After %s, which is switched off: use AfterIfIncluded to keep it", r.step.name, r.excludedBy))
		}
	}
}

// announceLeftInPlace tells of what a removal that has ended did not delete.
func (r *stepRun) announceLeftInPlace(ctx context.Context) {
	if r.leftInPlace == "" || !r.isNews() {
		return
	}
	why := "the operator cannot tell whether anything is left"
	switch {
	case r.step.cleanup == Retain:
		why = "its Cleanup is Retain"
	case r.keepsResources():
		why = r.pass.memory.orphanedBecause()
	case r.leavesToCollector():
		why = "its Cleanup is GarbageCollect"
	}
	r.pass.owner.sayLeftInPlace(ctx, fmt.Sprintf("Step %s leaves %s in place, because %s", r.step.name, r.leftInPlace, why))
}

// announceMissedTeardown tells of the steps that an owner has left behind by going without
// the workflow's finalizer. An owner also leaves the cache when it moves to another shard,
// so the API server is asked first.
func (w *workflow) announceMissedTeardown(m *ownerMemory) {
	ctx := w.services.Owners.Lifetime()
	if ctx == nil || ctx.Err() != nil {
		return
	}
	messages, id := w.stepsNotTornDown(m), m.identity
	if len(messages) == 0 {
		return
	}
	if live, err := id.Read(ctx, w.services.Kube); err != nil || live != nil {
		return
	}
	owner := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: id.APIVersion, Kind: id.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name, UID: id.UID},
	}
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("owner", id.String()))
	for _, message := range messages {
		w.announce(ctx, owner, corev1.EventTypeNormal, eventLeftInPlace, message)
	}
}

// stepsNotTornDown has a message for each step that may still have resources, unless the
// garbage collector is meant to delete them.
func (w *workflow) stepsNotTornDown(m *ownerMemory) (messages []string) {
	m.inUse.Lock()
	defer m.inUse.Unlock()
	for _, n := range w.graph.nodes {
		step := &m.steps[n.index]
		mayHaveResources := !step.gone && !step.announced && (step.hasRun || m.teardownIsPending)
		if _, removes := n.action.(remover); !removes || !mayHaveResources {
			continue
		}
		var why string
		switch {
		case n.cleanup == Retain:
			why = "its Cleanup is Retain"
		case m.orphanedBecause() != "":
			why = m.orphanedBecause()
		case n.cleanup == InOrder:
			why = "the workflow's finalizer was removed from the owner"
		case n.hasObjects():
			continue
		default:
			why = "its Cleanup is GarbageCollect"
		}
		messages = append(messages, fmt.Sprintf("Step %s is not torn down, because %s", n.name, why))
	}
	return messages
}
