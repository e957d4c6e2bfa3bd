// Package decide is the decision step that the three modes share: a stored state, a
// verdict and the time give a new state and a result. It does no I/O and reads no clock.
package decide

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/internal/suffix"
)

// The reasons of a wait's condition. Package waitfor documents them.
const (
	Waiting     = "Waiting"
	CheckFailed = "CheckFailed"
	TimedOut    = "TimedOut"
	Failed      = "Failed"
	Met         = "Met"
	Paused      = "Paused"
)

// Resolution is that of stored times. They are rounded up, so nothing is early.
const Resolution = time.Millisecond

// State is a condition in the form that decisions work on. The zero value is a wait
// that has not begun. States are comparable, as their times are in UTC.
type State struct {
	Status metav1.ConditionStatus
	Reason string
	// Text is the message without its suffix.
	Text string
	// Fields has the suffix. Its Generation is the owner's, however that is stored.
	suffix.Fields
}

// InProgress reports whether the wait has begun and not ended.
func (s *State) InProgress() bool { return s.Reason == Waiting || s.Reason == CheckFailed }

// ClockRuns reports whether the Timeout counts from Since: the wait is in progress, or has timed out.
func (s *State) ClockRuns() bool { return s.InProgress() || s.Reason == TimedOut }

// Parse reads a condition. assumed is the generation of one that has neither an
// observedGeneration nor a suffix to hold it.
func Parse(c metav1.Condition, assumed int64) State {
	if c.Type == "" {
		return State{}
	}
	s := State{Status: c.Status, Reason: c.Reason}
	s.Text, s.Fields = suffix.Split(c.Message)
	switch {
	case c.ObservedGeneration != 0:
		s.Generation = c.ObservedGeneration
	case s.Since.IsZero():
		s.Generation = assumed
	}
	return s
}

// Condition returns s as it is stored, without a LastTransitionTime.
func (s *State) Condition(name string) metav1.Condition {
	return metav1.Condition{
		Type: name, Status: s.Status, Reason: s.Reason, Message: suffix.Join(s.Text, s.Fields),
		ObservedGeneration: s.Generation,
	}
}

// Blocked returns the state of a wait that is held back for the given reason. Its
// clock and attempts are dropped. A release, or being met with Once, lasts as long as
// the wait's key, which is the generation unless one is stored.
func (s *State) Blocked(reason, text string, generation int64) State {
	blocked := State{Status: metav1.ConditionFalse, Reason: reason, Text: text}
	sameKey := s.KeyHash != "" || s.Generation == generation
	if sameKey && (s.Released || s.Once) {
		blocked.Fields = suffix.Fields{
			Since: s.Since, Attempt: s.Attempt, Next: s.Next, KeyHash: s.KeyHash, Released: s.Released, Once: s.Once,
			From: s.From,
		}
	}
	blocked.Generation = generation
	return blocked
}

// MustOutlastRestart reports whether s has to be stored, because a new process would decide otherwise without it.
func (s State) MustOutlastRestart() bool {
	if s.IsPaused() {
		s.Reason = s.ReasonBefore
	}
	return s.needsSuffix()
}

// MetAgain restores Met to a wait that was met with Once, and has been blocked or has failed since. It returns any
// other state as it is.
func (s State) MetAgain() State {
	if s.Once && s.Reason != Met {
		s.Text, s.Verdict, s.Next, s.NotBefore = "met earlier, and not checked again", "", time.Time{}, time.Time{}
		s.setReason(Met)
	}
	return s
}

// needsSuffix reports whether a later decision depends on anything in Fields besides the generation.
func (s *State) needsSuffix() bool {
	return s.ClockRuns() || s.Released || s.Once || !s.NotBefore.IsZero() || !s.MetSince.IsZero()
}

// setReason sets the reason and the status that goes with it, and drops a suffix that is no longer needed.
func (s *State) setReason(reason string) {
	s.Reason, s.Status = reason, statusOf(reason)
	if !s.needsSuffix() {
		s.Fields = suffix.Fields{Generation: s.Generation}
	}
}

func statusOf(reason string) metav1.ConditionStatus {
	switch reason {
	case Met:
		return metav1.ConditionTrue
	case CheckFailed:
		return metav1.ConditionUnknown
	}
	return metav1.ConditionFalse
}

// RoundUp returns t as it is stored: in UTC, and rounded up to Resolution.
func RoundUp(t time.Time) time.Time {
	return t.Add(Resolution - 1).Truncate(Resolution).UTC()
}
