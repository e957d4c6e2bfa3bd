package histories

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kubewait/kubewait/dependent"
)

// settle returns once nothing is awaited and the workflow has nothing left to do. It asks
// broken of every situation on the way, and restarts an operator that was to be killed.
func (r *run) settle(ctx context.Context, broken, awaited func(situation) *fault) error {
	defer r.current.Store(nil)
	defer r.firstReady.Store(nil)
	var versions string
	wasQuiet, began, changed := false, time.Now(), time.Now()
	for {
		now, err := r.look(ctx)
		if err != nil {
			return err
		}
		w := situation{*r.model.Load(), now}
		if found := cmp.Or(r.fault.Load(), broken(w)); found != nil {
			return found
		}
		if now.versions() != versions {
			versions, wasQuiet, changed = now.versions(), false, time.Now()
		}
		missing := awaited(w)
		if missing == nil && now.unfinished() != "" {
			missing = broke(workflowSettles, "%s", now.unfinished())
		}
		wasQuiet = wasQuiet && missing == nil
		switch {
		case r.operator.isKilled() || wasQuiet && r.operator.isDoomed():
			r.stopOperator()
			if err := r.startOperator(0); err != nil {
				return err
			}
			wasQuiet = false
			continue
		case wasQuiet:
			r.noteSettled(w)
			return nil
		}

		if missing == nil {
			wasQuiet = now.owner == nil || r.operator.isQuietOn(now.owner, w.timeToNextAttempt())
			if wasQuiet {
				continue
			}
			missing = broke(workflowSettles, "its passes go on writing, or have stopped")
		}
		if time.Since(changed) > r.patience || time.Since(began) > 3*r.patience {
			missing.detail += "\n" + now.conditions()
			return missing
		}
		if w.awaitsSlowTimer(r.checkMayBeCutShort.Load()) {
			r.operator.wake()
		}
		// A long wait is looked at less often, to leave the processor to what it waits for.
		time.Sleep(min(30*time.Millisecond+time.Since(began)/10, time.Second))
	}
}

// timeToNextAttempt is how long passes may skip the check of a paced step that is not met.
func (w situation) timeToNextAttempt() time.Duration {
	if slices.ContainsFunc(w.declared(), func(s step) bool {
		return s.isPaced() && w.now.progress[s.id].mayHaveARunningDeadline()
	}) {
		return 2 * pace
	}
	return 0
}

// awaitsSlowTimer reports whether a step past its deadline may be checked only every 10 to 30 s. That is so for a
// deletion under the Proceed policy, and after a check that has failed.
func (w situation) awaitsSlowTimer(checkMayHaveFailed bool) bool {
	return slices.ContainsFunc(w.declared(), func(s step) bool {
		state := w.now.progress[s.id].state
		isOverdue := state == dependent.StepTimedOut || state == dependent.StepReleased
		return isOverdue && checkMayHaveFailed || state == dependent.StepTimedOut && s.has(timeoutProceed)
	})
}

func (r *run) noteSettled(w situation) {
	r.outside.noteSettled(w)
	r.removedJobs.Store(new(w.now.removedJobs.afterSettling(r.last, w)))
	r.last = w.now
	r.last.progress, r.last.removedJobs = r.outside.all(), *r.removedJobs.Load()
}
