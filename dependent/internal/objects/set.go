package objects

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/kube"
)

// These delays stand in for events that may never come.
const (
	recheckSoon = 5 * time.Second
	// RecheckLater is the longest of them.
	RecheckLater = 30 * time.Second
)

// maxTries bounds how often one object is read again after losing a race.
const maxTries = 5

// errReadAgain says that the object is no longer as it was read.
var errReadAgain = errors.New("it keeps changing while it is written")

// Settings are what the author has declared for a step. They never change.
type Settings struct {
	Step  string
	Kind  *Kind
	Names *Names

	// ReadyWhen is the step's own condition, and DefaultReadyWhen the workflow's. Both may be nil.
	ReadyWhen, DefaultReadyWhen condition.Condition
	DeletedWhen                 condition.Condition

	Retain, Adopt, CreateOnly, OneAtATime bool
	Replace, ReplaceOrphaning             bool
	DeleteInForeground                    bool

	// FormerManagers are the field managers of the code that the workflow replaces.
	FormerManagers []string
}

// Owner is what a step needs of its owner during one pass. It is safe for concurrent use.
type Owner interface {
	Identity() Identity
	Generation() int64

	// Confirm returns an error if this process has never seen the API server agree with
	// the cache about the owner, and it does not agree now. It comes before every write.
	Confirm(ctx context.Context) error
	// ConfirmNow asks the API server in any case.
	ConfirmNow(ctx context.Context) error

	// Record returns the step's part of the owner's record. Do not change its maps.
	Record(step string) StepRecord
	// UpdateRecord changes it in memory. The pass stores it at its end, or Save sooner.
	UpdateRecord(step string, change func(*StepRecord))
	// Save stores the record, and the workflow's finalizer if that is asked for.
	Save(ctx context.Context, withFinalizer bool) error

	// WakeAfter reconciles the owner again after d on the real clock, and WakeAt at t
	// on the waiter's.
	WakeAfter(d time.Duration)
	WakeAt(t time.Time)
	// Warn sends a Warning Event and logs it.
	Warn(ctx context.Context, reason, message string)
}

// ErrStaleOwner is wrapped by the errors of an [Owner] that has changed or gone since it was read.
var ErrStaleOwner = errors.New("the owner has changed since it was read")

// Watcher reads from the cache, and has the owner woken by what it has read. kube.Reader is one.
type Watcher interface {
	Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error
	GetVerdict(ctx context.Context, name string, key client.ObjectKey, obj client.Object, judge func(client.Object) condition.Verdict, opts ...client.GetOption) (condition.Verdict, error)
}

// A Set is the objects of one step for one owner, during one pass.
type Set struct {
	Settings *Settings
	Owner    Owner
	Memory   *Memory
	Finder   *Finder
	Clock    clock.PassiveClock

	Kube *kube.Client
	// Watched reads from the cache and wakes the owner. It is nil if the step watches nothing.
	Watched Watcher
	// ConfirmReads has what Watched shows read again uncached.
	ConfirmReads bool
	// VerdictOnly says that nobody reads an object that is not ready, so that a change
	// of its status need not wake the owner.
	VerdictOnly bool

	// BeforeChange, if set, must report Met before a ready object is changed under OneAtATime.
	BeforeChange func(context.Context, client.ObjectKey) (condition.Verdict, error)

	// Slots has room for as many objects as all steps of the pass may work on at once.
	Slots chan struct{}
	// WantedBy returns the names of the other steps that declare an object of this kind.
	WantedBy func(client.ObjectKey) []string

	// ensured is set once Ensure has looked at the objects in this pass, and allReady if
	// it then found each of them ready.
	ensured, allReady bool
	// oneIsLeaving is set if Ensure has seen a member terminate whose end will wake the owner.
	oneIsLeaving bool
	// absenceIsUnproven is set if the kind seems not to be installed, but its CRD may not be read.
	absenceIsUnproven bool
}

// Memory is what a step remembers for one owner between passes. Losing it costs
// requests, and nothing else. Only Wants and HasPlan are safe for concurrent use.
type Memory struct {
	plan atomic.Pointer[plan]
	// objects has every object that may exist for the step. Each is entered before it
	// is applied, in case the reply is lost.
	objects map[client.ObjectKey]*tracked
	// searched is set once objects also has what earlier processes applied.
	searched bool
	// pruned is set while no object or namespace is left over from an earlier plan.
	pruned bool
	// generation is the owner's when the step last ran.
	generation int64
	changes    desiredChanges
}

// tracked is what is remembered of one object.
type tracked struct {
	// uid is set once the object is proven to be the step's.
	uid types.UID
	// floor is the oldest resourceVersion that may be judged.
	floor string
	// applied is zero unless the object is known to have been as desired.
	applied snapshot
	// wasPending is set if the object was as desired, and neither Met nor Failed, when last judged.
	wasPending bool
	// wasUnwanted is set once a retained object is known to have left its step.
	wasUnwanted bool
	repairs     repairs
	// jobEnded is set once a Job's end is recorded, and it has no finalizer of ours.
	jobEnded bool
}

// Wants reports whether the step declared the object when it last ran.
func (m *Memory) Wants(key client.ObjectKey) bool {
	p := m.plan.Load()
	return p != nil && p.has(key)
}

// HasPlan reports whether it is known which objects the step declares.
func (m *Memory) HasPlan() bool { return m.plan.Load() != nil }

// DropPlan notes that the step wants no object, so that other steps may take them over.
func (m *Memory) DropPlan() { m.plan.Store(nil) }

// Forget empties the memory of a step whose objects are gone.
func (m *Memory) Forget() {
	m.DropPlan()
	m.objects, m.searched, m.pruned, m.changes = nil, false, false, desiredChanges{}
}

func (m *Memory) track(key client.ObjectKey) *tracked {
	if m.objects == nil {
		m.objects = map[client.ObjectKey]*tracked{}
	}
	if m.objects[key] == nil {
		m.objects[key] = &tracked{}
	}
	return m.objects[key]
}

// eachConcurrently calls work for every item, as far as there are slots. A panic is
// raised again on the caller's goroutine.
func eachConcurrently[T any](slots chan struct{}, items []T, work func(T)) {
	if len(items) == 1 { // Most steps have one object, and a new goroutine must grow its stack.
		slots <- struct{}{}
		defer func() { <-slots }()
		work(items[0])
		return
	}
	var group sync.WaitGroup
	var panicked atomic.Pointer[any]
	for _, item := range items {
		slots <- struct{}{}
		group.Go(func() {
			defer func() {
				<-slots
				if cause := recover(); cause != nil {
					panicked.Store(&cause)
				}
			}()
			work(item)
		})
	}
	group.Wait()
	if cause := panicked.Load(); cause != nil {
		panic(*cause)
	}
}
