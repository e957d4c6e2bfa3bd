package waitfor

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/telemetry"
	"github.com/kubewait/kubewait/reschedule"
)

// news is what it takes to tell whether a wait's condition is a transition, and to report it.
type news struct {
	before  metav1.Condition
	mode    Mode
	timeout time.Duration
}

// endings says how each end of a wait is reported.
var endings = map[string]struct {
	log       string
	eventType string
	outcome   telemetry.Outcome
}{
	ReasonMet:      {"Wait met", corev1.EventTypeNormal, telemetry.Met},
	ReasonTimedOut: {"Wait timed out", corev1.EventTypeWarning, telemetry.TimedOut},
	ReasonFailed:   {"Wait failed", corev1.EventTypeWarning, telemetry.Failed},
}

// announce reports the transitions on the sheet, once they are saved: a decision
// that is lost to a conflict is made, and reported, by the next pass.
func (p *Pass) announce(ctx context.Context) {
	for i := range p.sheet.lines {
		if l := &p.sheet.lines[i]; l.news != nil {
			p.report(ctx, l.news, l.Condition)
			l.news = nil
		}
	}
}

func (p *Pass) report(ctx context.Context, n *news, c metav1.Condition) {
	now := time.Now()
	before, _ := reschedule.ProgressOf(n.before)
	after, _ := reschedule.ProgressOf(c)
	restarted := clockRuns(c.Reason) && !before.Since.Equal(after.Since)
	if !restarted && (n.before.Reason == c.Reason || inProgress(n.before.Reason) && inProgress(c.Reason)) {
		return
	}
	since := now
	switch {
	case clockRuns(c.Reason):
		since = after.Since
	case clockRuns(n.before.Reason) && !before.Since.IsZero():
		since = before.Since
	}
	took, text := max(now.Sub(since), 0), reschedule.TextOf(c)

	logger := log.FromContext(ctx).WithValues("wait", c.Type, "mode", n.mode.String(), "message", text)
	if n.timeout > 0 {
		logger = logger.WithValues("intended", n.timeout, "remaining", max(n.timeout-took, 0).Round(resolution))
	}
	end, ended := endings[c.Reason]
	if !ended {
		logger.Info("Wait started")
		p.waiter.events.Record(p.owner, corev1.EventTypeNormal, ReasonWaiting, c.Type, text)
		return
	}
	logger.Info(end.log, "took", took.Round(resolution))
	p.waiter.metrics.Ended(c.Type, end.outcome, took)
	p.waiter.events.Record(p.owner, end.eventType, c.Reason, c.Type, text)
}
