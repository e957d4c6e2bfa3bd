package rollout

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ownerID has the name beside the UID because the fake client sets no UIDs.
type ownerID struct {
	client.ObjectKey
	uid types.UID
}

// progress is how far an owner has come with the revision it wants.
type progress int

const (
	notBegun progress = iota
	begun
	// served owners have called Done. They need no second turn for the revision,
	// whether they are retrying or were read from a cache that lags.
	served
)

// member is what a gate remembers of an owner, until the owner goes.
type member struct {
	ownerID
	want     digest // empty until it asks
	progress progress
	ticket   uint64 // its place in the queue; zero for none
	asking   bool   // a request on its behalf is under way

	// lastTurn is the stamp of the latest turn it was seen to have.
	lastTurn time.Time
	// unfinished is set from the start of a turn until Done.
	unfinished bool
	// mayHoldSince is the latest sign that another manager may have given it a turn.
	mayHoldSince time.Time
}

func (m *member) wants(revision digest) {
	if m.want != revision {
		m.want, m.progress, m.mayHoldSince = revision, notBegun, time.Now()
	}
}

// learn takes note of t if it is m's turn for the revision m wants. A turn that
// m has since moved on from does not count when it wants that revision again.
func (m *member) learn(t turn) {
	if t.owner() != m.ownerID || t.Revision != m.want {
		return
	}
	switch {
	case t.held:
		m.progress, m.unfinished = begun, true
	case m.progress == begun || !m.lastTurn.Equal(t.stamp):
		m.progress, m.unfinished = served, false
	}
	m.lastTurn = t.stamp
}

// mayRelease is false for a turn that another manager took for a revision this
// one has not heard of: its Done is about the revision before.
func (m *member) mayRelease(t turn) bool {
	return t.held && t.owner() == m.ownerID &&
		(m.want == "" || m.want == t.Revision || m.lastTurn.Equal(t.stamp))
}

func (m *member) finish() {
	m.unfinished = false
	if m.progress == begun {
		m.progress = served
	}
}
