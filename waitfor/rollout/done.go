package rollout

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxReadAge is how long one read of the Lease is enough to tell that an owner holds no turn. It keeps a
// restart from costing a request for each owner.
const maxReadAge = time.Second

// Done ends the owner's turn. Call it when the rollout has succeeded, is about
// to be retried for the first time, or has failed for good.
//
// It is idempotent and never ends another owner's turn. For an owner without one
// it costs at most one read of the Lease per revision. So call it on every
// reconcile of a settled owner, which also ends a turn taken before a restart.
func (g *Gate) Done(ctx context.Context, owner client.Object) error {
	s, err := g.stateOf(owner)
	if err != nil {
		return err
	}
	err = g.endTurn(ctx, s, func(current turn) *turn {
		if !s.mayEndTurnLocked(current) {
			return nil
		}
		current.held = false
		if s.wanted != "" {
			current.holder.Revision = s.wanted
		}
		return &current
	})
	if err != nil {
		return err
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	s.awaitingDone = false
	if s.progress != notStarted {
		s.progress = finished
		g.queue.leaveLocked(s)
	}
	return nil
}

// pause takes away a paused owner's place in the queue, and its turn. Its rollout
// does not count as finished, so it needs a new turn when the pause ends.
func (g *Gate) pause(ctx context.Context, owner client.Object) error {
	s, err := g.stateOf(owner)
	if err != nil {
		return err
	}
	g.mu.Lock()
	g.stopWaitingLocked(s)
	g.mu.Unlock()

	err = g.endTurn(ctx, s, func(current turn) *turn {
		if !current.isHeldBy(s.id) {
			return nil
		}
		current.held, current.holder.Revision = false, noRevision
		return &current
	})

	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil {
		s.releaseUnconfirmed = true
		return err
	}
	s.abandonTurnLocked()
	// Nothing else reconciles a paused owner, so wake it for the read of the Lease that endTurn left out.
	if g.mayHoldUnseenTurnLocked(s) {
		g.services.Queue.Wake(s.id.ObjectKey, maxReadAge)
	}
	return nil
}

// endTurn ends a turn in the Lease, and wakes the head of the queue. ended is given the current turn with mu
// held. It returns the turn to write, or nil if the turn is not to end.
func (g *Gate) endTurn(ctx context.Context, s *ownerState, ended func(current turn) *turn) error {
	needsRead := func() bool { return g.mayHoldUnseenTurnLocked(s) && time.Since(g.observed.readAt) >= maxReadAge }
	g.mu.Lock()
	needsLease := needsRead() || ended(g.observed.turn) != nil
	g.mu.Unlock()
	if !needsLease {
		return nil
	}

	wrote := false
	err := g.updateLease(ctx, s, needsRead, func() *turn {
		g.mu.Lock()
		defer g.mu.Unlock()
		next := ended(g.observed.turn)
		wrote = wrote || next != nil
		return next
	})
	if err != nil {
		return fmt.Errorf("rollout: %w", err)
	}
	if wrote {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.queue.wakeHeadLocked()
	}
	return nil
}

// mayHoldUnseenTurnLocked reports whether the owner may have been given a turn since the Lease was last read.
func (g *Gate) mayHoldUnseenTurnLocked(s *ownerState) bool {
	return g.observed.readAt.Before(s.mayHoldSince)
}
