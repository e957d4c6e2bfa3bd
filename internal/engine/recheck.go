package engine

import (
	"context"
	"errors"
	"time"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/watch"
)

// A Recheck paces the checks of a wait that is over, but whose subject is needed again: after a restart, a
// workflow has lost the value that the last check gave. It is in memory alone. The zero value has made no check.
type Recheck struct {
	state decide.State
	// due is the earliest time of the next check.
	due time.Time
	// err is why the last check was not enough.
	err error
}

var errNotDue = errors.New("its next check is not due yet")

// Recheck checks the subject of a wait that the pass has decided, if the wait's mode and RetryAfter allow that. It
// returns nil if the subject is met. For a wait that is only released, any verdict will do. Otherwise the owner is
// woken when the next check is due.
func (p *Pass) Recheck(ctx context.Context, w Wait, r *Recheck) error {
	now, decided := p.waiter.now(), p.State(w.Name)
	isHeld := now.Before(decided.NotBefore) && (decided.Reason != decide.Met || !decided.ThrottledSince.IsZero())
	if isHeld && r.due.Before(decided.NotBefore) {
		r.due, r.err = decided.NotBefore, errNotDue
	}
	if !now.Before(r.due) {
		w.Once, w.StableFor, w.Since, w.OnTimeout = false, 0, time.Time{}, Policy{kind: decide.Proceed}
		rules := w.rules(p.draft.Generation())
		seen, isCompleted := observe(ctx, &w, w.input(p.reader(), watch.WaitState{MayUndoMet: true}, now),
			rules.CheckLimit(&decide.State{}, now), p.waiter.services.Clock)
		switch {
		case !isCompleted:
			return context.Cause(ctx)
		case seen.Err == nil && (seen.State == condition.Met || decided.Reason != decide.Met && !seen.IsThrottled):
			*r = Recheck{}
			return nil
		}
		r.advance(&rules, &seen)
	}
	if now.Before(r.due) {
		p.waiter.services.Queue.WakeAt(p.registration.Key(), r.due)
	}
	return r.err
}

// advance records a check that was not enough, and works out when the next is due.
func (r *Recheck) advance(rules *decide.Rules, seen *decide.Observation) {
	decision := rules.Decide(&r.state, seen)
	r.state, r.due, r.err = decision.State, decision.NotBefore, seen.Err
	if r.err == nil {
		r.err = errors.New(seen.Message)
	}
	if rules.IsPaced() {
		r.due = decide.RoundUp(seen.Ended.Add(rules.Result(&decision, seen).Requeue))
	}
}
