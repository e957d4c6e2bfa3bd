package inventory

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/internal/kube"
)

// A store has the newest known state of each object of a kind, from its feeds or from the reply to a request.
type store struct {
	mu      sync.RWMutex
	kind    kinds.Kind
	labels  Labels
	objects map[client.ObjectKey]*Item
	byOwner map[types.UID][]*Item
	// watched has how far the feed of a namespace, or of AllNamespaces, has come.
	watched map[string]string
	// ahead has the resourceVersion of what replies have shown and no feed has: an object, or its absence.
	ahead map[client.ObjectKey]string
}

// A change is the state of an object before and after. Either may be nil.
type change struct{ old, current client.Object }

func newStore(kind kinds.Kind, labels Labels) *store {
	return &store{
		kind: kind, labels: labels, watched: map[string]string{},
		objects: map[client.ObjectKey]*Item{}, byOwner: map[types.UID][]*Item{},
	}
}

// watchedLocked returns how far the feeds have come in a namespace, or "" if none has listed it.
func (s *store) watchedLocked(namespace string) string {
	own, all := s.watched[namespace], s.watched[AllNamespaces]
	if own == "" || kube.Older(own, all) {
		return all
	}
	return own
}

// takeList returns what has changed since an earlier feed has shown it. Replies, and the feed of a single
// namespace, may be ahead of the list.
func (s *store) takeList(namespace string, objects []client.Object, version string) (changes []change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if kube.Older(version, s.watched[namespace]) || kube.Older(version, s.watched[AllNamespaces]) {
		s.ahead = nil // The API server has gone back in time, as after a restore of etcd.
		for other := range s.watched {
			s.watched[other] = version
		}
	}
	listed := map[client.ObjectKey]client.Object{}
	for key := range s.objects {
		if isIn(namespace, key) {
			listed[key] = nil
		}
	}
	for _, obj := range objects {
		listed[client.ObjectKeyFromObject(obj)] = obj
	}
	for key, obj := range listed {
		old, watched := s.objects[key], s.watchedLocked(key.Namespace)
		isSame := old != nil && obj != nil && old.Version == obj.GetResourceVersion()
		if isSame || kube.Older(version, watched) || kube.Older(version, s.ahead[key]) {
			continue
		}
		if watched != "" {
			changes = append(changes, change{old.Object(), obj})
		}
		s.putLocked(key, obj)
	}
	s.advanceLocked(namespace, version)
	return changes
}

func isIn(namespace string, key client.ObjectKey) bool {
	return namespace == AllNamespaces || key.Namespace == namespace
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

// takeEvent takes one from the feed of a namespace. It reports false if another feed has told of it. The
// change has no old state if a reply has come first.
func (s *store) takeEvent(namespace string, obj client.Object, isGone bool) (c change, isNews bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key, version := client.ObjectKeyFromObject(obj), obj.GetResourceVersion()
	if kube.AtLeast(s.watchedLocked(key.Namespace), version) {
		return change{}, false
	}
	s.watched[namespace] = version
	shown := s.ahead[key]
	c.current = obj
	switch {
	case isGone:
		c = change{old: obj}
	case !kube.AtLeast(shown, version):
		c.old = s.objects[key].Object()
	}
	if !kube.Older(version, shown) {
		delete(s.ahead, key)
		s.putLocked(key, c.current)
	}
	return c, true
}

// advance takes in a bookmark.
func (s *store) advance(namespace, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advanceLocked(namespace, version)
}

func (s *store) advanceLocked(namespace, version string) {
	s.watched[namespace] = version
	maps.DeleteFunc(s.ahead, func(key client.ObjectKey, shown string) bool {
		return isIn(namespace, key) && !kube.Older(version, shown)
	})
	if len(s.ahead) == 0 {
		s.ahead = nil
	}
}

// forget drops all of a namespace that has no feed any more.
func (s *store) forget(namespace string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.watched, func(other, _ string) bool { return isIn(namespace, client.ObjectKey{Namespace: other}) })
	maps.DeleteFunc(s.ahead, func(key client.ObjectKey, _ string) bool { return isIn(namespace, key) })
	for key := range s.objects {
		if isIn(namespace, key) {
			s.putLocked(key, nil)
		}
	}
}

// takeReply stores what a request has shown at the version, unless the store knows better. obj
// is nil for an absence.
func (s *store) takeReply(key client.ObjectKey, obj client.Object, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	watched := s.watchedLocked(key.Namespace)
	isNews := kube.Older(watched, version) || watched == ""
	if item := s.objects[key]; item != nil {
		isNews = kube.Older(item.Version, version)
	}
	if !isNews || kube.Older(version, s.ahead[key]) {
		return
	}
	if s.ahead == nil {
		s.ahead = map[client.ObjectKey]string{}
	}
	s.ahead[key] = version
	s.putLocked(key, obj)
}

// copyTo adds the owner's objects to found, as far as they are wanted.
func (s *store) copyTo(found map[client.ObjectKey]*Item, owner types.UID, isWanted func(*Item) bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, item := range s.byOwner[owner] {
		if isWanted(item) {
			found[item.Key] = item
		}
	}
}

func (s *store) hasObjectIn(namespace string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for key := range s.objects {
		if isIn(namespace, key) {
			return true
		}
	}
	return false
}
