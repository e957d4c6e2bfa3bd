package pass

import (
	"sync"
	"sync/atomic"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/events"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/internal/owner"
)

// ownerMemory is what a workflow remembers of one owner between passes. It lives in the
// waiter's registry. Losing it costs requests and calls, and repeats Events.
type ownerMemory struct {
	owner        marks.Owner
	recordMemory record.Memory
	onGone       func()
	// isAtRest is set if the last pass over the living owner has found every step ready.
	isAtRest, isInPass atomic.Bool
	// deletionVersion is nil until an event shows that the owner is being deleted. It is then that event's
	// resourceVersion if the one before showed the owner alive, and otherwise "".
	deletionVersion atomic.Pointer[string]

	// inUse is held for a whole pass, and guards the rest.
	inUse sync.Mutex
	// steps and objects have one for each step.
	steps   []stepMemory
	objects []apply.Memory
	// isReloaded is set once teardown has read every step's objects from the API server.
	isReloaded bool
	// isTornDown is set once the finalizer is off, which the cache may not show yet.
	isTornDown      bool
	areJobsReleased bool
	// unsavedStatus has the changes of SaveStatus that could not be written.
	unsavedStatus []func(client.Object)
	// isReportSaved is set if the last pass has saved its conditions, and the fields that OnReport has set.
	isReportSaved bool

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
	return m.isAtRest.Load() && !m.isInPass.Load() && m.deletionVersion.Load() == nil
}

// knowsAllObjects reports whether teardown can go by the inventory. It can if no write to an object had been left
// unanswered when the deletion was seen to begin.
func (m *ownerMemory) knowsAllObjects() bool {
	return m.isReloaded || m.isAtRest.Load() && ptr.Deref(m.deletionVersion.Load(), "") != ""
}

// OwnerGone implements owner.Closer.
func (m *ownerMemory) OwnerGone() { m.onGone() }

// OwnerChanged implements owner.EventHandler.
func (m *ownerMemory) OwnerChanged(old, current client.Object) {
	if current.GetDeletionTimestamp() == nil {
		return
	}
	m.recordMemory.NoteCascade(current)
	version := ""
	if old != nil && old.GetDeletionTimestamp() == nil {
		version = current.GetResourceVersion()
	}
	m.deletionVersion.CompareAndSwap(nil, &version)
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
	case step.Cleanup == InOrder || step.Settings.GivesNoReference:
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
	// checks is zero for a step whose objects are its value.
	checks checkMemory
	hasRun bool
	// isRetained is the last answer of RetainWhen.
	isRetained bool
	// lastApplied has the objects of a step that is read in teardown, since a foreground deletion takes them first.
	lastApplied []*inventory.Item
	// finishedWork is that of a Do step, which the record may not have yet.
	finishedWork work
	// savesBeforeAnswer is how many saves of the status its pass had tried by then.
	savesBeforeAnswer int
	// unpacedSaves counts the calls in a row that have changed the status, and that no timer has held back.
	unpacedSaves int
	// isEmpty is set from when a step that is switched off is found to have no objects, until it runs again.
	isEmpty bool
	// isUnreadable is set if the last survey has found that teardown must do without the step's objects.
	isUnreadable bool
	// sawObjectsGo is set from when the cache has lost the step's last object, until one is applied again.
	sawObjectsGo   bool
	kindWasMissing bool
	// hasSearchedFormer is set once the former code's objects have been looked for.
	hasSearchedFormer bool
}

// noteRun is called when the step's wait is about to run under the key.
func (m *stepMemory) noteRun(waitKey string) { m.waitKey, m.hasRun, m.isEmpty = waitKey, true, false }
