package pass

import (
	"sync"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/events"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/internal/owner"
)

// ownerMemory is what a workflow remembers of one owner between passes. It lives in the
// waiter's registry. Losing it costs requests and repeats Events, and nothing else.
type ownerMemory struct {
	owner        marks.Owner
	recordMemory record.Memory
	onGone       func()
	// isAtRest is set if the last pass over the living owner has found every step ready.
	isAtRest, isInPass, sawDeletionBegin atomic.Bool

	// inUse is held for a whole pass, and guards the rest.
	inUse sync.Mutex
	// steps and objects have one for each step.
	steps   []stepMemory
	objects []apply.Memory
	// isReloaded is set once teardown has read every step's objects from the API server.
	isReloaded bool
	// isTornDown is set once the finalizer is off, which the cache may not show yet.
	isTornDown bool

	// areUndeclaredDone is set while nothing more is to be done about undeclared steps' objects until teardown.
	areUndeclaredDone bool
	// removedConditions has those of undeclared steps that have been removed from the stored owner. That is
	// done only once, since another workflow or wait may have taken the name.
	removedConditions []string

	// dropped has the undeclared steps that have been dropped from the record. An overlapping release
	// that still has one puts it back, so that is done only once.
	dropped []record.Step

	sentEvents events.Memory
}

var (
	_ owner.EventHandler = (*ownerMemory)(nil)
	_ owner.Closer       = (*ownerMemory)(nil)
)

// isSettled reports whether the owner waits for nothing.
func (m *ownerMemory) isSettled() bool {
	return m.isAtRest.Load() && !m.isInPass.Load() && !m.sawDeletionBegin.Load()
}

// knowsAllObjects reports whether teardown can go by the inventory. No write to an object had been left
// unanswered, and the deletion's cascade has been seen.
func (m *ownerMemory) knowsAllObjects() bool {
	return m.isAtRest.Load() && m.sawDeletionBegin.Load()
}

// OwnerGone implements owner.Closer.
func (m *ownerMemory) OwnerGone() { m.onGone() }

// OwnerChanged implements owner.EventHandler.
func (m *ownerMemory) OwnerChanged(old, current client.Object) {
	m.recordMemory.NoteCascade(current)
	if old != nil && old.GetDeletionTimestamp() == nil && current.GetDeletionTimestamp() != nil {
		m.sawDeletionBegin.Store(true)
	}
}

// whyNotTornDown is for an owner that has gone. It is empty unless the step may still have resources, which
// the garbage collector is not meant to delete.
func (m *ownerMemory) whyNotTornDown(step *Step) string {
	switch rec := m.recordMemory.Record(); {
	case m.isTornDown || !step.hasResources() || rec == nil || !rec.Has(step.recorded) || m.steps[step.Node.Index].isEmpty:
		return ""
	case step.Cleanup == Retain:
		return "its Cleanup is Retain"
	case m.recordMemory.SeenCascade() == record.CascadeOrphan:
		return record.Teardown{Cascade: record.CascadeOrphan}.WhyOrphaned()
	case step.Cleanup == InOrder || step.Settings.RefersToItself:
		return "the workflow's finalizer was removed from the owner"
	case step.HasObjects():
		return ""
	}
	return "its Cleanup is GarbageCollect"
}

// stepMemory is written only by the work on its own step.
type stepMemory struct {
	// waitKey is that of the step's last wait.
	waitKey string
	// lastValue is nil for a step whose objects are its value.
	lastValue *lastValue
	hasRun    bool
	// isEmpty is set from when a step that is switched off is found to have no objects, until it runs again.
	isEmpty bool
	// sawObjectsGo is set from when the cache has lost the step's last object, until one is applied again.
	sawObjectsGo   bool
	kindWasMissing bool
	// hasSearchedFormer is set once the former code's objects have been looked for.
	hasSearchedFormer bool
}

// noteRun is called when the step's wait is about to run under the key.
func (m *stepMemory) noteRun(waitKey string) { m.waitKey, m.hasRun, m.isEmpty = waitKey, true, false }

// lastValue is the value of a step's last check.
type lastValue struct {
	content    any
	waitKey    string
	generation int64
}
