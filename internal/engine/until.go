package engine

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/internal/watch"
)

// Until is documented in package waitfor.
//
// A met wait is checked in every reconcile, and nearly always found as it is stored. There is
// then nothing to decide, save or report, so that check comes before a pass is begun.
func (w *Waiter) Until(ctx context.Context, obj client.Object, waits ...Wait) Outcome {
	var earlyCheck *decide.Observation
	if registration, stored := w.settled(obj, waits); registration != nil {
		wait, now := &waits[0], w.now()
		rules := wait.rules(stored.ObservedGeneration)
		waitState := watch.WaitState{IsFinal: rules.IsFinalCheck(&decide.State{}, now), IsMet: true, MayUndoMet: true}
		seen, completed := observe(ctx, wait, wait.input(w.readerFor(registration), waitState, now),
			rules.CheckLimit(&decide.State{}, now), w.services.Clock)
		if isAsStored(&seen, stored.Message) {
			result := status.Result{Condition: stored, Verdict: ownVerdict(&seen, wait.For), HasVerdict: true}
			return Outcome{proceed: true, met: true, checked: true, results: []status.Result{result}}
		}
		if completed {
			earlyCheck = new(seen)
		}
	}

	p, active := w.Begin(obj), activate(waits)
	if earlyCheck != nil {
		active[0].earlyCheck = earlyCheck
	}
	p.until(ctx, active)
	return p.Commit(ctx)
}

// settled returns the stored condition of a single wait that is met and needs no write, so that Until can check it
// without a pass. The Registration is nil in every other case.
func (w *Waiter) settled(obj client.Object, waits []Wait) (*owner.Registration, metav1.Condition) {
	if len(waits) != 1 || w.unusable() != nil || IsNil(obj) || obj.GetName() == "" || !waits[0].holdsNoStateWhenMet() {
		return nil, metav1.Condition{}
	}
	registration, err := w.services.Owners.RegistrationOf(obj)
	if err != nil || w.store.IsStale(registration, obj) {
		return nil, metav1.Condition{}
	}
	stored, isSettled := w.store.Settled(registration, obj, waits[0].Name, KeyHash(waits[0].Key))
	if !isSettled || waits[0].mistake() != nil || w.needsPassForPause(registration, obj) {
		return nil, metav1.Condition{}
	}
	return registration, stored
}

// holdsNoStateWhenMet reports whether the wait needs nothing but its condition while it stays met.
func (w *Wait) holdsNoStateWhenMet() bool {
	return !w.Once && w.StableFor == 0 && w.Remember == 0 && w.Mode.kind != decide.Poll
}

// needsPassForPause reports whether the owner is paused, or may have waits that are still stored as paused.
func (w *Waiter) needsPassForPause(registration *owner.Registration, obj client.Object) bool {
	return w.settings.Paused != nil && (w.settings.Paused(obj) || w.memories.Find(registration).needsPauseSync("", false))
}

// isAsStored reports whether a check has found the wait met with the stored message, and asks for no timer.
func isAsStored(seen *decide.Observation, message string) bool {
	needsTimer := seen.Recheck > 0 || seen.RetryAfter > 0 || !seen.WakeAt.IsZero()
	return seen.Err == nil && seen.State == condition.Met && seen.Message == message && !needsTimer
}
