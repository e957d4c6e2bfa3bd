package rollout

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

// Applied is what an owner last rolled out. Keep it in the owner's status.
type Applied struct {
	// Revision identifies the shared inputs, for example by a hash.
	Revision string
	// Generation is the owner's generation at that time.
	Generation int64
}

// Gate gives owners one turn at a time. It is safe for concurrent use.
type Gate struct {
	waiter *waitfor.Waiter
	config Config
	ledger *ledger

	mu      sync.Mutex // never held during a request
	view    view
	queue   queue
	members map[ownerID]*member
}

// New returns a gate for the owners of the waiter's controller. It makes no request.
func New(waiter *waitfor.Waiter, config Config) (*Gate, error) {
	if waiter == nil || waiter.Client() == nil {
		return nil, errors.New("rollout: pass the controller's waiter, from waitfor.New")
	}
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("rollout: %w", err)
	}
	if _, err := waiter.Client().GroupVersionKindFor(&coordinationv1.Lease{}); err != nil {
		return nil, fmt.Errorf("rollout: add k8s.io/api/coordination/v1 to the client's scheme: %w", err)
	}

	g := &Gate{waiter: waiter, config: config.withDefaults(), members: map[ownerID]*member{}}
	g.ledger = &ledger{
		config:  g.config,
		reader:  waiter.APIReader(),
		writer:  waiter.Client(),
		observe: g.observe,
		busy:    make(chan struct{}, 1),
	}
	g.queue = queue{
		lock:     &g.mu,
		notify:   waiter.Notify,
		patience: g.config.patience(),
		length:   queueLength.WithLabelValues(waiter.Name(), config.Lease.String()),
	}
	return g, nil
}

// Turn is met when the owner may roll out revision want.
//
// It is met without a turn if have.Revision is want, if have is zero, or if the
// owner's generation is not have.Generation: first runs and spec changes never
// queue. Otherwise it is pending until the owner has waited longest, the last
// holder is done, and Cooldown has passed since the last turn began.
//
// The holder keeps its turn for a newer revision. After [Gate.Done] it stays met
// for the same revision, so retries do not queue. After MaxHold without Done,
// the owner goes to the back of the queue.
//
// Checking the subject is what takes the turn, so wait for everything else first.
func (g *Gate) Turn(owner client.Object, have Applied, want string) waitfor.Subject {
	return waitfor.Probe("rollout", func(ctx context.Context) (condition.Verdict, error) {
		if err := g.usableFor(owner); err != nil {
			return condition.Verdict{}, err
		}
		free := have.Revision == want || have == Applied{} || have.Generation != owner.GetGeneration()
		var err error
		if free {
			g.excuse(owner, digestOf(want))
		} else if free, err = g.ask(ctx, owner, digestOf(want)); err != nil {
			return condition.Verdict{}, err
		}
		// The messages name neither holder nor position: each turn would
		// otherwise rewrite the status of every waiting owner.
		if free {
			return condition.Verdict{State: condition.Met, Reason: "Free", Message: "free to roll out"}, nil
		}
		return condition.Verdict{State: condition.Pending, Reason: "Queued", Message: "waiting for a turn"}, nil
	})
}

func (g *Gate) usableFor(owner client.Object) error {
	if g == nil || g.waiter == nil {
		return errors.New("rollout: make the Gate with rollout.New")
	}
	if v := reflect.ValueOf(owner); owner == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return errors.New("rollout: the owner is nil: pass the object being reconciled")
	}
	return nil
}

// member returns the owner's record, which is made on first sight. It is called with mu held.
func (g *Gate) member(owner client.Object) *member {
	id := ownerID{client.ObjectKeyFromObject(owner), owner.GetUID()}
	m := g.members[id]
	if m == nil {
		m = &member{ownerID: id, mayHoldSince: time.Now()}
		g.members[id] = m
		g.waiter.OnGone(owner, func() { g.forget(m) })
	}
	return m
}

// forget releases nothing, for the owner may only have moved to another shard.
// The head finds out which.
func (g *Gate) forget(m *member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.members, m.ownerID)
	if m.ticket != 0 {
		g.queue.leave(m)
		// It may be back already, and have asked before this news came.
		g.waiter.Notify(m.ObjectKey, 0)
	}
	if g.view.held && g.view.owner() == m.ownerID {
		g.queue.wakeHead(0)
	}
}

// observe takes in a read or write of the Lease.
func (g *Gate) observe(t turn, recorded bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.view.update(t, recorded, time.Now()) {
		return
	}
	if m := g.members[t.owner()]; m != nil {
		m.learn(t)
		// If another manager wrote this, the owner has yet to hear of it here.
		if !m.asking {
			g.waiter.Notify(m.ObjectKey, 0)
		}
	}
}
