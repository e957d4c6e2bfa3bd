package objects

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/internal/kube"
)

// RecheckLater is the delay that stands in for an event that may never come.
const RecheckLater = 30 * time.Second

// maxTries bounds how often one object is read again after losing a race.
const maxTries = 5

var (
	// ErrStaleOwner is wrapped by the errors of an [Owner] that has changed or gone since it was read.
	ErrStaleOwner = errors.New("the owner has changed since it was read")
	// ErrStoredChanged says that desired has built on a state of an object that is outdated, and must be called again.
	ErrStoredChanged = errors.New("it has changed since desired read it")
	// errReadAgain says that the object is no longer as it was read.
	errReadAgain = errors.New("it keeps changing while it is written")
)

// Settings are what the author has declared for a step. They never change.
type Settings struct {
	Step string
	// FormerSteps are the names that the step had before.
	FormerSteps []string
	Kind        inventory.Kind
	Names       *Names

	// ReadyWhen is the step's own condition, and DefaultReadyWhen the workflow's. Both may be nil.
	ReadyWhen, DefaultReadyWhen condition.Condition
	DeletedWhen                 condition.Condition

	Retain, Adopt, CreateOnly, OneAtATime bool
	AllowDataLoss, DeleteInForeground     bool
	Replace, ReplaceOrphaning             bool
	// Immutable has the fields that the author has declared to be so.
	Immutable []fields.Path
	// IsGuarded is set if the garbage collector must not delete the objects before the workflow has decided.
	IsGuarded bool

	// FormerManagers are the field managers of the code that the workflow replaces.
	FormerManagers []string
}

// Owner is what a step needs of its owner during one pass. It is safe for concurrent use.
type Owner interface {
	Identity() Identity
	// EarlierUID is the one that the owner had before it was restored or moved, or else empty.
	EarlierUID() types.UID
	Generation() int64

	// Confirm returns an error if this process has never seen the API server agree with
	// the cache about the owner, and it does not agree now. It comes before every write.
	Confirm(ctx context.Context) error
	// ConfirmNow asks the API server in any case.
	ConfirmNow(ctx context.Context) error
	// ConfirmDeletion comes before every deletion, in place of Confirm.
	ConfirmDeletion(ctx context.Context) error

	// JobEnd returns how a Job is recorded to have ended, and NoteJobEnd records that.
	JobEnd(key client.ObjectKey) (JobEnd, bool)
	NoteJobEnd(key client.ObjectKey, end JobEnd)
	// Carried returns what a replaced object has left to its successor. Carry sets that,
	// and reports whether an earlier pass has stored it already.
	Carried(step string, key client.ObjectKey) Carried
	Carry(step string, key client.ObjectKey, carried Carried) (isStored bool)

	// WatchMetadata reads an object that is not the workflow's, and has the owner woken when it changes.
	WatchMetadata(ctx context.Context, key client.ObjectKey, into *metav1.PartialObjectMetadata) error
	// WakeAt reconciles the owner again at t on the waiter's clock.
	WakeAt(t time.Time)
	// Warn sends a Warning Event and logs it.
	Warn(ctx context.Context, reason, message string)
	// Report is told of each change that is made, or in a dry run would be.
	Report(ctx context.Context, change Change)
	// OtherStepWants reports whether the step named other declares an object that step wants to take from it.
	OtherStepWants(step, other string, key client.ObjectKey) bool
}

// A Set is the objects of one step for one owner, during one pass. Its fields are inputs, and no method changes them.
type Set struct {
	*Settings
	Owner  Owner
	Memory *Memory
	View   *inventory.View
	Kube   *kube.Client
	Clock  clock.PassiveClock
	// Slots has room for as many objects as all steps of the pass may work on at once.
	Slots chan struct{}
	// DryRun makes every write a dry run.
	DryRun bool
}

func (s *Set) recheckLater() { s.Owner.WakeAt(s.Clock.Now().Add(RecheckLater)) }

// Memory is what a step remembers for one owner between passes. Losing it costs
// requests, and nothing else. Only Wants and WantsAt are safe for concurrent use.
type Memory struct {
	plan atomic.Pointer[plan]
	// generation is the owner's when the step last ran.
	generation atomic.Int64
	// unstable is nil unless desired has changed under this generation.
	unstable *instability
}

// Wants reports whether the step declared the object when it last ran.
func (m *Memory) Wants(key client.ObjectKey) bool { return m.plan.Load().find(key) != nil }

// WantsAt is Wants, if that was for the generation.
func (m *Memory) WantsAt(generation int64, key client.ObjectKey) bool {
	return m.generation.Load() == generation && m.Wants(key)
}

// Namespaces are those of the objects that the step declared when it last ran.
func (m *Memory) Namespaces() []string {
	if p := m.plan.Load(); p != nil {
		return p.namespaces
	}
	return nil
}

// Forget notes that the step wants no object.
func (m *Memory) Forget() {
	m.plan.Store(nil)
	m.unstable = nil
}

// tracked is what is remembered of one desired object.
type tracked struct {
	// uid is set once the object is proven to be the step's.
	uid types.UID
	// desired is the last desired state that the object was known to be in, under the owner's generation.
	desired    digest
	generation int64
	// fingerprint is the object's at that time, and tolerated covers what the API server had made different.
	fingerprint, tolerated digest

	// readyVersion is the resourceVersion on which the verdict was Met, or empty.
	readyVersion string
	verdict      condition.Verdict
	// rewrites is nil until the object needs a second write under one generation.
	rewrites *limiter
	// outages counts the passes in a row in which the API server could not take its write.
	outages int32
	// isForeign is set while the step may not write to the object, and isReplacing from its deletion to its creation.
	isForeign, isReplacing bool
}
