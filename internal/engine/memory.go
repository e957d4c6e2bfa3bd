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

	mu sync.Mutex
	// generation is the owner's at the last pass.
	generation int64
	// polls has an interrupter for each Poll that is running.
	polls []*interrupter
	// paused is as the last pass found the owner. reportedStuck is set while the log has it as stuck.
	paused, reportedStuck bool
	// synced is the pause state that the stored waits reflect. It is nil until a pass under WithPause has been
	// saved.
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

// knownSpec is an owner's spec at one generation, kept to tell what else changed when the owner was paused.
type knownSpec struct {
	generation int64
	fields     specFields
}

func (m *memory) noteSpec(generation int64, fields specFields) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.spec = &knownSpec{generation, fields}
}

// specAt returns the owner's spec at a generation. It is nil unless that is the last one that this process has
// reconciled while the owner was not paused.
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

// needsPauseSync reports whether the scope has yet to save its waits as paused, or as not paused.
func (m *memory) needsPauseSync(scope string, paused bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.synced == nil || m.synced.paused != paused || !slices.Contains(m.synced.scopes, scope)
}

// notePauseSynced records that the scope has saved its waits so. It logs a pause, or its end, for the first scope.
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

// firstWarning records a warning about the owner, and reports whether it is the first with this reason.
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

// eachUnmet calls visit for each unmet wait of the owner. A paused owner counts as having none.
func (m *memory) eachUnmet(visit func(status.Unmet)) {
	m.mu.Lock()
	generation, paused := m.generation, m.paused
	m.mu.Unlock()
	if !paused {
		m.waiter.store.UnmetWaits(m.registration, generation, visit)
	}
}

// newlyStuck names the waits that have been unmet since before the threshold. It returns nil if the owner was
// already stuck at the last call, so that it is logged once.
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
