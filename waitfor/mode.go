package waitfor

import (
	"time"

	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/reschedule"
)

// Mode says how a wait that is not met comes back. Modes are comparable, and the
// zero value is [Await]. Its String method returns the name of the function that made it.
type Mode = engine.Mode

// Await checks once and returns. The waiter watches the subject, owned or not,
// and wakes the owner on its next change, also after the wait is met. Reads come
// from the manager's cache where that holds the object, and else from the API
// server. The operator needs get, list and watch.
//
// A [Probe] has no events: call [Waiter.Notify] from your own source. A check
// that fails is an ordinary error.
func Await() Mode { return Mode{} }

// Reschedule checks, then requeues the owner after the backoff's next delay. It
// watches nothing and reads uncached. A reconcile that comes early checks nothing
// and counts no attempt. The wait needs a Timeout, which may be [Forever], or the
// backoff MaxAttempts.
func Reschedule(b reschedule.Backoff) Mode { return engine.Reschedule(b) }

// Poll blocks the calling goroutine and checks every interval, uncached, at most
// 100 times a second. The wait needs a Timeout.
//
// Blocking ends early when the context ends, or when the owner starts being
// deleted or its spec, labels or annotations change; the next reconcile goes on
// with what is left. Poll acts as [Reschedule] beyond [WithPollBudget], and while
// another wait of the same call keeps the owner from proceeding.
func Poll(interval time.Duration) Mode { return engine.Poll(interval) }
