package waitfor

import (
	"errors"
	"fmt"
	"time"
)

var (
	// ErrTimedOut is in the error of a wait that reached its deadline or spent its attempts.
	ErrTimedOut = errors.New("timed out")
	// ErrFailed is in the error of a wait whose verdict is Failed.
	ErrFailed = errors.New("failed")
)

// Policy says what becomes of a wait that has timed out, spent its attempts or
// failed. Under every policy, a later check that is met recovers the wait.
// Policies are comparable, and the zero value is [Fail].
type Policy struct {
	kind  policyKind
	after time.Duration
}

type policyKind uint8

const (
	failing policyKind = iota
	retrying
	requeueing
	givingUp
	proceeding
)

// Fail returns a terminal error, which the controller logs and does not retry.
func Fail() Policy { return Policy{} }

// Retry returns an ordinary error, which the controller's rate limiter retries.
func Retry() Policy { return Policy{kind: retrying} }

// RequeueAfter returns no error, and checks again every d.
func RequeueAfter(d time.Duration) Policy { return Policy{requeueing, d} }

// GiveUp returns no error and no requeue.
func GiveUp() Policy { return Policy{kind: givingUp} }

// Proceed lets the owner carry on without the subject. The wait keeps checking,
// and never holds the owner again until its Key changes.
func Proceed() Policy { return Policy{kind: proceeding} }

func (p Policy) validate() error {
	if p.kind == requeueing && p.after <= 0 {
		return fmt.Errorf("the RequeueAfter policy's delay is %v: pass a positive one, or use GiveUp", p.after)
	}
	return nil
}
