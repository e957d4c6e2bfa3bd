package decide

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const pausedText = "the owner is paused"

// Spec is an owner's spec, as far as pausing goes. Setting spec.suspend makes a new
// generation, and so does clearing it, yet neither should start a wait afresh.
type Spec struct {
	Generation int64
	// Hash stands for the spec without the fields that pause the owner. It is empty
	// unless the spec is what pauses it, or did.
	Hash string
	// ChangedWithPause is set if the update that paused the owner is known to have changed more.
	ChangedWithPause bool
}

// IsPaused reports whether Pause has stopped the wait's clocks.
func (s *State) IsPaused() bool { return !s.PausedAt.IsZero() }

// SurvivesPause reports whether the wait goes on from s after the pause. It does not if
// the spec has changed for another reason than to pause the owner.
func (s *State) SurvivesPause(spec Spec) bool {
	switch {
	case s.KeyHash != "" || s.Generation == spec.Generation:
		return true
	case s.IsPaused():
		return s.SpecHash != "" && s.SpecHash == spec.Hash
	}
	return spec.Hash != "" && s.Generation == spec.Generation-1 && !spec.ChangedWithPause
}

// Pause returns the state of a wait whose owner is paused. A met wait stays True.
func (s State) Pause(spec Spec, now time.Time) State {
	if !s.SurvivesPause(spec) {
		s = State{}
	}
	s.Generation, s.SpecHash = spec.Generation, spec.Hash
	if s.IsPaused() {
		return s
	}
	s.PausedAt, s.ReasonBefore = RoundUp(now), s.Reason
	if s.Since.IsZero() {
		s.Since = s.PausedAt
	}
	if s.Reason != Met {
		s.Status = metav1.ConditionFalse
	}
	s.Reason, s.Text = Paused, strings.TrimSuffix(pausedText+": "+s.Text, ": ")
	return s
}

// Unpause returns the state from before the pause, with its times moved by the length of
// the pause. RetryAfter is about another system's clock, and stays.
func (s State) Unpause(spec Spec, now time.Time) State {
	if s.ReasonBefore == "" {
		return State{}
	}
	if s.SurvivesPause(spec) {
		s.Generation = spec.Generation
	}
	length := max(RoundUp(now).Sub(s.PausedAt), 0)
	for _, t := range []*time.Time{&s.Since, &s.Next, &s.MetSince, &s.ThrottledSince} {
		if !t.IsZero() {
			*t = t.Add(length)
		}
	}
	reason := s.ReasonBefore
	s.PausedAt, s.ReasonBefore, s.SpecHash = time.Time{}, "", ""
	s.Text = strings.TrimPrefix(strings.TrimPrefix(s.Text, pausedText), ": ")
	s.setReason(reason)
	return s
}
