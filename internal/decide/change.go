package decide

import (
	"time"

	"github.com/kubewait/kubewait/internal/suffix"
)

// Change is how much one state differs from another.
type Change uint8

// The changes, in rising order.
const (
	// NoChange also stands for a change that is not worth saving by itself.
	NoChange Change = iota
	TextChange
	// Flip goes between Waiting and CheckFailed, as a flaky service causes.
	Flip
	Progress
)

// Compare says how decided differs from stored. A new time for the next check does not
// count, and neither does a new attempt if ignoreAttempts is set.
func Compare(stored, decided State, ignoreAttempts bool) Change {
	counted := func(s State) suffix.Fields {
		s.Next = time.Time{}
		if ignoreAttempts {
			s.Attempt = 0
		}
		return s.Fields
	}
	switch {
	case counted(stored) != counted(decided), stored.Next.IsZero() != decided.Next.IsZero():
		return Progress
	case stored.Reason != decided.Reason && stored.InProgress() && decided.InProgress():
		return Flip
	case stored.Reason != decided.Reason || stored.Status != decided.Status:
		return Progress
	case stored.Text != decided.Text:
		return TextChange
	}
	return NoChange
}
