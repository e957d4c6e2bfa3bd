package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubewait/kubewait/internal/decide"
)

// DefaultCheckTimeout bounds a Probe, or a call to an external resource, whose wait sets no CheckTimeout.
const DefaultCheckTimeout = time.Minute

// checkTimeoutError is the cause of a context that a CheckTimeout has ended.
type checkTimeoutError time.Duration

func (e checkTimeoutError) Error() string {
	return fmt.Sprintf("no answer within the CheckTimeout of %v", time.Duration(e))
}

func (checkTimeoutError) Unwrap() error { return context.DeadlineExceeded }

// withCheckTimeout returns a context that ends after d, with a checkTimeoutError as its cause. Zero and Forever
// set no bound.
func withCheckTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if d == 0 || d == decide.Forever {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, d, checkTimeoutError(d))
}

// wrapCheckTimeout adds the CheckTimeout to the error of a check that it has cut short, so that the message says
// which limit was reached. Any other error, and a bare RetryAfter, is returned as it is.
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

// CallWithin calls f with a context that ends after the CheckTimeout d, or with ctx, if f is still running then. Once f
// has returned the context never ends, since a value that f has built, such as a cloud's client, may keep it.
func CallWithin(ctx context.Context, d time.Duration, f func(context.Context) error) error {
	if d == 0 || d == decide.Forever {
		return f(ctx)
	}
	limited, cancel := withCheckTimeout(ctx, d)
	defer cancel()
	given, end := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(limited, func() { end(context.Cause(limited)) })
	defer stop()
	return wrapCheckTimeout(limited, f(given))
}
