package faults

import (
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// These annotations hold the time just before the test paused or resumed the owner.
const (
	pausedAnnotation  = "kubewait.example/paused"
	resumedAnnotation = "kubewait.example/resumed"
)

func isPaused(owner client.Object) bool { return owner.GetAnnotations()[pausedAnnotation] != "" }

// pauses pauses some owners for the round.
func pauses(s *storm) func() {
	var paused []string
	for _, r := range s.roles {
		if s.cast[r.name] != nil && s.strikes() {
			s.patchOwner(r.name, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, pausedAnnotation, stamp()))
			paused = append(paused, r.name)
		}
	}
	return func() {
		for _, name := range paused {
			s.patchOwner(name, fmt.Sprintf(`{"metadata":{"annotations":{%q:null,%q:%q}}}`, pausedAnnotation, resumedAnnotation, stamp()))
		}
	}
}

func stamp() string { return time.Now().Format(time.RFC3339Nano) }

func stampOf(owner *ownerv1.Owner, annotation string) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, owner.Annotations[annotation])
	return at
}

// pauseHistory is what an owner's stored versions have shown since its wait last moved on
// from a pause. Faults can keep a pause, or the end of one, from being stored.
type pauseHistory struct {
	// requested is the time of the first pause.
	requested time.Time
	// before is the wait as it was until Paused was stored.
	before standing
	// The operator had stopped the clock by stored, and did not restart it before resumed.
	stored, resumed time.Time
}

// checkPause reports whether a pause explains how the wait differs from was. If so, the
// start of the wait must have moved by as long as the operator can have seen the pause last.
func (w *world) checkPause(a *actor, was standing, current *ownerv1.Owner) bool {
	history, is := &a.pause, standingOf(current)
	wasPaused := was.Reason == waitfor.ReasonPaused
	if isPaused(current) && history.requested.IsZero() {
		history.requested = stampOf(current, pausedAnnotation)
	}
	if wasPaused && !isPaused(current) && history.resumed.IsZero() {
		history.resumed = stampOf(current, resumedAnnotation)
	}
	if !wasPaused {
		history.before = was
	}
	if is.Reason == waitfor.ReasonPaused {
		if !wasPaused {
			history.stored = time.Now()
		}
		return true
	}
	hadUnstoredPause := !history.requested.IsZero() && !is.Since.Equal(was.Since)
	if !wasPaused && !hadUnstoredPause {
		return false
	}
	ended := *history
	*history = pauseHistory{}

	// After a check that was met, saved or not, one that fails starts a new wait.
	before := ended.before
	if before.Since.IsZero() || is.Reason == waitfor.ReasonMet || a.foundMet.Load() {
		return true
	}
	const rounding = 2 * time.Millisecond
	least, most := max(ended.resumed.Sub(ended.stored), 0), time.Since(ended.requested)
	moved, reopened := is.Since.Sub(before.Since), before.Reason == waitfor.ReasonTimedOut && is.inProgress()
	if moved < least-rounding || moved > most+rounding || reopened {
		w.violate(pauseKeepsTime, "%s was paused for between %v and %v, and went from %v to %v", a.name, least, most, before, is)
	}
	if is.Attempt < before.Attempt {
		w.violate(attemptsGoOn, "%s went from %v to %v over a pause", a.name, before, is)
	}
	return true
}
