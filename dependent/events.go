package dependent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/dependent/internal/removal"
)

// The reasons of a workflow's Events, besides those of its waits and of package objects.
const (
	eventDeleted       = "Deleted"
	eventReplaced      = "Replaced"
	eventTakenOver     = "TakenOver"
	eventLeftInPlace   = "LeftInPlace"
	eventGivenUp       = "GivenUp"
	eventRecordRefused = "RecordRefused"
)

// announce logs too, because a namespace that is being deleted takes no Events.
func (w *workflow) announce(ctx context.Context, owner client.Object, eventType, reason, message string) {
	log.FromContext(ctx).Info(message, "workflow", w.config.Name, "reason", reason)
	w.services.Events.Record(owner, eventType, reason, w.config.Name, message)
}

// announce says nothing in a plan.
func (p *pass) announce(ctx context.Context, eventType, reason, message string) {
	if !p.isPlan {
		p.workflow.announce(ctx, p.owner.object, eventType, reason, message)
	}
}

// sayOnce tells of something that is left in place, unless this process has told of the subject.
func (p *pass) sayOnce(ctx context.Context, subject, message string) {
	if p.memory.isNews(subject) {
		p.announce(ctx, corev1.EventTypeNormal, eventLeftInPlace, message)
	}
}

// announceChanges sends an Event for what each step has deleted, replaced, or taken over at a loss. changes are sorted.
func (p *pass) announceChanges(ctx context.Context, changes []objects.Change) {
	changes = slices.DeleteFunc(slices.Clone(changes), func(c objects.Change) bool {
		return c.Action != objects.Delete && c.Action != objects.Replace && (c.Action != objects.TakeOver || len(c.Removed) == 0)
	})
	for len(changes) > 0 {
		first := changes[0]
		var names []string
		for ; len(changes) > 0 && changes[0].Step == first.Step && changes[0].Action == first.Action; changes = changes[1:] {
			names = append(names, publicChange(changes[0]).object())
		}
		what := firstFew(names)
		if first.Kind.Empty() {
			what = "its external resource"
		}
		reason, message := eventDeleted, fmt.Sprintf("deleted %s, because %s", what, first.Reason)
		switch first.Action {
		case objects.Replace:
			reason, message = eventReplaced, fmt.Sprintf("replaced %s, to change %s", what, firstFew(first.Fields))
		case objects.TakeOver:
			reason, message = eventTakenOver, fmt.Sprintf("took over %s, and removed %s", what, firstFew(first.Removed))
		}
		p.announce(ctx, corev1.EventTypeNormal, reason, "Step "+first.Step+" "+message)
	}
}

func firstFew(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// announceKept names the objects that have been left in place, once for each time that they leave their step.
func (h *holder) announceKept(ctx context.Context, leavers []objects.Leaver) {
	var reasons []string
	names := map[string][]string{}
	for _, l := range slices.Backward(leavers) {
		if (l.Fate == removal.KeepWithOwner || l.Fate == removal.KeepForGood) && h.pass.memory.isNews(h.keptSubject(l.Object)) {
			if names[l.Reason] == nil {
				reasons = append(reasons, l.Reason)
			}
			names[l.Reason] = append(names[l.Reason], h.set.Kind.Describe(client.ObjectKeyFromObject(l.Object)))
		}
	}
	for _, reason := range reasons {
		h.pass.announce(ctx, corev1.EventTypeNormal, eventLeftInPlace, fmt.Sprintf("Step %s leaves %s in place, because %s", h.Name, firstFew(names[reason]), reason))
	}
}

// keptObject starts the subject of an Event about an object that is left in place.
const keptObject = "object "

func (h *holder) keptSubject(obj client.Object) string {
	return fmt.Sprint(keptObject, h.Kind, client.ObjectKeyFromObject(obj), h.pass.teardown)
}

// announceUntouched tells of what a step that is switched off may have, and could not look at.
func (h *holder) announceUntouched(ctx context.Context) {
	switch {
	case !h.pass.owner.has(h.recorded):
	case h.run.standing == inactive && !h.run.memory.kindWasMissing:
		h.pass.sayOnce(ctx, "inactive "+h.Name, fmt.Sprintf("Step %s is inactive, so whatever it has made is left in place", h.Name))
	case h.isUnproven:
		h.pass.sayOnce(ctx, "missing "+h.Name, fmt.Sprintf("Step %s leaves any %s in place, if its CRD still exists but serves no version", h.Name, h.Kind.Kind))
	}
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
		if !n.hasResources() || !m.record.has(n.recorded) || m.steps[n.index].isEmpty {
			continue
		}
		var why string
		switch seen := m.seenCascade.Load(); {
		case n.cleanup == Retain:
			why = "its Cleanup is Retain"
		case seen != nil && *seen == cascadeOrphan:
			why = teardownRecord{Cascade: cascadeOrphan}.orphanedBecause()
		case n.cleanup == InOrder || n.objects.IsGuarded:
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
