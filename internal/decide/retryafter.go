package decide

import (
	"fmt"
	"time"
)

// RetryAfterError is what waitfor.RetryAfter returns.
type RetryAfterError time.Duration

func (e RetryAfterError) Error() string { return fmt.Sprintf("retry after %v", time.Duration(e)) }

// SplitRetryAfter returns the longest delay that a RetryAfterError within err asks for. failed reports whether err
// holds any other error: wrapping a RetryAfterError adds none, and joining it to one does.
func SplitRetryAfter(err error) (delay time.Duration, failed bool) {
	switch e := err.(type) { //nolint:errorlint // This is the walk over the tree.
	case nil:
		return 0, false
	case RetryAfterError:
		return time.Duration(e), false
	case interface{ Unwrap() error }:
		if cause := e.Unwrap(); cause != nil {
			return SplitRetryAfter(cause)
		}
	case interface{ Unwrap() []error }:
		for _, cause := range e.Unwrap() {
			asked, hasFailed := SplitRetryAfter(cause)
			delay, failed = max(delay, asked), failed || hasFailed
		}
		return delay, failed || delay == 0
	}
	return 0, true
}
