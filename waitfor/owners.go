package waitfor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/watch"
)

// owners keeps a memory for each owner, and follows the owners' informers to drop it.
type owners struct {
	cache cache.Cache // nil under NewForClient
	alarm *alarm

	mu       sync.RWMutex
	lifetime context.Context
	hub      *watch.Hub
	memories map[types.UID]*memory

	// watching is held while an informer is looked up, which can take discovery.
	watching sync.Mutex
	kinds    map[watch.KindKey]*ownerKind
}

// ownerKind is a kind of owner, in one representation, with our handler on its informer.
type ownerKind struct {
	blank    client.Object
	informer cache.Informer
}

func (o *owners) start(lifetime context.Context, hub *watch.Hub) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lifetime, o.hub = lifetime, hub
}

// idOf makes do with the name for the fake client's objects, which have no UID.
func idOf(owner client.Object) types.UID {
	if uid := owner.GetUID(); uid != "" {
		return uid
	}
	return types.UID(fmt.Sprintf("%T %s", owner, client.ObjectKeyFromObject(owner)))
}

func (o *owners) find(id types.UID) *memory {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return o.memories[id]
}

func (o *owners) all() []*memory {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return slices.AppendSeq(make([]*memory, 0, len(o.memories)), maps.Values(o.memories))
}

// memoryOf returns the owner's memory, which it makes on first sight.
func (o *owners) memoryOf(owner client.Object) (*memory, error) {
	id := idOf(owner)
	if m := o.find(id); m != nil {
		return m, nil
	}
	kind, err := o.kindOf(owner)
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	m := o.memories[id]
	if m == nil {
		m = &memory{id: id, kind: kind, subscriber: watch.Subscriber{Key: client.ObjectKeyFromObject(owner)}}
		if o.memories == nil {
			o.memories = map[types.UID]*memory{}
		}
		o.memories[id] = m
	}
	return m, nil
}

func (o *owners) drop(m *memory) {
	o.mu.Lock()
	if o.memories[m.id] == m {
		delete(o.memories, m.id)
	}
	hub := o.hub
	o.mu.Unlock()
	if hub != nil {
		hub.Close(&m.subscriber)
	}
	m.close()
}

// kindOf watches the informer that the controller's For has started.
func (o *owners) kindOf(owner client.Object) (*ownerKind, error) {
	if o.cache == nil {
		return nil, nil
	}
	o.watching.Lock()
	defer o.watching.Unlock()
	key := watch.KeyOf(owner)
	if kind := o.kinds[key]; kind != nil && !kind.informer.IsStopped() {
		return kind, nil
	}
	blank := watch.Blank(owner)
	informer, err := o.cache.GetInformer(o.lifetime, blank, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, fmt.Errorf("watching the owner's kind, which must be in the manager's scheme: %w", err)
	}
	handler, err := informer.AddEventHandler(watch.Handler(o.changed))
	if err != nil {
		return nil, fmt.Errorf("watching the owner's kind: %w", err)
	}
	context.AfterFunc(o.lifetime, func() { _ = informer.RemoveEventHandler(handler) })
	if o.kinds == nil {
		o.kinds = map[watch.KindKey]*ownerKind{}
	}
	o.kinds[key] = &ownerKind{blank, informer}
	return o.kinds[key], nil
}

func (o *owners) changed(old, current client.Object) {
	if old != nil && (current == nil || old.GetUID() != current.GetUID()) {
		if m := o.find(old.GetUID()); m != nil {
			o.drop(m)
			// A cache that lists again reports a successor as an update, which predicates
			// may drop. And an owner can leave a shard and be back, and reconciled, before
			// this handler hears that it left: what it registered has just been dropped.
			if back, _ := o.cached(o.lifetime, m); current != nil || back != nil && back.GetUID() == m.id {
				o.alarm.set(m.subscriber.Key, 0)
			}
		}
		old = nil
	}
	if current != nil {
		if m := o.find(current.GetUID()); m != nil {
			m.see(old, current)
		}
	}
}

// cached returns the cache's object of the owner's name, without ever blocking.
// It is nil if there is none. ok is false if the cache cannot tell.
func (o *owners) cached(ctx context.Context, m *memory) (obj client.Object, ok bool) {
	if m.kind == nil || !m.kind.informer.HasSynced() {
		return nil, false
	}
	obj = watch.Blank(m.kind.blank)
	if err := o.cache.Get(ctx, m.subscriber.Key, obj); err != nil {
		return nil, true
	}
	return obj, true
}
