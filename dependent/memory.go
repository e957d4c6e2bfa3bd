package dependent

import (
	"sync"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/internal/owner"
)

// ownerMemory is what a workflow remembers of one owner between passes. It lives in the
// waiter's registry. Losing it costs requests, and nothing else.
type ownerMemory struct {
	workflow *workflow
	identity objects.Identity
	// orphaned says why the owner's deletion leaves everything in place. Events set it too.
	orphaned atomic.Pointer[string]

	// inUse is held for a whole pass, and guards the rest.
	inUse sync.Mutex
	// confirmed is set once the API server has agreed with the cache about the owner.
	confirmed         bool
	referencesChecked bool
	// teardownIsPending is set from the first pass of teardown until all steps are gone.
	teardownIsPending bool
	record            record
	steps             []stepMemory // by node
}

var (
	_ owner.EventHandler = (*ownerMemory)(nil)
	_ owner.Closer       = (*ownerMemory)(nil)
)

// OwnerGone implements owner.Closer.
func (m *ownerMemory) OwnerGone() { m.workflow.announceMissedTeardown(m) }

// OwnerChanged implements owner.EventHandler.
func (m *ownerMemory) OwnerChanged(_, current client.Object) { m.noteOrphanFinalizer(current) }

type stepMemory struct {
	// key is that of the step's last wait.
	key    string
	last   lastValue
	hasRun bool
	// gone is set from the end of the step's deletion until it runs again.
	gone bool
	// announced is set once an Event has told of the step's removal.
	announced      bool
	kindWasMissing bool
	// formerTracked is set once the former code's objects have been looked for, and
	// hasFormerObjects if some were found by name and are still to be removed.
	formerTracked, hasFormerObjects bool
	objects                         objects.Memory
}

func (m *stepMemory) noteRun(key string) {
	m.key, m.hasRun, m.gone, m.announced = key, true, false, false
}

func (m *stepMemory) noteGone() {
	m.key, m.last, m.gone = "", lastValue{}, true
	m.hasFormerObjects = false
	m.objects.Forget()
}

func (w *workflow) memoryOf(record *owner.Record, object client.Object) (*ownerMemory, error) {
	memory := w.memory.Find(record)
	if memory == nil {
		gvk, err := w.services.Kube.GVK(object)
		if err != nil {
			return nil, err
		}
		memory = w.memory.Get(record, func() *ownerMemory {
			return &ownerMemory{workflow: w, identity: objects.IdentityOf(object, gvk), steps: make([]stepMemory, len(w.graph.nodes))}
		})
	}
	memory.noteOrphanFinalizer(object)
	return memory, nil
}
