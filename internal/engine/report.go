package engine

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/telemetry"
)

// transition is what it takes to tell whether a wait's new condition is news, and to report it.
type transition struct {
	before decide.State
	// resumed is set if a pause has moved the wait's start, which is no restart.
	resumed bool
	mode    Mode
	timeout time.Duration
}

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
func (w *Waiter) report(ctx context.Context, owner client.Object, name string, t *transition, after decide.State) {
	now, before := w.now(), &t.before
	restarted := after.ClockRuns() && !t.resumed && !before.Since.Equal(after.Since)
	isSameStage := before.Reason == after.Reason || before.InProgress() && after.InProgress()
	if isSameStage && !restarted {
		return
	}
	since := now
	switch {
	case after.ClockRuns():
		since = after.Since
	case before.ClockRuns() && !before.Since.IsZero():
		since = before.Since
	}
	took := max(now.Sub(since), 0)

	logger := log.FromContext(ctx).WithValues("wait", name, "mode", t.mode.String(), "message", after.Text)
	if t.timeout > 0 && t.timeout != decide.Forever {
		logger = logger.WithValues("intended", t.timeout, "remaining", max(t.timeout-took, 0).Round(decide.Resolution))
	}
	end, ended := endings[after.Reason]
	if !ended {
		logger.Info("Wait started")
		w.Events.Record(owner, corev1.EventTypeNormal, decide.Waiting, name, after.Text)
		return
	}
	logger.Info(end.log, "took", took.Round(decide.Resolution))
	w.metrics.Ended(name, end.outcome, took)
	w.Events.Record(owner, end.eventType, after.Reason, name, after.Text)
}
