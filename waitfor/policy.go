package waitfor

import (
	"time"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/engine"
)

var (
	// ErrTimedOut is in the error of a wait that reached its deadline or spent its attempts.
	ErrTimedOut = decide.ErrTimedOut
	// ErrFailed is in the error of a wait whose verdict is Failed.
	ErrFailed = decide.ErrFailed
)

// Policy says what becomes of a wait that has timed out, spent its attempts or
// failed. Under every policy, a later check that is met recovers the wait.
// Policies are comparable, and the zero value is [Fail].
type Policy = engine.Policy

// Fail returns a terminal error, which the controller logs and does not retry. If a
// [Reschedule] or [Poll] is past its Timeout and its checks fail, they go on at the longest
// delay until one is answered.
func Fail() Policy { return Policy{} }

// Retry returns an ordinary error, which the controller's rate limiter retries.
func Retry() Policy { return engine.NewPolicy(decide.Retry, 0) }

// RequeueAfter returns no error, and checks again every d.
func RequeueAfter(d time.Duration) Policy { return engine.NewPolicy(decide.RequeueAfter, d) }

// GiveUp returns no error and no requeue.
func GiveUp() Policy { return engine.NewPolicy(decide.GiveUp, 0) }

// Proceed lets the owner carry on without the subject. The wait keeps checking,
// and never holds the owner again until its Key changes.
func Proceed() Policy { return engine.NewPolicy(decide.Proceed, 0) }
