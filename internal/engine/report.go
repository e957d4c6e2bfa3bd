package engine

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/internal/telemetry"
)

// endings says how each end of a wait is reported.
var endings = map[string]struct {
	log       string
	eventType string
	outcome   telemetry.Outcome
}{
	decide.Met:      {"Wait met", corev1.EventTypeNormal, telemetry.Met},
	decide.TimedOut: {"Wait timed out", corev1.EventTypeWarning, telemetry.TimedOut},
	decide.Failed:   {"Wait failed", corev1.EventTypeWarning, telemetry.Failed},
}

// report gives a wait's transition its log line, Event and metrics.
func (w *Waiter) report(ctx context.Context, owner client.Object, t *status.Transitioned) {
	now, name, before, after := w.now(), t.Name, &t.Before, &t.After
	end, ended := endings[after.Reason]
	if isByAWait := after.InProgress() || ended; !isByAWait || !decide.IsTransition(before, after) {
		return // It went back, or was paused or blocked, before it was saved.
	}
	since := now
	switch {
	case after.ClockRuns():
		since = after.Since
	case before.ClockRuns() && !before.Since.IsZero():
		since = before.Since
	}
	took := max(now.Sub(since), 0)

	logger := log.FromContext(ctx).WithValues("wait", name, "mode", Mode{kind: t.Mode}.String(), "message", after.Text)
	if t.Timeout > 0 && t.Timeout != decide.Forever {
		logger = logger.WithValues("intended", t.Timeout, "remaining", max(t.Timeout-took, 0).Round(decide.Resolution))
	}
	if !ended {
		logger.Info("Wait started")
		w.services.Events.Record(owner, corev1.EventTypeNormal, decide.Waiting, name, after.Text)
		return
	}
	logger.Info(end.log, "took", took.Round(decide.Resolution))
	w.metrics.Ended(name, end.outcome, took)
	w.services.Events.Record(owner, end.eventType, after.Reason, name, after.Text)
}

// warnOnce logs a mistake in the operator and sends an Event, once for each owner and reason in a process.
func (p *Pass) warnOnce(ctx context.Context, reason, name, message string) {
	if p.memory.firstWarning(reason) {
		log.FromContext(ctx).Info("The state of waits cannot be stored", "reason", reason, "name", name, "message", message)
		p.waiter.services.Events.Record(p.owner, corev1.EventTypeWarning, reason, name, message)
	}
}

// overwrittenAdvice is the text of the ConditionOverwritten warning, with the fix that suits the store.
func (w *Waiter) overwrittenAdvice() string {
	const cause = "something erases or overwrites this condition each time that it is written, so it is kept in " +
		"memory, and a restart would lose it. If two workflows or waiters share the name, rename one. "
	if w.settings.Store == status.ToAnnotation {
		return cause + "If the operator builds its conditions or annotations afresh, keep those that it does not " +
			"own, such as " + status.Annotation
	}
	return cause + "If the operator builds its conditions afresh, edit the list with meta.SetStatusCondition instead, " +
		"or use waitfor.WithStore(waitfor.StoreAnnotation)"
}
