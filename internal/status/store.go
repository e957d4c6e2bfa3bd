package status

import (
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/internal/watch"
)

// Destination is where conditions are saved. Its values are those of waitfor.Store.
type Destination int

// The destinations.
const (
	// ToServer patches the owner's status subresource.
	ToServer Destination = iota
	// ToCaller edits the caller's owner.
	ToCaller
	// Nowhere leaves the owner alone.
	Nowhere
	// ToAnnotation patches an annotation with the waits, and the status with other conditions.
	ToAnnotation
)

// IsWrittenByUs reports whether saving makes requests.
func (t Destination) IsWrittenByUs() bool { return t == ToServer || t == ToAnnotation }

// Store saves the conditions of one controller's owners. Set its exported fields.
type Store struct {
	Destination Destination
	Kube        *kube.Client
	Queue       *owner.Queue
	Index       *watch.Index
	Clock       clock.PassiveClock

	memories owner.Slot[memory]

	mu      sync.RWMutex
	schemas map[kube.Representation]schema
}

// schema is what writes have shown of an owner's CRD, where that differs from its Go type.
// Its slices are never changed in place.
type schema struct {
	// hasNoStatus is set if there is no status subresource, and the destination needs none.
	hasNoStatus bool
	// changeTimes are the timestamps that each condition must have, and required the fields that the status must
	// have.
	changeTimes, required []string
}

func (s *Store) schemaOf(owner client.Object) schema {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.schemas) == 0 {
		return schema{}
	}
	return s.schemas[kube.RepresentationOf(owner)]
}

func (s *Store) learn(owner client.Object, change func(*schema)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.schemas == nil {
		s.schemas = map[kube.Representation]schema{}
	}
	key := kube.RepresentationOf(owner)
	known := s.schemas[key]
	change(&known)
	s.schemas[key] = known
}

// memory is what a Store knows of one owner.
type memory struct {
	store        *Store
	registration *owner.Registration

	mu        sync.Mutex
	decisions table[key, decision]
	// written and seen are the resourceVersions of our last write and of the informer's
	// last event. Until the second catches up, reply is the owner as written.
	written, seen string
	reply         client.Object
	// failedOn is the resourceVersion that a failed write was sent for, until a later one is seen.
	failedOn string
	throttle throttle
	stale    *staleness
	// observed is the status.observedGeneration that was last written, and prunesObserved is
	// set if the schema dropped it.
	observed       int64
	prunesObserved bool
	// callerKeepsConditions is set once a caller's owner has been seen to have the stored conditions.
	callerKeepsConditions bool
}

func (s *Store) memoryOf(r *owner.Registration) *memory {
	return s.memories.Get(r, func() *memory { return &memory{store: s, registration: r} })
}

// OwnerChanged implements owner.EventHandler.
func (m *memory) OwnerChanged(_, current client.Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen = current.GetResourceVersion()
	if !kube.Older(m.seen, m.written) {
		m.reply = nil
	}
	// The controller's predicates may drop the event that a stale owner has waited for.
	if m.stale != nil && m.reply == nil && time.Since(m.stale.since) > ShortRequeue {
		m.store.Queue.Wake(m.registration.Key(), 0)
	}
	if kube.Older(m.failedOn, m.seen) {
		m.failedOn = ""
		m.store.Queue.Wake(m.registration.Key(), 0)
	}
}

// writeFailed has the owner woken by its first version after the one that the write was sent for.
// The write may have been stored with only its reply lost. A retry that reads the old version can
// then find nothing to write, and the controller's predicates may drop the event for the new one.
func (m *memory) writeFailed(version string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !apierrors.IsConflict(err) && !kube.Older(version, m.seen) {
		m.failedOn = version
	}
}

// wrote records the version of a write, and the whole owner if that is known.
func (m *memory) wrote(version string, reply client.Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.written, m.reply, m.failedOn = version, nil, ""
	if m.store.Kube.Cluster() != nil && !kube.AtLeast(m.seen, m.written) {
		m.reply = reply
	}
}
