package waitfor

import (
	"fmt"
	"time"

	"github.com/kubewait/kubewait/internal/decide"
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
type Policy struct {
	kind  decide.PolicyKind
	after time.Duration
}

// Fail returns a terminal error, which the controller logs and does not retry.
func Fail() Policy { return Policy{} }

// Retry returns an ordinary error, which the controller's rate limiter retries.
func Retry() Policy { return Policy{kind: decide.Retry} }

// RequeueAfter returns no error, and checks again every d.
func RequeueAfter(d time.Duration) Policy { return Policy{decide.RequeueAfter, d} }

// GiveUp returns no error and no requeue.
func GiveUp() Policy { return Policy{kind: decide.GiveUp} }

// Proceed lets the owner carry on without the subject. The wait keeps checking,
// and never holds the owner again until its Key changes.
func Proceed() Policy { return Policy{kind: decide.Proceed} }

func (p Policy) validate() error {
	if p.kind == decide.RequeueAfter && p.after <= 0 {
		return fmt.Errorf("the RequeueAfter policy's delay is %v: pass a positive one, or use GiveUp", p.after)
	}
	return nil
}
