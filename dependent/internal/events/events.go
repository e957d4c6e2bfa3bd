// Package events tells of what a workflow has done to an owner, in Events and in the log.
package events

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/telemetry"
)

// The reasons of a workflow's Events, besides those of its waits.
const (
	eventApplyLoop     = "ApplyLoop"
	eventDeleted       = "Deleted"
	eventReplaced      = "Replaced"
	eventTakenOver     = "TakenOver"
	eventLeftInPlace   = "LeftInPlace"
	eventGivenUp       = "GivenUp"
	eventRecordRefused = "RecordRefused"
)

// A Sender sends a workflow's Events about one owner. It logs each too, because a namespace
// that is being deleted takes no Events.
type Sender struct {
	Workflow string
	Recorder *telemetry.Events
	Owner    client.Object
	Memory   *Memory
}

// Send tells of one pass. The changes of applied must be sorted. recordRefusal may be nil.
func (s Sender) Send(ctx context.Context, applied *apply.Effects, unsent *Unsent, recordRefusal error) {
	if recordRefusal != nil && s.Memory.isNew(eventRecordRefused) {
		s.send(ctx, corev1.EventTypeWarning, eventRecordRefused, recordRefusal.Error())
	}
	for _, message := range applied.LoopWarnings {
		s.send(ctx, corev1.EventTypeWarning, eventApplyLoop, message)
	}
	for _, message := range unsent.givenUp {
		s.send(ctx, corev1.EventTypeWarning, eventGivenUp, message)
	}
	for _, notice := range unsent.notices {
		if s.Memory.isNew(notice.topic) {
			s.send(ctx, corev1.EventTypeNormal, eventLeftInPlace, notice.message)
		}
	}
	s.sendKept(ctx, unsent.kept)
	s.sendChanges(ctx, applied.Changes)
}

// SendNotTornDown tells of a step that an owner has left behind.
func (s Sender) SendNotTornDown(ctx context.Context, step, reason string) {
	s.send(ctx, corev1.EventTypeNormal, eventLeftInPlace, "Step "+step+" is not torn down, because "+reason)
}

func (s Sender) send(ctx context.Context, eventType, reason, message string) {
	log.FromContext(ctx).Info(message, "workflow", s.Workflow, "reason", reason)
	s.Recorder.Record(s.Owner, eventType, reason, s.Workflow, message)
}

// sendKept names the objects that are newly left in place, with one Event for each step and reason.
func (s Sender) sendKept(ctx context.Context, kept []keptObject) {
	var groups []keptObject
	names := map[keptObject][]string{}
	for _, object := range kept {
		if !s.Memory.isNewlyKept(object.objectID, s.Owner.GetDeletionTimestamp() != nil) {
			continue
		}
		group := keptObject{step: object.step, reason: object.reason}
		if names[group] == nil {
			groups = append(groups, group)
		}
		names[group] = append(names[group], kube.Describe(object.kind.Kind, object.key))
	}
	for _, group := range groups {
		message := fmt.Sprintf("Step %s leaves %s in place, because %s", group.step, firstFew(names[group]), group.reason)
		s.send(ctx, corev1.EventTypeNormal, eventLeftInPlace, message)
	}
}

// sendChanges logs each change. It sends an Event for what each step has deleted, replaced, or taken over at a loss.
func (s Sender) sendChanges(ctx context.Context, changes []apply.Change) {
	var losses []apply.Change
	for _, c := range changes {
		log.FromContext(ctx).Info("Workflow made a change", "workflow", s.Workflow, "step", c.Step,
			"action", c.Action, "object", c.Object(), "fields", c.Fields, "restartsPods", c.RestartsPods)
		if c.Action == apply.Delete || c.Action == apply.Replace || c.Action == apply.TakeOver && len(c.Removed) > 0 {
			losses = append(losses, c)
		}
	}
	// An owner's teardown is one piece of news.
	isTeardown := s.Owner.GetDeletionTimestamp() != nil
	for len(losses) > 0 {
		first := losses[0]
		var steps, names []string
		for len(losses) > 0 && (losses[0].Step == first.Step || isTeardown) && losses[0].Action == first.Action {
			steps = append(steps, losses[0].Step)
			names = append(names, cmp.Or(losses[0].Object(), "its external resource"))
			losses = losses[1:]
		}
		what := firstFew(names)
		reason, message := eventDeleted, fmt.Sprintf("deleted %s, because %s", what, first.Reason)
		switch first.Action {
		case apply.Replace:
			reason, message = eventReplaced, fmt.Sprintf("replaced %s, to change %s", what, firstFew(first.Fields))
		case apply.TakeOver:
			reason, message = eventTakenOver, fmt.Sprintf("took over %s, and removed %s", what, firstFew(first.Removed))
		}
		s.send(ctx, corev1.EventTypeNormal, reason, "Step "+firstFew(slices.Compact(steps))+" "+message)
	}
}

func firstFew(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
