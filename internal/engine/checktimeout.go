package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubewait/kubewait/internal/decide"
)

// DefaultCheckTimeout is that of a Probe, and of the calls to an external resource.
const DefaultCheckTimeout = time.Minute

// checkTimeoutError is the cause of a context that a CheckTimeout has ended.
type checkTimeoutError time.Duration

func (e checkTimeoutError) Error() string {
	return fmt.Sprintf("no answer within the CheckTimeout of %v", time.Duration(e))
}

func (checkTimeoutError) Unwrap() error { return context.DeadlineExceeded }

// withCheckTimeout returns ctx itself for zero and Forever.
func withCheckTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if d == 0 || d == decide.Forever {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, d, checkTimeoutError(d))
}

// wrapCheckTimeout has the failure of a check name the CheckTimeout, if that has ended its context.
func wrapCheckTimeout(ctx context.Context, err error) error {
	if _, failed := decide.SplitRetryAfter(err); !failed {
		return err
	}
	cause, hasTimedOut := errors.AsType[checkTimeoutError](context.Cause(ctx))
	if !hasTimedOut || errors.Is(err, cause) {
		return err
	}
	return fmt.Errorf("%w: %w", cause, err)
}
