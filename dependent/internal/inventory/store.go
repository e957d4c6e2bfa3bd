package inventory

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/internal/watch"
)

// A store has the newest known state of each object, from a watch or from the reply to a request.
type store struct {
	mu      sync.RWMutex
	kind    kinds.Kind
	labels  Labels
	objects map[client.ObjectKey]*Item
	byOwner map[types.UID][]*Item
	// watched is how far the watch has come.
	watched string
	// ahead has the resourceVersion of what replies have shown and the watch has not: an object, or its absence.
	ahead map[client.ObjectKey]string
}

func newStore(kind kinds.Kind, labels Labels) *store {
	return &store{kind: kind, labels: labels, objects: map[client.ObjectKey]*Item{}, byOwner: map[types.UID][]*Item{}}
}

// fill takes in the first list. Replies that came while it was under way may be newer.
func (s *store) fill(items []client.Object, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watched = version
	for key, shown := range s.ahead {
		if !watch.Older(version, shown) {
			delete(s.ahead, key)
			s.putLocked(key, nil)
		}
	}
	for _, obj := range items {
		if key := client.ObjectKeyFromObject(obj); s.ahead[key] == "" {
			s.putLocked(key, obj)
		}
	}
}

// putLocked stores obj, which is nil for an absence.
func (s *store) putLocked(key client.ObjectKey, obj client.Object) {
	before, after := s.objects[key], s.labels.newItem(obj).compact(&s.kind)
	for _, owner := range before.ownedBy() {
		s.byOwner[owner] = slices.DeleteFunc(s.byOwner[owner], func(item *Item) bool { return item == before })
		if len(s.byOwner[owner]) == 0 {
			delete(s.byOwner, owner)
		}
	}
	for _, owner := range after.ownedBy() {
		s.byOwner[owner] = append(s.byOwner[owner], after)
	}
	delete(s.objects, key)
	if after != nil {
		s.objects[after.Key] = after
	}
}

// takeEvent returns the object's state before the event. That is nil if a reply has come first.
func (s *store) takeEvent(obj client.Object, isGone bool) (old client.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := client.ObjectKeyFromObject(obj)
	s.watched = obj.GetResourceVersion()
	shown := s.ahead[key]
	if watch.Older(s.watched, shown) {
		return nil
	}
	if shown != s.watched {
		old = s.objects[key].Object()
	}
	delete(s.ahead, key)
	if isGone {
		obj = nil
	}
	s.putLocked(key, obj)
	return old
}

// advance takes in a bookmark.
func (s *store) advance(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watched = version
	maps.DeleteFunc(s.ahead, func(_ client.ObjectKey, shown string) bool { return !watch.Older(version, shown) })
	if len(s.ahead) == 0 {
		s.ahead = nil
	}
}

// takeReply stores what a request has shown at the version, unless the store knows better. obj
// is nil for an absence.
func (s *store) takeReply(key client.ObjectKey, obj client.Object, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	isNews := watch.Older(s.watched, version) || s.watched == ""
	if item := s.objects[key]; item != nil {
		isNews = watch.Older(item.Version, version)
	}
	if !isNews || watch.Older(version, s.ahead[key]) {
		return
	}
	if s.ahead == nil {
		s.ahead = map[client.ObjectKey]string{}
	}
	s.ahead[key] = version
	s.putLocked(key, obj)
}

func (s *store) version() string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.watched
}

// copyTo adds the owner's objects to found, but for those of the namespaces that it covers already.
func (s *store) copyTo(found map[client.ObjectKey]*Item, owner types.UID, isCovered func(namespace string) bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, item := range s.byOwner[owner] {
		if !isCovered(item.Key.Namespace) {
			found[item.Key] = item
		}
	}
}

func (s *store) owners() []types.UID {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Keys(s.byOwner))
}
