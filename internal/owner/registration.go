package owner

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/watch"
)

// Registration is the memory of one owner. Each package keeps its part in a [Slot].
type Registration struct {
	// Subscriber has the owner's key, and is its side of the watch index.
	Subscriber watch.Subscriber

	uid      types.UID
	informer *informer // nil under NewForClient

	mu     sync.Mutex
	values []slotValue
	// inCache is set once the manager's cache has been seen to hold the owner.
	inCache bool
	// existenceCheck is set while the registry cannot find the owner in that cache.
	existenceCheck *existenceCheck
	dropped        bool
}

type slotValue struct {
	slot *slotID
	// value is the slot's *T.
	value any
}

// slotID identifies a Slot by its address. It has a size, so that no two have the same one.
type slotID struct{ _ byte }

// Slot is a place for one *T in every Registration. The zero value is ready, and must not
// be copied once it is used. A T guards its own fields, and may be an [EventHandler]
// or a [Closer].
type Slot[T any] struct{ id slotID }

// EventHandler is a slot's value that wants the events of its owner.
type EventHandler interface {
	// OwnerChanged is called on the informer's goroutine, and must not block. old is
	// nil for a creation. Both objects are the cache's own.
	OwnerChanged(old, current client.Object)
}

// Closer is a slot's value that holds something beyond memory.
type Closer interface {
	// OwnerGone is called once, on a goroutine of its own, when the owner has left the
	// manager's cache or the controller has stopped.
	OwnerGone()
}

// Find returns the slot's value in r, or nil if there is none.
func (s *Slot[T]) Find(r *Registration) *T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return s.findLocked(r)
}

func (s *Slot[T]) findLocked(r *Registration) *T {
	for _, held := range r.values {
		if held.slot == &s.id {
			return held.value.(*T)
		}
	}
	return nil
}

// Get returns the slot's value in r. If there is none, it stores what create returns.
// create must not use r's slots.
func (s *Slot[T]) Get(r *Registration, create func() *T) *T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if value := s.findLocked(r); value != nil {
		return value
	}
	value := create()
	r.values = append(slices.Clip(r.values), slotValue{&s.id, value})
	if closer, ok := any(value).(Closer); ok && r.dropped {
		go closer.OwnerGone()
	}
	return value
}

// Delete empties the slot in r, and calls no Closer.
func (s *Slot[T]) Delete(r *Registration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The slice is never changed in place, as it is read outside the lock.
	r.values = slices.DeleteFunc(slices.Clone(r.values), func(held slotValue) bool { return held.slot == &s.id })
}

// Key returns the owner's namespace and name.
func (r *Registration) Key() client.ObjectKey { return r.Subscriber.Key }

// Dropped reports whether the owner is gone, and the registry has let go of r.
func (r *Registration) Dropped() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.dropped
}

// changed passes an event of the owner to each slot's value that is an EventHandler.
func (r *Registration) changed(old, current client.Object) {
	r.mu.Lock()
	r.inCache, r.existenceCheck = true, nil
	values := r.values
	r.mu.Unlock()
	for _, held := range values {
		if handler, ok := held.value.(EventHandler); ok {
			handler.OwnerChanged(old, current)
		}
	}
}

// close marks r as dropped, and tells each slot's value that is a Closer. Only the first call has an effect.
func (r *Registration) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.dropped {
		return
	}
	r.dropped = true
	for _, held := range r.values {
		if closer, ok := held.value.(Closer); ok {
			go closer.OwnerGone()
		}
	}
}

// Cached returns a copy of the cache's object of the owner's name, without ever
// blocking. It is nil if there is none. known is false if the cache cannot tell.
func (r *Registration) Cached(ctx context.Context) (obj client.Object, known bool) {
	if r.informer == nil {
		return nil, false
	}
	return r.informer.Peek(ctx, r.Key())
}
