package waitfor

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/reschedule"
)

// The reasons of a wait's condition.
const (
	// ReasonWaiting goes with status False while the subject is not met yet.
	ReasonWaiting = "Waiting"
	// ReasonCheckFailed goes with status Unknown when the last check gave an error.
	ReasonCheckFailed = "CheckFailed"
	// ReasonTimedOut goes with status False once the deadline or the attempts are spent.
	ReasonTimedOut = "TimedOut"
	// ReasonFailed goes with status False while the verdict is Failed.
	ReasonFailed = "Failed"
	// ReasonMet goes with status True.
	ReasonMet = "Met"
)

// resolution is that of stored times. They are rounded up, so nothing is early.
const resolution = time.Millisecond

// state is a wait's condition in the form that decisions work on. The zero value
// is a wait that has not begun.
type state struct {
	reason string
	text   string
	reschedule.Progress
	// delay is the pause that has just been drawn for Next. It is not stored.
	delay time.Duration
}

// inProgress reports whether the reason is that of a wait that has not ended.
func inProgress(reason string) bool {
	return reason == ReasonWaiting || reason == ReasonCheckFailed
}

// clockRuns reports whether the reason is that of a wait whose Since still counts.
func clockRuns(reason string) bool {
	return inProgress(reason) || reason == ReasonTimedOut
}

// resume reads the state that w left in a condition. What belongs to another Key
// or generation, or cannot be right, is dropped.
func (w *Wait) resume(stored *metav1.Condition, generation int64, now time.Time) state {
	progress, ok := reschedule.ProgressOf(*stored)
	switch {
	case !ok,
		!clockRuns(stored.Reason) && !progress.Released,
		progress.Since.After(now.Add(resolution)),
		progress.KeyHash != w.keyHash(),
		w.Key == "" && stored.ObservedGeneration != generation:
		return state{}
	}
	longest := max(w.Mode.backoff.Max, w.Mode.backoff.Longest(progress.Attempt))
	if progress.Next.Sub(now)-resolution > longest {
		progress.Next = time.Time{}
	}
	progress.Released = progress.Released && w.OnTimeout.kind == proceeding
	return state{reason: stored.Reason, text: reschedule.TextOf(*stored), Progress: progress}
}

// condition is the stored form of s, but for its LastTransitionTime.
func (s *state) condition(name string, generation int64) metav1.Condition {
	c := metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: s.reason, ObservedGeneration: generation}
	switch s.reason {
	case ReasonMet:
		c.Status = metav1.ConditionTrue
	case ReasonCheckFailed:
		c.Status = metav1.ConditionUnknown
	}
	var progress reschedule.Progress
	if clockRuns(s.reason) || s.Released {
		progress = s.Progress
	}
	c.Message = progress.Message(s.text)
	return c
}

func roundUp(t time.Time) time.Time {
	return t.Add(resolution - 1).Truncate(resolution)
}
