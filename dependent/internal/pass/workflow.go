package pass

import (
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/events"
	"github.com/kubewait/kubewait/dependent/internal/graph"
	"github.com/kubewait/kubewait/dependent/internal/installed"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/policy"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/internal/feed"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/waitfor"
)

// Config is dependent.Config, with its defaults.
type Config struct {
	Name, Condition, Finalizer                   string
	Concurrency                                  int
	ReadyWhen                                    condition.Condition
	PruneUndeclared, OnlyHoldingSteps, NoSummary bool
	HasFormer                                    bool
	FormerManagers, FormerFinalizers             []string
}

// Workflow is all that the passes of one workflow share. It is safe for concurrent use.
type Workflow struct {
	config Config
	graph  *graph.Graph
	stepList
	recordConfig record.Workflow
	names        *marks.Names
	// views has one for each way in which steps read objects.
	views []viewKind
	// needsFinalizer is set if some step always has work to do in teardown.
	needsFinalizer bool
	onReport       atomic.Pointer[OnReport]

	waiter    *engine.Waiter
	services  *engine.Services
	memories  owner.Slot[ownerMemory]
	inventory inventory.Inventory
	installed installed.Kinds
}

type viewKind struct {
	kind      kinds.Kind
	isWatched bool
}

// NewWorkflow completes valid steps, which are in the order of the graph. blankOwner is nil if the owners' type does
// not tell their kind.
func NewWorkflow(
	waiter *waitfor.Waiter, config Config, g *graph.Graph, steps []*Step, blankOwner client.Object,
) *Workflow {
	w := &Workflow{
		config: config, graph: g, stepList: stepList{steps, map[*Declaration]*Step{}}, names: marks.NamesOf(config.Name),
		waiter: (*engine.Waiter)(waiter), services: (*engine.Waiter)(waiter).Services(),
	}
	w.recordConfig = record.Workflow{
		Name: config.Name, Finalizer: config.Finalizer, Condition: config.Condition,
		FormerFinalizers: config.FormerFinalizers, Graph: g,
		WritesStatus: w.waiter.StoresInStatus() && !config.NoSummary,
	}
	if config.HasFormer {
		w.recordConfig.FormerCodeEnd = time.Now()
	}
	w.inventory = inventory.Inventory{
		Kube: w.services.Kube, Labels: inventory.Labels{Owner: w.names.OwnerUIDLabel, Step: w.names.StepLabel},
		Lifetime: w.services.Owners.Lifetime, Owners: w,
	}
	w.installed = installed.Kinds{Kube: w.services.Kube, Queue: w.services.Queue, Owners: w.Owners}
	for _, step := range steps {
		w.add(step)
	}
	w.services.Owners.Observe(blankOwner, w.noticeDeletion)
	return w
}

func (w *Workflow) add(step *Step) {
	step.recorded = record.Step{Kind: record.NoKind, Name: step.Name}
	step.duration = stepDuration.WithLabelValues(w.waiter.Name(), w.config.Name, step.Name)
	switch {
	case step.HasObjects():
		w.completeSettings(step)
		step.recorded = record.ObjectStep(step.Settings.Kind.GVK, step.Name)
	case step.Type == External:
		step.recorded.Kind = record.ExternalKind
		step.isBackedUp = w.isBackedUp(step)
	}
	for _, input := range step.RestartOn {
		input.isRestartInput = true
	}
	w.byOrigin[step.Origin] = step
	w.recordConfig.Steps = append(w.recordConfig.Steps, record.DeclaredStep{
		Step: step.recorded, CanBeSwitchedOff: step.CanBeSwitchedOff, CanReplace: step.Settings.Replace,
		GivesNoReference: step.Settings.GivesNoReference,
	})
	isDeletedInOrder := step.hasResources() && step.Cleanup == InOrder
	w.needsFinalizer = w.needsFinalizer || isDeletedInOrder || step.Type == OnDelete || step.Settings.GivesNoReference
}

// completeSettings adds to an Object or Objects step what its builders cannot know.
func (w *Workflow) completeSettings(step *Step) {
	s := &step.Settings
	s.Node, s.FormerManagers = step.Node, w.config.FormerManagers
	s.Readiness.OfWorkflow, s.Readiness.Kube, s.Readiness.GVK = w.config.ReadyWhen, w.services.Kube, s.Kind.GVK
	// The garbage collector must not delete the objects before a backup, nor what may stay or contain something that
	// does, nor the operator's right to delete what it leaves.
	kind := s.Kind.GVK.GroupKind()
	mustOutlastOther := step.Cleanup != Retain && slices.ContainsFunc(w.steps, func(other *Step) bool {
		mayKeepSomething := other.Cleanup == Retain || other.RetainWhen != nil || other.Type == OnDelete
		mayNeedIt := other.Type == OnDelete || other.RetainWhen != nil && other.HasObjects() && kinds.MayGrantAccess(kind)
		return mayNeedIt && other.Node.Follows(step.Node) || mayKeepSomething && kinds.ContainsObjects(kind)
	})
	s.GivesNoReference = mustOutlastOther || step.RetainWhen != nil
	// Anything may serve a custom kind.
	step.mayBecomeUnreadable = slices.ContainsFunc(w.steps, func(other *Step) bool {
		mayGrantAccess := other.Type == External || kinds.MayGrantAccess(other.Settings.Kind.GVK.GroupKind())
		return step.Node.Follows(other.Node) && (mayGrantAccess || !s.Kind.IsBuiltIn())
	})
	step.isReadInTeardown = slices.ContainsFunc(w.steps, func(other *Step) bool {
		return (other.Type == External || other.RetainWhen != nil) && other.Node.Follows(step.Node)
	})
	step.judge = &s.Readiness
	if s.OneAtATime {
		step.judge = policy.AfterReaction{Settings: s, Names: w.names}
	}
	view := viewKind{s.Kind, step.isWatched()}
	if !slices.Contains(w.views, view) {
		w.views = append(w.views, view)
	}
	step.view = slices.Index(w.views, view)
}

// isBackedUp reports whether an OnDelete step is directly after an External step, or after a later External step.
func (w *Workflow) isBackedUp(step *Step) bool {
	return slices.ContainsFunc(w.steps, func(other *Step) bool {
		isOnDelete := func(child *graph.Node) bool { return w.steps[child.Index].Type == OnDelete }
		return other.Type == External && (other == step || other.Node.Follows(step.Node)) &&
			slices.ContainsFunc(other.Node.Children, isOnDelete)
	})
}

// Steps returns the steps, prerequisites first.
func (w *Workflow) Steps() []*Step { return w.steps }

// SetOnReport has f called at the end of each pass, or nothing if f is nil.
func (w *Workflow) SetOnReport(f OnReport) { w.onReport.Store(&f) }

// getOnReport returns nil if there is none.
func (w *Workflow) getOnReport() OnReport {
	if f := w.onReport.Load(); f != nil {
		return *f
	}
	return nil
}

// Owners returns those that the workflow has reconciled. The registry drops all when the controller stops.
func (w *Workflow) Owners() (keys []client.ObjectKey) {
	for _, registration := range w.services.Owners.All() {
		if w.memories.Find(registration) != nil {
			keys = append(keys, registration.Key())
		}
	}
	return keys
}

// newMemory returns one that knows nothing of the owner.
func (w *Workflow) newMemory(obj client.Object) (*ownerMemory, error) {
	gvk, err := w.services.Kube.GVK(obj)
	memory := &ownerMemory{
		owner: marks.NewOwner(obj, gvk), steps: make([]stepMemory, len(w.steps)), objects: make([]apply.Memory, len(w.steps)),
	}
	memory.onGone = func() { w.ownerGone(memory) }
	return memory, err
}

func (w *Workflow) sender(owner client.Object, memory *ownerMemory) events.Sender {
	return events.Sender{Workflow: w.config.Name, Recorder: w.services.Events, Owner: owner, Memory: &memory.sentEvents}
}

// isReadWhileUnready reports whether the author may use the step's value before it is ready.
func (w *Workflow) isReadWhileUnready(step *Step) bool {
	return w.getOnReport() != nil || step.isReadFromReport.Load() ||
		step.Wait.Once || step.Wait.OnTimeout == waitfor.Proceed()
}

// ObjectChanged implements inventory.Owners. It wakes the owner of an object. If nobody could tell the difference,
// it does so only later, for the step's message to catch up.
func (w *Workflow) ObjectChanged(ownerUID types.UID, kind kinds.Kind, old, current client.Object) {
	registration := w.services.Owners.Find(ownerUID)
	switch {
	case registration == nil:
	case old != nil && current != nil && w.isOnlyProgress(kind, old, current):
		w.services.Queue.Wake(registration.Key(), apply.RecheckLater)
	default:
		w.services.Queue.Wake(registration.Key(), 0)
	}
}

func (w *Workflow) isOnlyProgress(kind kinds.Kind, old, current client.Object) bool {
	n := w.graph.Find(w.names.StepOf(current))
	if awaitsReaction := current.GetAnnotations()[w.names.Changed] != ""; n == nil || awaitsReaction {
		return false
	}
	step := w.steps[n.Index]
	return step.Settings.Kind == kind && !w.isReadWhileUnready(step) &&
		apply.IsOnlyProgress(&step.Settings.Readiness, w.names, old, current)
}

// WakeOwners implements inventory.Owners.
func (w *Workflow) WakeOwners(whom feed.Audience) {
	for _, registration := range w.services.Owners.All() {
		if memory := w.memories.Find(registration); memory != nil && (whom == feed.Everybody || !memory.isSettled()) {
			w.services.Queue.Wake(registration.Key(), 0)
		}
	}
}

// MayWriteIn implements inventory.Owners. A pass that is under way may write anywhere.
func (w *Workflow) MayWriteIn(namespace string) bool {
	return slices.ContainsFunc(w.services.Owners.All(), func(registration *owner.Registration) bool {
		memory := w.memories.Find(registration)
		isOwnersOwn := namespace == inventory.AllNamespaces || namespace == registration.Key().Namespace
		return memory != nil && (isOwnersOwn || memory.isInPass.Load())
	})
}
