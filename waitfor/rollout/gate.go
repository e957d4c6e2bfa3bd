package rollout

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/internal/owner"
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
	services *engine.Services
	config   Config
	lease    *leaseClient
	states   owner.Slot[ownerState]

	// mu guards what follows, and every ownerState. It is never held during a request,
	// nor while the leaseClient's lock is being taken.
	mu       sync.Mutex
	observed observedTurn
	queue    queue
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

	config = config.withDefaults()
	services := (*engine.Waiter)(waiter).Services()
	g := &Gate{
		services: services,
		config:   config,
		lease:    &leaseClient{kube: services.Kube, key: config.Lease, maxHold: config.MaxHold, lock: make(chan struct{}, 1)},
	}
	g.queue = queue{
		mu:          &g.mu,
		waker:       services.Queue,
		clock:       services.Clock,
		maxLateness: config.maxLateness(),
		length:      queueLength.WithLabelValues(waiter.Name(), config.Lease.String()),
	}
	(*engine.Waiter)(waiter).OnPause(g.pause)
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
// An owner that [waitfor.WithPause] holds loses its turn and its place, and joins
// the back of the queue when the pause ends.
//
// Checking the subject is what takes the turn, so wait for everything else first.
func (g *Gate) Turn(owner client.Object, have Applied, want string) waitfor.Subject {
	return waitfor.Probe("rollout", func(ctx context.Context) (condition.Verdict, error) {
		// The messages name neither holder nor position: each turn would
		// otherwise rewrite the status of every waiting owner.
		switch mayRollOut, err := g.check(ctx, owner, have, want); {
		case err != nil:
			return condition.Verdict{}, err
		case mayRollOut:
			return condition.Verdict{State: condition.Met, Reason: "Free", Message: "free to roll out"}, nil
		default:
			return condition.Verdict{State: condition.Pending, Reason: "Queued", Message: "waiting for a turn"}, nil
		}
	})
}

// check reports whether the owner may roll out.
func (g *Gate) check(ctx context.Context, owner client.Object, have Applied, want string) (bool, error) {
	s, err := g.stateOf(owner)
	if err != nil {
		return false, err
	}
	upToDate := have.Revision == want
	firstRollout := have == Applied{}
	specChanged := !engine.HasSpecOf(owner, have.Generation)
	if upToDate {
		g.allowWithoutTurn(s, digestOf(want))
		return true, nil
	}
	kind, err := g.services.Kube.GVK(owner)
	if err != nil {
		return false, err
	}
	if firstRollout || specChanged {
		return g.skipTurn(ctx, s, kind, owner.GetResourceVersion(), digestOf(want))
	}
	return g.requestTurn(ctx, s, kind, digestOf(want))
}

// stateOf returns the owner's state, which it makes on first sight.
func (g *Gate) stateOf(owner client.Object) (*ownerState, error) {
	if g == nil || g.services == nil {
		return nil, errors.New("rollout: make the Gate with rollout.New")
	}
	if engine.IsNil(owner) {
		return nil, errors.New("rollout: the owner is nil: pass the object being reconciled")
	}
	registration, err := g.services.Owners.RegistrationOf(owner)
	if err != nil {
		return nil, fmt.Errorf("rollout: %w", err)
	}
	return g.states.Get(registration, func() *ownerState {
		return &ownerState{id: ownerID{registration.Key(), owner.GetUID()}, onGone: g.ownerGone, mayHoldSince: time.Now()}
	}), nil
}

// ownerGone takes an owner that has left this manager's cache out of the queue. It does not end the owner's
// turn, because the owner may only have moved to another shard. The head of the queue finds out whether it
// still exists.
func (g *Gate) ownerGone(s *ownerState) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if s.isWaitingLocked() {
		g.queue.leaveLocked(s)
		// It may be back already, and have checked before this news came.
		g.services.Queue.Wake(s.id.ObjectKey, 0)
	}
	if g.observed.turn.isHeldBy(s.id) {
		g.queue.wakeHeadLocked()
	}
}

// updateLease runs a [leaseUpdate] for a reconcile of s's owner, and records what it shows of the turn.
// needsRead is called with mu held, and decide is not.
func (g *Gate) updateLease(ctx context.Context, s *ownerState, needsRead func() bool, decide func() *turn) error {
	g.setUpdatingLease(s, true)
	defer g.setUpdatingLease(s, false)
	return g.lease.update(ctx, leaseUpdate{
		needsRead: func() bool {
			g.mu.Lock()
			defer g.mu.Unlock()
			return needsRead()
		},
		decide:  decide,
		observe: func(t turn, found bool) { g.observe(s, t, found) },
	})
}

func (g *Gate) setUpdatingLease(s *ownerState, updating bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s.updatingLease = updating
}

// observe records the turn that a read or write of the Lease showed, and passes a change on to the turn's
// holder. requester is the owner whose reconcile made the request.
func (g *Gate) observe(requester *ownerState, t turn, found bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	requester.releaseUnconfirmed = false
	if !g.observed.update(t, found, g.services.Clock.Now()) {
		return
	}
	if t.holder.ownerID() == requester.id {
		requester.noteTurnLocked(t)
		return
	}
	// Another manager wrote this, so its holder has yet to hear of it here.
	if registration := g.services.Owners.Find(t.holder.UID); registration != nil {
		if s := g.states.Find(registration); s != nil {
			s.noteTurnLocked(t)
			g.services.Queue.Wake(s.id.ObjectKey, 0)
		}
	}
}
