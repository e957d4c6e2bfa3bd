package waitfor

import (
	"errors"
	"fmt"
	"time"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/reschedule"
)

// minPollInterval protects the API server: a manager's client is not throttled.
const minPollInterval = 10 * time.Millisecond

// Mode says how a wait that is not met comes back. Modes are comparable, and the
// zero value is [Await].
type Mode struct {
	kind    decide.ModeKind
	backoff reschedule.Backoff
}

// Await checks once and returns. The waiter watches the subject, owned or not,
// and wakes the owner on its next change, also after the wait is met. Reads come
// from the manager's cache, so the operator needs get, list and watch.
//
// A [Probe] has no events: call [Waiter.Notify] from your own source. A check
// that fails is an ordinary error.
func Await() Mode { return Mode{} }

// Reschedule checks, then requeues the owner after the backoff's next delay. It
// watches nothing and reads uncached. A reconcile that comes early checks nothing
// and counts no attempt. The wait needs a Timeout, which may be [Forever], or the
// backoff MaxAttempts.
func Reschedule(b reschedule.Backoff) Mode { return Mode{decide.Reschedule, b} }

// Poll blocks the calling goroutine and checks every interval, uncached, at most
// 100 times a second. The wait needs a Timeout.
//
// Blocking ends early when the context ends, or when the owner starts being
// deleted or its spec, labels or annotations change; the next reconcile goes on
// with what is left. Poll acts as [Reschedule] beyond [WithPollBudget], and while
// another wait of the same call keeps the owner from proceeding.
func Poll(interval time.Duration) Mode {
	if interval > 0 {
		interval = max(interval, minPollInterval)
	}
	return Mode{decide.Poll, reschedule.Every(interval)}
}

// String returns the name of the function that made m.
func (m Mode) String() string {
	return [...]string{"Await", "Reschedule", "Poll"}[m.kind]
}

func (m Mode) validate(timeout time.Duration) error {
	switch {
	case m.kind == decide.Poll && m.backoff.Initial <= 0:
		return fmt.Errorf("the Poll interval is %v: pass a positive one", m.backoff.Initial)
	case m.kind == decide.Poll && timeout == 0:
		return errors.New("this Poll would block without end: set Timeout")
	case m.kind != decide.Reschedule:
		return nil
	}
	if err := m.backoff.Validate(); err != nil {
		return err
	}
	if timeout == 0 && m.backoff.MaxAttempts == 0 {
		return errors.New("this Reschedule would never end: set Timeout, or the backoff's MaxAttempts; " +
			"to poll with no end on purpose, set Timeout to waitfor.Forever")
	}
	return nil
}
