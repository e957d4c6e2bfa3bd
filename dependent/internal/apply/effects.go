package apply

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/kube"
)

// RecheckLater is the delay that stands in for an event that may never come.
const RecheckLater = 30 * time.Second

// Effects are what the pass is to do or tell, because of the work on some objects.
type Effects struct {
	// Changes has each write that was made.
	Changes []Change
	// LoopWarnings each tell of a loop that has begun.
	LoopWarnings []string
	// WakeAt is when to reconcile the owner again, on the waiter's clock. Zero means never.
	WakeAt time.Time
	// JobEnds are to be added to the owner's record.
	JobEnds record.JobEnds
	// SecretDigests are too.
	SecretDigests map[client.ObjectKey]string
	// Replacements are to be stored before the objects can be replaced.
	Replacements record.Replacements
	// StepConflicts has the objects that were left to another step, since that still wanted them.
	StepConflicts []StepConflict
}

// Add adds the effects of other work.
func (e *Effects) Add(other Effects) {
	e.Changes = append(e.Changes, other.Changes...)
	e.LoopWarnings = append(e.LoopWarnings, other.LoopWarnings...)
	e.WakeBy(other.WakeAt)
	e.JobEnds = merged(e.JobEnds, other.JobEnds)
	e.SecretDigests = merged(e.SecretDigests, other.SecretDigests)
	e.Replacements = merged(e.Replacements, other.Replacements)
	e.StepConflicts = append(e.StepConflicts, other.StepConflicts...)
}

// WakeBy brings WakeAt forward to t, unless t is zero.
func (e *Effects) WakeBy(t time.Time) { e.WakeAt = decide.Earlier(e.WakeAt, t) }

// merged adds the entries of from to into, which may be nil.
func merged[M ~map[K]V, K comparable, V any](into, from M) M {
	if into == nil {
		return maps.Clone(from)
	}
	maps.Copy(into, from)
	return into
}

// A StepConflict is about an object that two steps declare.
type StepConflict struct {
	// Step is the one that has the object.
	Step string
	Kind kinds.Kind
	Key  client.ObjectKey
}

// Action is what a change does. Package dependent documents the values.
type Action string

// The actions.
const (
	Create   Action = "Create"
	TakeOver Action = "TakeOver"
	Update   Action = "Update"
	Replace  Action = "Replace"
	Run      Action = "Run"
	Delete   Action = "Delete"
	Unknown  Action = "Unknown"
)

// Change is one write to an object, or one call of an author's function.
type Change struct {
	Step   string
	Action Action
	Kind   schema.GroupVersionKind
	Key    client.ObjectKey
	// Fields has the paths of those that differ, and Removed of those among them that are gone.
	Fields, Removed []string
	RestartsPods    bool
	// Reason says why a resource is deleted.
	Reason string
}

// Object names the change's object, or else its kind.
func (c Change) Object() string {
	if c.Key.Name == "" {
		return c.Kind.Kind
	}
	return kube.Describe(c.Kind.Kind, c.Key)
}

// CompareChanges orders changes by the name of their step, by action, and by the name of their object.
func CompareChanges(a, b Change) int {
	order := []Action{Create, TakeOver, Update, Replace, Run, Delete, Unknown}
	return cmp.Or(cmp.Compare(a.Step, b.Step),
		cmp.Compare(slices.Index(order, a.Action), slices.Index(order, b.Action)), compareKeys(a.Key, b.Key))
}

// compareKeys puts member-9 before member-10.
func compareKeys(a, b client.ObjectKey) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
}
