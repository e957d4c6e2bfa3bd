package watch

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// LastRead is what is remembered of an owner's reads of one object or selection. The
// Index only stores it, and drops Kept when an event outdates that.
type LastRead struct {
	// Floor is the oldest resourceVersion that the owner may be shown.
	Floor string
	// Tick is when the owner last began to read.
	Tick uint64
	// Confirmed identifies what the API server last answered. It is empty until then.
	Confirmed string
	Kept      *Kept
	Unseen    *Unseen
	// Met is set if the last read satisfied its condition.
	Met bool
}

// Kept is an answer of the API server that no cache holds. It must not be changed.
type Kept struct {
	// Content is an object or a list, or nil for an object that does not exist.
	Content runtime.Object
	// Version is that of Content. For a missing object, it is the floor of the read.
	Version string
	// Members has the items of a list.
	Members map[client.ObjectKey]struct{}
	// Expires is zero if events tell of every change.
	Expires time.Time
}

// Unseen is an object that the API server has and the cache did not.
type Unseen struct {
	UID   types.UID
	Since time.Time
}

// Registration is an interest that has just been armed, for a read that follows.
type Registration struct {
	// Last is as the previous read left it, but for a raised Floor.
	Last LastRead
	// ChangedAt is a tick since which no event has come.
	ChangedAt uint64
	// Replaced is the previous read's Tracker, or nil.
	Replaced *Tracker

	index    *Index
	interest *interest // nil if nothing was registered
}

// Remember stores what the read has learnt. A new Kept is dropped if an event has come
// meanwhile, since that may be newer.
func (r *Registration) Remember(change func(*LastRead)) {
	last := r.Last // A pointer into r would move every read to the heap.
	change(&last)
	r.Last = last
	if r.interest == nil {
		return
	}
	r.index.mu.Lock()
	defer r.index.mu.Unlock()
	in := r.interest
	before := in.last.Kept
	if change(&in.last); in.last.Kept != before && in.changedAt != r.ChangedAt {
		in.last.Kept = nil
	}
}
