package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/internal/status"
)

// memory is what a waiter knows of one owner's waits beyond its decisions, which package status has.
type memory struct {
	waiter       *Waiter
	registration *owner.Registration

	mu         sync.Mutex
	generation int64
	polls      []*interrupter
	// paused is as the last pass found it.
	paused, reportedStuck bool
	// synced is nil until a pass under WithPause has been saved.
	synced *syncedPause
	// warnings has the reason of each Event that is sent only once.
	warnings []string
	// spec is that of the last generation that was not paused. It is nil without WithPause.
	spec *knownSpec
}

// syncedPause says which scopes have saved their waits as paused, or as not paused.
type syncedPause struct {
	paused bool
	scopes []string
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

func (m *memory) needsPauseSync(scope string, paused bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.synced == nil || m.synced.paused != paused || !slices.Contains(m.synced.scopes, scope)
}

func (m *memory) notePauseSynced(ctx context.Context, scope string, paused bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.synced != nil && m.synced.paused == paused {
		m.synced.scopes = append(m.synced.scopes, scope)
		return
	}
	switch {
	case paused:
		log.FromContext(ctx).Info("The owner is paused")
	case m.synced != nil:
		log.FromContext(ctx).Info("The owner is no longer paused")
	}
	m.synced = &syncedPause{paused, []string{scope}}
}

// OwnerChanged implements owner.EventHandler.
func (m *memory) OwnerChanged(old, current client.Object) {
	if old == nil {
		return
	}
	// A generation predicate would hide a pause by annotation, and its end.
	if m.waiter.settings.Paused != nil && !sameLabelsAndAnnotations(old, current, "") {
		m.waiter.services.Queue.Wake(m.registration.Key(), 0)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, poll := range m.polls {
		poll.ownerChanged(old, current)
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

// firstWarning reports whether the owner has not had this warning yet.
func (m *memory) firstWarning(reason string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Contains(m.warnings, reason) {
		return false
	}
	m.warnings = append(m.warnings, reason)
	return true
}

func (m *memory) isPolling() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.polls) > 0
}

// eachUnmet leaves out the waits of a paused owner.
func (m *memory) eachUnmet(visit func(status.Unmet)) {
	m.mu.Lock()
	generation, paused := m.generation, m.paused
	m.mu.Unlock()
	if !paused {
		m.waiter.store.UnmetWaits(m.registration, generation, visit)
	}
}

// newlyStuck names the waits that are unmet since before the threshold, unless the
// owner was already stuck at the last call.
func (m *memory) newlyStuck(threshold time.Time) []string {
	var waits []string
	m.eachUnmet(func(wait status.Unmet) {
		if isStuck(wait, threshold) {
			waits = append(waits, wait.Name)
		}
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	wasStuck := m.reportedStuck
	m.reportedStuck = waits != nil
	if wasStuck {
		return nil
	}
	slices.Sort(waits)
	return waits
}
