package dependent

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// memories holds what a workflow knows of each owner. Losing it costs requests,
// and nothing else.
type memories struct {
	mu     sync.Mutex
	owners map[client.ObjectKey]*ownerMemory

	watch    sync.Mutex
	watching bool
}

type ownerMemory struct {
	identity  identity
	orphaning atomic.Bool

	// pass is held for a whole run.
	pass sync.Mutex
	// confirmed is set once the API server has agreed with the cache about the owner.
	confirmed         bool
	referencesChecked bool
	record            record
	surveyed          map[place]bool
	steps             []stepMemory // by node
}

type stepMemory struct {
	// key is that of the step's last wait.
	key string
	// gone is set from the end of the step's deletion until it runs again.
	gone bool
	last lastValue

	// plan is written under the run's lock, as other steps read it.
	plan *plan
	// objects has every object that may exist for the step. Each is entered before
	// it is applied, in case the reply is lost.
	objects map[client.ObjectKey]receipt
	// tidy is set while no object or namespace is left over from an earlier plan.
	tidy bool
}

type lastValue struct {
	value      any
	key        string
	generation int64
	ok         bool
}

func (m *stepMemory) track(key client.ObjectKey, r receipt) {
	if m.objects == nil {
		m.objects = map[client.ObjectKey]receipt{}
	}
	m.objects[key] = r
}

// forgetStep notes that the step's resources are gone.
func (t *turn) forgetStep() {
	t.mu.Lock()
	defer t.mu.Unlock()
	*t.memory = stepMemory{gone: true}
	if t.cleanup != Retain {
		t.ownerMemory.record.update(t.name, func(s *stepRecord) { *s = stepRecord{} })
	}
}

// uidOf makes up a UID for the fake client's objects, which have none.
func uidOf(owner client.Object) types.UID {
	if uid := owner.GetUID(); uid != "" {
		return uid
	}
	return types.UID(storedHash([]byte(client.ObjectKeyFromObject(owner).String())))
}

func (m *memories) lookUp(owner client.Object) *ownerMemory {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found := m.owners[client.ObjectKeyFromObject(owner)]; found != nil && found.identity.UID == uidOf(owner) {
		return found
	}
	return nil
}

func (m *memories) forget(owner client.Object) {
	m.drop(client.ObjectKeyFromObject(owner), uidOf(owner))
}

func (m *memories) drop(key client.ObjectKey, uid types.UID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found := m.owners[key]; found != nil && found.identity.UID == uid {
		delete(m.owners, key)
	}
}

// recall finds the owner's memory, or starts one that lasts as long as the owner.
func (r *run) recall(ctx context.Context) error {
	f := r.flow
	if r.ownerMemory = f.memories.lookUp(r.owner); r.ownerMemory != nil {
		return nil
	}
	gvk, err := apiutil.GVKForObject(r.owner, f.waiter.Client().Scheme())
	if err != nil {
		return err
	}
	if err := f.watchForOrphaning(ctx, r.owner); err != nil {
		return err
	}
	key, uid := client.ObjectKeyFromObject(r.owner), uidOf(r.owner)
	r.ownerMemory = &ownerMemory{
		identity: identity{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Namespace: key.Namespace, Name: key.Name, UID: uid},
		surveyed: map[place]bool{},
		steps:    make([]stepMemory, len(f.nodes)),
	}
	f.memories.mu.Lock()
	if f.memories.owners == nil {
		f.memories.owners = map[client.ObjectKey]*ownerMemory{}
	}
	f.memories.owners[key] = r.ownerMemory
	f.memories.mu.Unlock()
	f.waiter.OnGone(r.owner, func() { f.memories.drop(key, uid) })
	return nil
}
