package dependent

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/internal/owner"
)

// ownerMemory is what a workflow remembers of one owner between passes. It lives in the
// waiter's registry. Losing it costs requests and repeats Events, and nothing else.
type ownerMemory struct {
	workflow *workflow
	identity objects.Identity
	// seenCascade is the policy whose finalizer the owner was seen to have. Events set it too.
	seenCascade atomic.Pointer[cascade]

	// inUse is held for a whole pass, and guards the rest.
	inUse sync.Mutex
	// isConfirmed is set once the API server has agreed with the cache about the owner.
	isConfirmed bool
	// isSurveyed is set once teardown has read every step's objects from the API server.
	isSurveyed bool
	record     keptRecord
	steps      []stepMemory // by node
	undeclared undeclaredMemory

	// saying guards said, which has the subjects of what is said or done only once.
	saying sync.Mutex
	said   map[string]bool
}

var (
	_ owner.EventHandler = (*ownerMemory)(nil)
	_ owner.Closer       = (*ownerMemory)(nil)
)

// OwnerGone implements owner.Closer.
func (m *ownerMemory) OwnerGone() { m.workflow.announceMissedTeardown(m) }

// OwnerChanged implements owner.EventHandler.
func (m *ownerMemory) OwnerChanged(_, current client.Object) { m.noteCascade(current) }

// isNews reports true the first time that it is asked about a subject.
func (m *ownerMemory) isNews(subject string) bool {
	m.saying.Lock()
	defer m.saying.Unlock()
	isNews := !m.said[subject]
	if m.said == nil {
		m.said = map[string]bool{}
	}
	m.said[subject] = true
	return isNews
}

// forgetKept forgets the objects that are no longer left in place, so that it is news when they are again.
func (m *ownerMemory) forgetKept(isStillKept func(subject string) bool) {
	m.saying.Lock()
	defer m.saying.Unlock()
	maps.DeleteFunc(m.said, func(subject string, _ bool) bool {
		return strings.HasPrefix(subject, keptObject) && !isStillKept(subject)
	})
}

type stepMemory struct {
	// key is that of the step's last wait.
	key string
	// last is nil for a step whose objects are its value.
	last    *lastValue
	objects objects.Memory
	hasRun  bool
	// isEmpty is set from when a step that is switched off is found to have no objects, until it runs again.
	isEmpty bool
	// sawObjectsGo is set from when the cache has lost the step's last object, until one is applied again.
	sawObjectsGo   bool
	kindWasMissing bool
	// formerIsMarked is set once the former code's objects have been looked for.
	formerIsMarked bool
}

func (w *workflow) newMemory(object client.Object) (*ownerMemory, error) {
	gvk, err := w.services.Kube.GVK(object)
	if err != nil {
		return nil, err
	}
	return &ownerMemory{workflow: w, identity: objects.IdentityOf(object, gvk), steps: make([]stepMemory, len(w.graph.nodes))}, nil
}

func (w *workflow) memoryOf(record *owner.Record, object client.Object) (*ownerMemory, error) {
	if memory := w.memory.Find(record); memory != nil {
		return memory, nil
	}
	memory, err := w.newMemory(object)
	if err != nil {
		return nil, err
	}
	return w.memory.Get(record, func() *ownerMemory { return memory }), nil
}
