package waitfor

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/condition"
)

const (
	// A check that begins just before the deadline still gets shortestCheck, and one
	// that begins after it gets lateCheck. Neither gets more than the Timeout.
	shortestCheck = time.Second
	lateCheck     = 30 * time.Second
	// maxSaveMargin is the most that is kept of the context's time for the status write.
	maxSaveMargin = 2 * time.Second
)

// check fills in seen, whose time of beginning is set. It reports false if the
// context cut the check short, which then counts for nothing.
func (p *Pass) check(ctx context.Context, r *run, seen *observation) bool {
	if ctx.Err() != nil {
		return false
	}
	reader := p.reader(r.Mode)
	reader.last = r.state.reason != ReasonTimedOut && r.expired(&r.state, seen.began)
	reader.maybeMet = r.condition.ObservedGeneration == p.generation &&
		(r.condition.Reason == ReasonMet || r.condition.Reason == ReasonCheckFailed)
	seen.unconfirmed = reader.cached() && !reader.last && r.For.checker.readsCluster()

	bounded := ctx
	// A cached read of one object bounds itself, and is too cheap to pay for a timer.
	if _, plain := r.For.checker.(*object); !plain || !reader.cached() {
		if limit := sooner(r.checkLimit(&r.state, seen.began), timeToSpare(ctx, seen.began)); limit > 0 {
			var cancel context.CancelFunc
			bounded, cancel = context.WithTimeout(ctx, limit)
			defer cancel()
		}
	}
	seen.finding, seen.err = checkSafely(bounded, r.For.checker, reader)
	seen.ended = time.Now()
	return ctx.Err() == nil || seen.err == nil && seen.state == condition.Met
}

// checkLimit is how long a check may take, or zero for a wait with no deadline.
func (w *Wait) checkLimit(s *state, now time.Time) time.Duration {
	switch {
	case w.Timeout == 0 || !clockRuns(s.reason):
		// The rounding of Since must not leave a sliver of time for another check.
		return max(w.Timeout, w.Timeout+min(w.Timeout, resolution))
	case w.expired(s, now):
		return min(w.Timeout, lateCheck)
	}
	return max(s.Since.Add(w.Timeout).Sub(now), min(w.Timeout, shortestCheck))
}

// timeToSpare is how long work may go on and still leave time to save it, if the
// context has a deadline, as under a controller's ReconciliationTimeout. Else it is zero.
func timeToSpare(ctx context.Context, now time.Time) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0
	}
	left := deadline.Sub(now)
	return max(left-min(left/5, maxSaveMargin), 1)
}

// checkSafely turns a panic into a failed check, so that the deadline runs on.
func checkSafely(ctx context.Context, c checker, r reader) (found finding, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the check panicked: %v", cause)
			log.FromContext(ctx).Error(err, "A check panicked", "stack", string(debug.Stack()))
		}
	}()
	return c.check(ctx, r)
}
