package rollout

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// freshFor is how long one read of the Lease answers for owners that are new to
// the gate. It keeps a restart from costing a request for each.
const freshFor = time.Second

// Done ends the owner's turn. Call it when the rollout has succeeded, is about
// to be retried for the first time, or has failed for good.
//
// It is idempotent and never ends another owner's turn. For an owner without one
// it costs at most one read of the Lease per revision. So call it on every
// reconcile of a settled owner, which also ends a turn taken before a restart.
func (g *Gate) Done(ctx context.Context, owner client.Object) error {
	if err := g.usableFor(owner); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	m := g.member(owner)

	stale := func() bool {
		return g.view.readAt.Before(m.mayHoldSince) && time.Since(g.view.readAt) >= freshFor
	}
	if m.mayRelease(g.view.turn) || stale() {
		released := false
		err := g.update(ctx, m, stale, func() (*turn, error) {
			if !m.mayRelease(g.view.turn) {
				return nil, nil
			}
			ended := g.view.turn
			ended.held, released = false, true
			if m.want != "" {
				ended.Revision = m.want
			}
			return &ended, nil
		})
		if err != nil {
			return fmt.Errorf("rollout: %w", err)
		}
		if released {
			g.queue.wakeHead(0)
		}
	}
	if m.finish(); m.progress == served {
		g.queue.leave(m)
	}
	return nil
}
