package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/owner"
)

// memory is what a waiter knows of one owner's waits beyond their stored conditions.
type memory struct {
	waiter *Waiter
	record *owner.Record

	mu         sync.Mutex
	generation int64
	// notes are sorted by name. A map of one note would take a quarter of what a wait holds.
	notes []namedNote
	polls []*interrupter
	// paused is as the last pass found it. savedPause is as the conditions were last saved,
	// or nil if none has been by this process.
	paused        bool
	savedPause    *bool
	reportedStuck bool
	// spec is that of the last generation that was not paused. It is nil without WithPause.
	spec *knownSpec
}

type knownSpec struct {
	generation int64
	fields     specFields
}

func (m *memory) noteSpec(generation int64, fields specFields) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.spec = &knownSpec{generation, fields}
}

// specAt returns nil if this process has not reconciled that generation.
func (m *memory) specAt(generation int64) *specFields {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.spec == nil || m.spec.generation != generation {
		return nil
	}
	return &m.spec.fields
}

// begin notes a pass, and reports whether the generation is a new one.
func (m *memory) begin(generation int64, paused bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	isNew := m.generation != generation
	m.generation, m.paused = generation, paused
	return isNew
}

func (m *memory) isPauseNews(paused bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.savedPause == nil || *m.savedPause != paused
}

func (m *memory) notePause(ctx context.Context, paused bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case paused:
		log.FromContext(ctx).Info("The owner is paused")
	case m.savedPause != nil:
		log.FromContext(ctx).Info("The owner is no longer paused")
	}
	m.savedPause = &paused
}

// OwnerChanged implements owner.EventHandler.
func (m *memory) OwnerChanged(old, current client.Object) {
	if old == nil {
		return
	}
	// A generation predicate would hide a pause by annotation, and its end.
	if m.waiter.settings.Paused != nil && !sameLabelsAndAnnotations(old, current) {
		m.waiter.Queue.Wake(m.record.Key(), 0)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, poll := range m.polls {
		poll.see(old, current)
	}
}

// OwnerGone implements owner.Closer.
func (m *memory) OwnerGone() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, poll := range m.polls {
		poll.cancel(errOwnerGone)
	}
}

// note is what is known of one of the owner's conditions. A met wait that is
// stored and not remembered needs none.
type note struct {
	// since is when the wait stopped being met, for the watchdog. It is zero otherwise.
	since      time.Time
	generation int64
	inProgress bool
	// onSchedule is set while the wait only lets a known time pass, and so is not stuck.
	onSchedule bool

	unsaved    *unsaved
	remembered *remembered
}

type namedNote struct {
	name string
	note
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
	keyHash string
	state   decide.State
	at      time.Time
}

func (r *remembered) isFor(rules *decide.Rules) bool {
	return r.keyHash == rules.KeyHash && (r.keyHash != "" || r.state.Generation == rules.Generation)
}

func (m *memory) noteNames() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	names := make([]string, len(m.notes))
	for i := range m.notes {
		names[i] = m.notes[i].name
	}
	return names
}

// findNote returns where the named note is, or belongs. It is called with mu held.
func (m *memory) findNote(name string) (int, bool) {
	return slices.BinarySearchFunc(m.notes, name, func(n namedNote, name string) int { return strings.Compare(n.name, name) })
}

// noteOf returns a copy of the named note, whose pointers lead to constant values.
func (m *memory) noteOf(name string) note {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i, found := m.findNote(name); found {
		return m.notes[i].note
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
	if i, found := m.findNote(name); found {
		n := m.notes[i].note
		n.unsaved = nil
		m.putNote(name, n)
	}
}

func (m *memory) putNote(name string, n note) {
	isEmpty := n.since.IsZero() && n.unsaved == nil && n.remembered == nil
	switch i, found := m.findNote(name); {
	case isEmpty && found:
		if m.notes = slices.Delete(m.notes, i, i+1); len(m.notes) == 0 {
			m.notes = nil
		}
	case found:
		m.notes[i].note = n
	case !isEmpty:
		m.notes = slices.Insert(m.notes, i, namedNote{name, n})
	}
}
