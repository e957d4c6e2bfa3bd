package reschedule

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Limit wraps r so that an object is retried no more once it has failed
// maxFailures times in a row. Queueing, backoff, workers and shutdown stay with
// controller-runtime, and r's Result is returned unchanged.
//
//   - A nil error, with or without RequeueAfter, clears the object's count.
//   - Failure number maxFailures becomes a terminal error that wraps r's.
//     From then on an event or resync earns one try, not a new budget; see
//     [WithObject] for budgets that follow the object's spec.
//   - A panic gives up at once, with a terminal error that holds the stack.
//   - An error that is already terminal, or that comes while the controller
//     shuts down, is returned as it is and leaves the count alone.
//
// Counts live in memory, so a restart gives every object a new budget. Given
// bad arguments, Limit returns a Reconciler whose every call is a terminal
// error that names the fix.
func Limit(r reconcile.Reconciler, maxFailures int, opts ...LimitOption) reconcile.Reconciler {
	l := &limiter{inner: r, maxFailures: maxFailures}
	if err := l.configure(opts); err != nil {
		return reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, reconcile.TerminalError(fmt.Errorf("reschedule.Limit: %w", err))
		})
	}
	l.metrics = limitMetricsFor(l.controller)
	l.counts = newFailureCounts(l.metrics.failing)
	return l
}

// limiter is the Reconciler that [Limit] returns.
type limiter struct {
	limitOptions
	inner       reconcile.Reconciler
	maxFailures int
	counts      *failureCounts
	metrics     limitMetrics
}

// configure checks Limit's arguments and applies its options.
func (l *limiter) configure(opts []LimitOption) error {
	if l.inner == nil {
		return errors.New("the reconciler is nil: pass the one to wrap")
	}
	if l.maxFailures < 1 {
		return fmt.Errorf("maxFailures is %d: pass 1 or more (1 never retries)", l.maxFailures)
	}
	for _, opt := range opts {
		if opt == nil {
			continue
		}
		if err := opt(&l.limitOptions); err != nil {
			return err
		}
	}
	return nil
}

// Reconcile implements [reconcile.Reconciler].
func (l *limiter) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	// Read first: an edit made during the try must not be charged for its failure.
	object := l.identify(ctx, req)

	var result reconcile.Result
	var err error
	if panicked := catchPanic(func() { result, err = l.inner.Reconcile(ctx, req) }); panicked != nil {
		return result, l.fail(ctx, req, object, panicked, causePanic)
	}

	switch {
	case err == nil:
		l.counts.clear(req)
	case errors.Is(ctx.Err(), context.Canceled):
		// Shutdown says nothing about the object. A reconciliation timeout does.
	case errors.Is(err, reconcile.TerminalError(nil)):
		if object.seemsGone(req, err) {
			l.counts.clear(req)
		}
	case object.gone && isNotFoundFor(req, err):
		l.counts.clear(req)
		err = reconcile.TerminalError(err)
	default:
		err = l.fail(ctx, req, object, err, causeFailures)
	}
	return result, err
}

// fail counts a failure and returns the error to hand to the controller.
func (l *limiter) fail(
	ctx context.Context, req reconcile.Request, object identity, err error, cause giveUpCause,
) error {
	log := logf.FromContext(ctx)
	if object.err != nil {
		log.Error(object.err, "Cannot read the object, so its retry budget is not renewed")
	}

	limit := l.maxFailures
	if cause == causePanic {
		limit = 1
	}
	failures, budget := l.counts.add(req, object, limit)
	log = log.WithValues("failures", failures, "maxFailures", l.maxFailures)
	if budget == withinBudget {
		l.metrics.retries.Inc()
		log.Info("Retrying after a failure", "error", err.Error())
		return err
	}

	// No later reconcile will come to clear the count of an object that is gone.
	if object.seemsGone(req, err) {
		l.counts.clear(req)
	}
	err = fmt.Errorf("giving up at failure %d: %w", failures, err)
	if budget == budgetJustSpent {
		l.metrics.giveUps.WithLabelValues(string(cause)).Inc()
		log.Error(err, "Giving up")
		l.reportGiveUp(ctx, req, err)
	}
	return reconcile.TerminalError(err)
}

// reportGiveUp calls the [OnGiveUp] callback, if there is one.
func (l *limiter) reportGiveUp(ctx context.Context, req reconcile.Request, err error) {
	if l.onGiveUp == nil {
		return
	}
	// The controller would answer an escaping panic with a retry.
	if panicked := catchPanic(func() { l.onGiveUp(ctx, req, err) }); panicked != nil {
		logf.FromContext(ctx).Error(panicked, "The OnGiveUp callback panicked")
	}
}

// catchPanic calls f, and returns a panic in it as an error that holds the stack.
func catchPanic(f func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	f()
	return nil
}
