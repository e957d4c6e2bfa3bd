package decide

import (
	"time"

	"github.com/kubewait/kubewait/internal/suffix"
)

// Change is how much one state differs from another.
type Change uint8

// The changes, in rising order.
const (
	// NoChange is for equal states, and for a difference that is not worth saving by itself.
	NoChange Change = iota
	// TextChange is a new message or verdict, or a new time in the wait's Since.
	TextChange
	// Flip is a change between Waiting and CheckFailed, as a flaky service causes.
	Flip
	// Progress is any other change of the reason, the status or the suffix.
	Progress
)

// Compare says how decided differs from stored. A new time for the next check does not
// count, and neither does a new attempt if ignoreAttempts is set.
func Compare(stored, decided State, ignoreAttempts bool) Change {
	// The caller has stored the time that it gives as Since, so a new one can wait. That
	// keeps a caller who passes the present time from causing a loop.
	hasMoved := !stored.From.IsZero() && !decided.From.IsZero() && !stored.From.Equal(decided.From)
	counted := func(s State) suffix.Fields {
		s.Next, s.Verdict = time.Time{}, ""
		if ignoreAttempts {
			s.Attempt = 0
		}
		if hasMoved {
			s.Since, s.From = time.Time{}, time.Time{}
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
	case stored.Text != decided.Text, stored.Verdict != decided.Verdict, hasMoved:
		return TextChange
	}
	return NoChange
}

// IsTransition reports whether a wait has begun, begun again or ended between two states. Only that gets an Event
// and a log line.
func IsTransition(before, after *State) bool {
	hasRestarted := after.ClockRuns() && after.From.IsZero() && !before.Since.Equal(after.Since)
	isSameStage := before.Reason == after.Reason || before.InProgress() && after.InProgress()
	return hasRestarted || !isSameStage
}
