// Package owner is the one registry of per-owner memory, and the way to wake an owner.
// It drops an owner's memory when the owner goes, and does not know what is kept in it.
package owner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/watch"
)

// Registry keeps a Registration for each owner, and follows the owners' informers to drop it.
type Registry struct {
	kube  *kube.Client
	queue *Queue
	index *watch.Index

	mu            sync.RWMutex
	lifetime      context.Context // nil until Start
	registrations map[types.UID]*Registration
	observers     []observer

	// informersMu is held while an informer is looked up, which can take discovery.
	informersMu sync.Mutex
	informers   map[kube.Representation]*informer
}

// observer has the arguments of one call to Observe.
type observer struct {
	blank   client.Object
	observe func(current client.Object)
}

type informer = watch.OwnerInformer

// NewRegistry returns an empty Registry. A dropped owner leaves the index too.
func NewRegistry(c *kube.Client, queue *Queue, index *watch.Index) *Registry {
	return &Registry{
		kube: c, queue: queue, index: index,
		registrations: map[types.UID]*Registration{}, informers: map[kube.Representation]*informer{},
	}
}

// Start lets the registry follow informers until lifetime ends.
func (g *Registry) Start(lifetime context.Context) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lifetime = lifetime
	for _, o := range g.observers {
		go g.followEarly(lifetime, o.blank)
	}
}

// Observe has observe called with each event of an owner that exists, before its Registration is told. If blank is
// an object of the owners' kind, events begin with Start. If it is nil or has no kind, they begin with the first
// Registration.
func (g *Registry) Observe(blank client.Object, observe func(current client.Object)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.observers = append(slices.Clip(g.observers), observer{blank, observe})
	if g.lifetime != nil {
		go g.followEarly(g.lifetime, blank)
	}
}

// followEarly follows the informer of blank's kind before any owner has been reconciled. It starts no informer
// that a Get through the manager's client would not.
func (g *Registry) followEarly(lifetime context.Context, blank client.Object) {
	if blank == nil {
		return
	}
	if gvk, err := g.kube.GVK(blank); err == nil && watch.IsCached(lifetime, g.kube, blank) {
		_, _ = g.informerOf(kube.WithKind(kube.Blank(blank), gvk)) // The first pass meets the same error.
	}
}

// Lifetime returns what Start was given, or nil before that.
func (g *Registry) Lifetime() context.Context {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.lifetime
}

// uidOf returns the key of an owner's Registration: its UID. The fake client's objects have none, so their type
// and name take its place.
func uidOf(owner client.Object) types.UID {
	if uid := owner.GetUID(); uid != "" {
		return uid
	}
	return types.UID(fmt.Sprintf("%T %s", owner, client.ObjectKeyFromObject(owner)))
}

// Find returns the Registration of the owner with the UID, or nil.
func (g *Registry) Find(uid types.UID) *Registration {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.registrations[uid]
}

// All returns every Registration, in no order.
func (g *Registry) All() []*Registration {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return slices.AppendSeq(make([]*Registration, 0, len(g.registrations)), maps.Values(g.registrations))
}

// RegistrationOf returns the owner's Registration, which it makes on first sight. Call it from a
// reconcile of the owner, since it also counts as a sign that the owner exists.
func (g *Registry) RegistrationOf(owner client.Object) (*Registration, error) {
	uid := uidOf(owner)
	if r := g.Find(uid); r != nil {
		r.markReconciled()
		return r, nil
	}
	informer, err := g.informerOf(owner)
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.registrations[uid] == nil {
		g.registrations[uid] = &Registration{
			uid: uid, informer: informer, Subscriber: watch.Subscriber{Key: client.ObjectKeyFromObject(owner)},
		}
	}
	return g.registrations[uid], nil
}

// Drop forgets an owner that is gone.
func (g *Registry) Drop(r *Registration) {
	g.mu.Lock()
	if g.registrations[r.uid] == r {
		delete(g.registrations, r.uid)
	}
	g.mu.Unlock()
	g.index.Close(&r.Subscriber)
	r.close()
}

// informerOf returns the informer that the controller's For has started for the owner's kind, and subscribes to it
// on first use. It returns nil before Start, and so under NewForClient.
func (g *Registry) informerOf(owner client.Object) (*informer, error) {
	lifetime := g.Lifetime()
	if lifetime == nil {
		return nil, nil
	}
	g.informersMu.Lock()
	defer g.informersMu.Unlock()
	representation := kube.RepresentationOf(owner)
	if known := g.informers[representation]; known != nil && !known.IsStopped() {
		return known, nil
	}
	followed, err := watch.FollowOwners(lifetime, g.kube, owner, func(old, current client.Object) {
		g.changed(lifetime, old, current)
	})
	if err == nil {
		g.informers[representation] = followed
	}
	return followed, err
}

// changed handles an event of the owners' informer. It drops the Registration of an owner that was deleted or
// replaced, and passes an owner that exists to the observers and to its Registration.
func (g *Registry) changed(ctx context.Context, old, current client.Object) {
	if old != nil && (current == nil || old.GetUID() != current.GetUID()) {
		if r := g.Find(old.GetUID()); r != nil {
			g.Drop(r)
			// A cache that lists again reports a successor as an update, which predicates
			// may drop. And an owner can leave a shard and be back, and reconciled, before
			// this handler hears that it left: what it registered has just been dropped.
			cached, _ := r.Cached(ctx)
			if isBack := cached != nil && cached.GetUID() == r.uid; current != nil || isBack {
				g.queue.Wake(r.Key(), 0)
			}
		}
		old = nil
	}
	if current == nil {
		return
	}
	g.mu.RLock()
	observers := g.observers
	g.mu.RUnlock()
	for _, o := range observers {
		o.observe(current)
	}
	if r := g.Find(current.GetUID()); r != nil {
		r.changed(old, current)
	}
}
