package waitfor

import (
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
)

// This file has exported names that no operator needs. They keep working.

// Cluster returns what [New] was given, or nil for a waiter from [NewForClient].
//
// Deprecated: Keep the manager that you passed to New.
func (w *Waiter) Cluster() cluster.Cluster {
	if w.services == nil {
		return nil
	}
	return w.services.Kube.Cluster()
}

// OnGone calls f, on a goroutine of its own, once the owner has left the manager's
// cache or the controller has stopped.
//
// Deprecated: Drop what you keep for an owner when Reconcile no longer finds it.
func (w *Waiter) OnGone(owner client.Object, f func()) {
	if f == nil || w.unusable() != nil || isNil(owner) {
		return
	}
	if record, err := w.services.Owners.RecordOf(owner); err == nil {
		w.onGone.Get(record, func() *callbacks { return &callbacks{} }).add(f)
	}
}

// callbacks has what OnGone was given for one owner.
type callbacks struct {
	mu    sync.Mutex
	funcs []func()
	gone  bool
}

func (c *callbacks) add(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gone {
		go f()
		return
	}
	c.funcs = append(c.funcs, f)
}

// OwnerGone implements owner.Closer.
func (c *callbacks) OwnerGone() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.funcs {
		go f()
	}
	c.funcs, c.gone = nil, true
}
