package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/reschedule"
)

// minPollInterval is the shortest interval of a Poll. It protects the API server, since a manager's client is not
// throttled.
const minPollInterval = 10 * time.Millisecond

// Mode is waitfor.Mode. The zero value is Await.
type Mode struct {
	kind    decide.ModeKind
	backoff reschedule.Backoff
}

// Reschedule is documented in package waitfor.
func Reschedule(b reschedule.Backoff) Mode { return Mode{decide.Reschedule, b} }

// Poll is documented in package waitfor.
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
