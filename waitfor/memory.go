package waitfor

import (
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/watch"
)

// memory is what a waiter knows of one owner beyond its stored conditions.
type memory struct {
	id         types.UID
	kind       *ownerKind // nil under NewForClient
	subscriber watch.Subscriber

	mu         sync.Mutex
	generation int64
	notes      map[string]*note
	polls      []*interrupter
	whenGone   []func()

	// written and seen are the resourceVersions of our last write and of the
	// informer's last event. Until the second catches up, reply is the owner as written.
	written, seen string
	reply         client.Object
	throttle      throttle

	// doubt is set while the watchdog cannot find the owner in the cache.
	doubt *doubt
	// dropsObserved is set if the owner's schema prunes status.observedGeneration.
	dropsObserved bool
	cached, gone  bool
	reportedStuck bool
}

// begin notes a pass. It reports whether the owner is older than our last write,
// and whether its generation is a new one.
func (m *memory) begin(owner client.Object) (stale, renewed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.doubt != nil {
		m.doubt.answered = true
	}
	if watch.Older(owner.GetResourceVersion(), m.written) {
		return true, false
	}
	renewed = m.generation != owner.GetGeneration()
	m.generation = owner.GetGeneration()
	return false, renewed
}

// wrote takes in the API server's reply to a status write.
func (m *memory) wrote(reply client.Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.written, m.reply = reply.GetResourceVersion(), nil
	if m.kind != nil && !watch.AtLeast(m.seen, m.written) {
		m.reply = reply
	}
}

// lastReply returns the owner as we last wrote it, if the cache is still behind that.
func (m *memory) lastReply() client.Object {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reply
}

func (m *memory) keepsObserved() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.dropsObserved
}

func (m *memory) giveUpObserved() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropsObserved = true
}

// see takes in an event of the owner's informer. old is nil for a creation.
func (m *memory) see(old, current client.Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen, m.cached, m.doubt = current.GetResourceVersion(), true, nil
	if !watch.Older(m.seen, m.written) {
		m.reply = nil
	}
	for _, poll := range m.polls {
		poll.see(old, current)
	}
}

func (m *memory) onGone(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.gone {
		go f()
		return
	}
	m.whenGone = append(m.whenGone, f)
}

func (m *memory) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.gone = true
	for _, poll := range m.polls {
		poll.cancel(errOwnerGone)
	}
	for _, f := range m.whenGone {
		go f()
	}
	m.whenGone = nil
}

// note is what is known of one of the owner's conditions. A met wait that is
// stored and not remembered needs none.
type note struct {
	// since is when the wait stopped being met, for the watchdog. It is zero otherwise.
	since      time.Time
	generation int64
	inProgress bool

	unsaved    *unsaved
	remembered *remembered
}

// unsaved is a decision that has not been seen on the owner. It keeps a failed
// write or a lagging cache from repeating an attempt or restarting a clock.
type unsaved struct {
	decided metav1.Condition
	// over is the stored condition that it is to replace.
	over metav1.Condition
}

// remembered is a met Probe that need not be called again yet.
type remembered struct {
	key     string
	message string
	at      time.Time
}

// noteOf returns a copy of the named note, whose pointers lead to constant values.
func (m *memory) noteOf(name string) note {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n := m.notes[name]; n != nil {
		return *n
	}
	return note{}
}

func (m *memory) setNote(name string, n note) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.putNote(name, n)
}

// markSaved forgets the decision on the named condition, which is now stored.
func (m *memory) markSaved(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n := m.notes[name]; n != nil {
		n.unsaved = nil
		m.putNote(name, *n)
	}
}

func (m *memory) putNote(name string, n note) {
	switch held := m.notes[name]; {
	case n.since.IsZero() && n.unsaved == nil && n.remembered == nil:
		if delete(m.notes, name); len(m.notes) == 0 {
			m.notes = nil
		}
	case held != nil:
		*held = n
	case m.notes == nil:
		m.notes = map[string]*note{name: new(n)}
	default:
		m.notes[name] = new(n)
	}
}
