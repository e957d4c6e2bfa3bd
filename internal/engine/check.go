package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/kube"
)

// maxSaveMargin is the most time that is reserved, before the context's deadline, for the status write.
const maxSaveMargin = 2 * time.Second

// observe checks the wait's subject, for no longer than limit unless that is zero. It reports
// false if the context cut the check short, which then counts for nothing.
func observe(
	ctx context.Context, w *Wait, in checkInput, limit time.Duration, c clock.PassiveClock,
) (decide.Observation, bool) {
	if ctx.Err() != nil {
		return decide.Observation{}, false
	}
	bounded := ctx
	// A watched read of one object bounds itself, and is too cheap to pay for a timer.
	if _, isOneObject := w.For.checker.(*object); !isOneObject || !in.reader.IsWatching() || w.CheckTimeout > 0 {
		var cancel context.CancelFunc
		bounded, cancel = limitCheck(ctx, limit, w.CheckTimeout)
		defer cancel()
	}
	if w.CheckTimeout == 0 {
		in.probeTimeout = DefaultCheckTimeout
	}
	seen := observeNow(bounded, w.For, in, c)
	seen.Err = wrapCheckTimeout(bounded, seen.Err)
	return seen, isCompleted(ctx, &seen)
}

// limitCheck returns the context of a check. It ends after limit or checkTimeout, whichever is shorter, and early
// enough before the deadline of ctx to save the result. A duration of zero sets no bound.
func limitCheck(ctx context.Context, limit, checkTimeout time.Duration) (context.Context, context.CancelFunc) {
	limit = decide.Sooner(limit, timeToSpare(ctx))
	if decide.Sooner(limit, checkTimeout) == checkTimeout {
		return withCheckTimeout(ctx, checkTimeout)
	}
	return context.WithTimeout(ctx, limit)
}

// isCompleted reports whether a check counts: its context has not ended, or it was met all the same.
func isCompleted(ctx context.Context, seen *decide.Observation) bool {
	return ctx.Err() == nil || seen.Err == nil && seen.State == condition.Met
}

// observeNow checks the subject and records the result with its times. The caller bounds ctx.
func observeNow(ctx context.Context, subject Subject, in checkInput, c clock.PassiveClock) decide.Observation {
	seen := decide.Observation{Began: in.now, Checked: true}
	seen.Finding, seen.Err = checkSafely(ctx, subject.checker, in)
	seen.Ended = c.Now()
	seen.Unconfirmed = in.reader.IsWatching() && !in.IsFinal && subject.checker.readsCluster()
	_, seen.Misconfigured = errors.AsType[*kube.SetupError](seen.Err)
	return seen
}

// timeToSpare returns how long work may go on and still leave time to save it before the context's deadline, such
// as a controller's ReconciliationTimeout sets. It is zero if there is no deadline.
func timeToSpare(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0
	}
	left := time.Until(deadline)
	return max(left-min(left/5, maxSaveMargin), 1)
}

// checkSafely runs a check. It turns a panic into a failed check, so that the wait's deadline still applies.
func checkSafely(ctx context.Context, c checker, in checkInput) (found decide.Finding, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the check panicked: %v", cause)
			log.FromContext(ctx).Error(err, "A check panicked", "stack", string(debug.Stack()))
		}
	}()
	return c.check(ctx, in)
}
