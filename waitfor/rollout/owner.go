package rollout

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ownerID identifies an owner. It has the name beside the UID because the fake client sets no UIDs.
type ownerID struct {
	client.ObjectKey
	uid types.UID
}

// progress is how far an owner has come with the revision that it wants.
type progress int

const (
	notStarted progress = iota
	// A started owner has been given a turn.
	started
	// A finished owner has called Done. It needs no second turn for the revision,
	// whether it is retrying or was read from a cache that lags.
	finished
)

// ownerState is what a gate remembers of one owner. It is kept in the waiter's
// registry, and Gate.mu guards all but id and onGone.
type ownerState struct {
	id     ownerID
	onGone func(*ownerState)

	// wanted is empty until the owner first checks Turn.
	wanted   digest
	progress progress
	// arrival orders the queue. It is zero if the owner is not waiting for a turn.
	arrival uint64
	// updatingLease is set while its reconcile waits for the API server.
	updatingLease bool
	// lastAcquiredAt identifies the latest turn that it was seen to have.
	lastAcquiredAt time.Time
	// awaitingDone is set from the start of a turn until Done or a pause.
	awaitingDone bool
	// releaseUnconfirmed is set from a failed attempt to end its turn for a pause, until it next sees the Lease.
	releaseUnconfirmed bool
	// mayHoldSince is the real time of the latest sign that it may hold a turn that
	// this gate has not seen, such as one from another manager.
	mayHoldSince time.Time
}

// OwnerGone implements owner.Closer.
func (s *ownerState) OwnerGone() { s.onGone(s) }

func (s *ownerState) isWaitingLocked() bool { return s.arrival != 0 }

// setWantedLocked records the revision that the owner wants. A new revision resets its progress.
func (s *ownerState) setWantedLocked(revision digest) {
	if s.wanted != revision {
		s.wanted, s.progress, s.mayHoldSince = revision, notStarted, time.Now()
	}
}

// noteTurnLocked updates the owner's progress from t, if t is its turn for the revision that it wants. If it
// goes back to an earlier revision, the turn that it had for that one does not count again.
func (s *ownerState) noteTurnLocked(t turn) {
	if t.holder.ownerID() != s.id {
		return
	}
	if t.holder.Revision == noRevision {
		s.abandonTurnLocked()
	}
	if t.holder.Revision != s.wanted {
		return
	}
	isNewTurn := !s.lastAcquiredAt.Equal(t.acquiredAt)
	switch {
	case t.held:
		s.progress, s.awaitingDone = started, true
	case s.progress == started || isNewTurn:
		s.progress, s.awaitingDone = finished, false
	}
	s.lastAcquiredAt = t.acquiredAt
}

// abandonTurnLocked makes the owner need a new turn, unless it has finished.
func (s *ownerState) abandonTurnLocked() {
	s.awaitingDone = false
	if s.progress == started {
		s.progress = notStarted
	}
}

// mayEndTurnLocked reports whether a call to Done for this owner ends t. The owner must hold t. Even then it
// does not, if another manager took t for a revision that this one has not heard of.
func (s *ownerState) mayEndTurnLocked(t turn) bool {
	hasNotChecked := s.wanted == ""
	isKnownTurn := s.wanted == t.holder.Revision || s.lastAcquiredAt.Equal(t.acquiredAt)
	return t.isHeldBy(s.id) && (hasNotChecked || isKnownTurn)
}
