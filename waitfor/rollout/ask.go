package rollout

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// excuse notes that the owner needs no turn. One that it holds lasts until Done.
func (g *Gate) excuse(owner client.Object, want digest) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := g.member(owner)
	m.wants(want)
	m.learn(g.view.turn)
	if m.ticket != 0 {
		m.mayHoldSince = time.Now()
		g.queue.leave(m)
	}
}

// ask reports whether the owner may roll out, and otherwise sees to its next check.
func (g *Gate) ask(ctx context.Context, owner client.Object, want digest) (bool, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := g.member(owner)
	m.wants(want)
	m.learn(g.view.turn)

	after, err := g.config.recheck(), error(nil)
	if !g.admits(m) {
		g.queue.join(m)
		// Before the first read, any owner may be the holder from before a restart.
		if g.contends(m) || g.view.readAt.IsZero() {
			err = g.update(ctx, m,
				func() bool { return g.contends(m) || g.view.readAt.IsZero() },
				func() (next *turn, err error) {
					next, after, err = g.nextTurn(ctx, owner, m)
					return next, err
				})
		}
	}
	if g.admits(m) {
		g.queue.leave(m)
		return true, nil
	}
	g.queue.remind(m, after)
	return false, err
}

func (g *Gate) admits(m *member) bool {
	return m.progress == served || m.progress == begun && g.view.heldBy(m, g.config) && g.view.Revision == m.want
}

// contends reports whether m has business with the Lease.
func (g *Gate) contends(m *member) bool {
	return g.queue.head() == m || g.view.heldBy(m, g.config)
}

// nextTurn returns the turn to record for m, or else how long m should wait.
// It is called with mu held, and lets go of it to look for the holder.
func (g *Gate) nextTurn(ctx context.Context, owner client.Object, m *member) (*turn, time.Duration, error) {
	recheck := g.config.recheck()
	if g.admits(m) || !g.contends(m) {
		return nil, recheck, nil
	}
	if g.view.heldBy(m, g.config) {
		kept := g.view.turn
		kept.Revision = m.want
		return &kept, recheck, nil
	}

	if wait := time.Until(g.view.opensAt(m, g.view.held, g.config)); wait > 0 {
		if !g.view.held {
			return nil, wait, nil
		}
		// Whether the holder still exists matters only once the cooldown is over.
		if cooling := time.Until(g.view.opensAt(m, false, g.config)); cooling > 0 {
			return nil, min(cooling, recheck), nil
		}
		holder, gone := g.view.claim, false
		g.unlocked(func() { gone = g.ledger.holderGone(ctx, holder) })
		if !gone {
			return nil, min(wait, recheck), nil
		}
	}

	kind, err := g.waiter.Client().GroupVersionKindFor(owner)
	if err != nil {
		return nil, recheck, fmt.Errorf("add the owner's type to the client's scheme: %w", err)
	}
	return &turn{held: true, stamp: time.Now(), claim: claim{
		APIVersion: kind.GroupVersion().String(),
		Kind:       kind.Kind,
		Namespace:  m.Namespace,
		Name:       m.Name,
		UID:        m.uid,
		Revision:   m.want,
	}}, recheck, nil
}

// update is the ledger's, on behalf of m. It is called with mu held, and so are
// stale and decide; mu is free during each request.
func (g *Gate) update(ctx context.Context, m *member, stale func() bool, decide func() (*turn, error)) (err error) {
	m.asking = true
	defer func() { m.asking = false }()
	g.unlocked(func() {
		err = g.ledger.update(ctx,
			func() bool {
				g.mu.Lock()
				defer g.mu.Unlock()
				return stale()
			},
			func() (*turn, error) {
				g.mu.Lock()
				defer g.mu.Unlock()
				return decide()
			})
	})
	return err
}

func (g *Gate) unlocked(f func()) {
	g.mu.Unlock()
	defer g.mu.Lock()
	f()
}
