package apply

import (
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/graph"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/write"
	"github.com/kubewait/kubewait/internal/kube"
)

// Shared is what all steps of one pass have in common. It does not change during the pass.
type Shared struct {
	Backend
	Inventory *inventory.Inventory
	Names     *marks.Names
	Kube      *kube.Client
	Clock     clock.PassiveClock
	Semaphore write.Semaphore

	Owner      marks.Owner
	Generation int64
	// EarlierOwners are those that the owner was before it was restored or moved.
	EarlierOwners []marks.Owner
	// SecretDigests are those of the owner's record.
	SecretDigests map[string]string
	// MayBeStale lets the views show what a broken feed has last known.
	MayBeStale bool
	// Confirmer is asked before a write.
	Confirmer write.Confirmer

	// Memories has one for each step of the Graph.
	Graph    *graph.Graph
	Memories []Memory
}

// Backend is how a pass, or a plan, reaches the cluster's objects.
type Backend struct {
	// NewWriter is write.NewCluster or write.NewPlanWriter. The second needs HasPrivateViews.
	NewWriter       func(*kube.Client, *marks.Names, *inventory.View, write.Confirmer) write.Writer
	HasPrivateViews bool
	// Watcher reads objects that are not the workflow's, and has the owner woken when they change. It may be nil.
	Watcher client.Reader
}

// Access reads and writes the owner's objects of one kind.
type Access struct {
	View   *inventory.View
	Writer write.Writer
}

// Open returns an Access whose view has loaded nothing yet. Unless isWatched, it asks the API server.
func (s *Shared) Open(kind kinds.Kind, isWatched bool) Access {
	options := inventory.ViewOptions{
		Owner: s.Owner.UID, Watch: isWatched, IsPrivate: s.HasPrivateViews, MayBeStale: s.MayBeStale,
	}
	for _, earlier := range s.EarlierOwners {
		options.EarlierOwners = append(options.EarlierOwners, earlier.UID)
		options.IsLeft = func(obj client.Object) bool { return s.Names.WasLeftBy(s.EarlierOwners, s.Owner, kind, obj) }
	}
	view := inventory.NewView(s.Inventory, kind, options)
	return Access{View: view, Writer: s.NewWriter(s.Kube, s.Names, view, s.Confirmer)}
}

// After returns the time on the waiter's clock after d.
func (s *Shared) After(d time.Duration) time.Time { return s.Clock.Now().Add(d) }

// IsStillWanted reports whether the step that has the object of a conflict has declared it for this generation.
func (s *Shared) IsStillWanted(c StepConflict) bool {
	n := s.Graph.Find(c.Step)
	if n == nil {
		return false
	}
	memory := &s.Memories[n.Index]
	list := memory.wanted.Load()
	return memory.generation.Load() == s.Generation && list.find(c.Key) != nil && list.kind.Is(c.Kind.GVK.GroupKind())
}

// IsAllWanted reports whether each object that the views have loaded is wanted by the step of its label.
// It decodes none of them.
func (s *Shared) IsAllWanted(all []Access) bool {
	for _, access := range all {
		for _, item := range access.View.PeekAll() {
			n := s.Graph.Find(item.Step)
			if n == nil {
				return false
			}
			list := s.Memories[n.Index].wanted.Load()
			if list.find(item.Key) == nil || *list.kind != access.View.Kind() {
				return false
			}
		}
	}
	return true
}
