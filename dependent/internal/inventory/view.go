package inventory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/internal/feed"
)

// maxSingleLists is how many namespaces are listed one by one. A list of all costs the API server a look at every
// object of the kind.
const maxSingleLists = 100

// A View has the labelled objects of one kind and one owner, during one pass. They may be the
// inventory's own, and must not be changed. It is safe for concurrent use.
type View struct {
	inventory *Inventory
	kind      kinds.Kind
	options   ViewOptions

	// mu is held during a request, which the steps of a pass thus share.
	mu      sync.Mutex
	objects map[client.ObjectKey]*Item
	// asked has the namespaces that Load was given, and loaded those that have been read for them, which may be all.
	asked, loaded []string
	isStale       bool
}

// ViewOptions says whose objects a View has, and where it gets them.
type ViewOptions struct {
	// Owner is the owner's UID, and EarlierOwners are those that it had before a restore or a move.
	Owner         types.UID
	EarlierOwners []types.UID
	// IsLeft picks the objects that the View has among those of the EarlierOwners.
	IsLeft func(client.Object) bool
	// Watch has the View read the cache, and the owner told of events. Otherwise it asks the API server.
	Watch bool
	// MayBeStale lets Load go on while a feed is broken.
	MayBeStale bool
	// IsPrivate keeps what the View is told from the cache. It is for the replies to dry runs.
	IsPrivate bool
}

// NewView returns a View that has loaded no namespace yet.
func NewView(v *Inventory, kind kinds.Kind, options ViewOptions) *View {
	options.Watch = options.Watch && v.isRunning()
	return &View{inventory: v, kind: kind, options: options, objects: map[client.ObjectKey]*Item{}}
}

// Kind returns that of the View's objects.
func (v *View) Kind() kinds.Kind { return v.kind }

// IsWatched reports whether the owner is told of changes to the View's objects.
func (v *View) IsWatched() bool { return v.options.Watch }

// HasLoaded reports whether the namespace has been read.
func (v *View) HasLoaded(namespace string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.hasLoadedLocked(namespace)
}

func (v *View) hasLoadedLocked(namespace string) bool {
	return slices.Contains(v.loaded, AllNamespaces) || slices.Contains(v.loaded, namespace)
}

// Load reads those of the namespaces that have not been read. Under MayBeStale, it shows what a broken feed has last
// known. See [View.Refresh].
func (v *View) Load(ctx context.Context, namespaces []string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.loadLocked(ctx, namespaces, v.options.MayBeStale)
}

func (v *View) loadLocked(ctx context.Context, namespaces []string, mayBeStale bool) (err error) {
	if !v.options.Watch {
		err = v.listLocked(ctx, slices.DeleteFunc(slices.Clone(namespaces), v.hasLoadedLocked))
	}
	for i := 0; i < len(namespaces) && err == nil; i++ {
		if !v.hasLoadedLocked(namespaces[i]) {
			err = v.loadFromFeedLocked(ctx, namespaces[i], mayBeStale)
		}
		if err == nil && !slices.Contains(v.asked, namespaces[i]) {
			v.asked = append(v.asked, namespaces[i])
		}
	}
	return err
}

func (v *View) loadFromFeedLocked(ctx context.Context, namespace string, mayBeStale bool) error {
	cache, err := v.inventory.open(v.kind)
	if err != nil {
		return err
	}
	coverage, err := cache.feeds.Cover(ctx, feed.Scope{Namespace: namespace}, mayBeStale)
	if err != nil {
		return err
	}
	v.isStale = v.isStale || coverage.State >= feed.Broken
	if coverage.State == feed.Overdue {
		coverage.Scope.Namespace = namespace
	}
	covered := coverage.Scope.Namespace
	isNew := func(item *Item) bool { return isIn(covered, item.Key) && !v.hasLoadedLocked(item.Key.Namespace) }
	cache.store.copyTo(v.objects, v.options.Owner, isNew)
	for _, earlier := range v.options.EarlierOwners {
		cache.store.copyTo(v.objects, earlier, func(item *Item) bool {
			return isNew(item) && v.options.IsLeft(item.Object())
		})
	}
	if coverage.State == feed.Overdue {
		return v.listInLocked(ctx, namespace)
	}
	v.loaded = append(v.loaded, covered)
	return nil
}

// IsStale reports whether a feed was broken when the View read from it. What it shows can then keep a step
// ready, and is good for nothing else.
func (v *View) IsStale() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.isStale
}

// Refresh reads a stale View again, or returns why its feed is still broken.
func (v *View) Refresh(ctx context.Context) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.isStale {
		return nil
	}
	fresh := NewView(v.inventory, v.kind, v.options)
	if err := fresh.loadLocked(ctx, v.asked, false); err != nil {
		return err
	}
	v.objects, v.loaded, v.isStale = fresh.objects, fresh.loaded, false
	return nil
}

// Reload reads again, from the API server, the namespaces that the View was asked for or has objects in.
func (v *View) Reload(ctx context.Context) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	namespaces := slices.Clone(v.asked)
	for key := range v.objects {
		namespaces = append(namespaces, key.Namespace)
	}
	slices.Sort(namespaces)
	return v.listLocked(ctx, slices.Compact(namespaces))
}

func (v *View) listLocked(ctx context.Context, namespaces []string) error {
	if len(namespaces) > maxSingleLists || slices.Contains(namespaces, AllNamespaces) {
		err := v.listInLocked(ctx, AllNamespaces)
		if !apierrors.IsForbidden(err) || slices.Contains(namespaces, AllNamespaces) {
			return err
		}
	}
	for _, namespace := range namespaces {
		if err := v.listInLocked(ctx, namespace); err != nil {
			return err
		}
	}
	return nil
}

func (v *View) listInLocked(ctx context.Context, namespace string) error {
	label := v.inventory.Labels.Owner
	owners := map[string]bool{string(v.options.Owner): true}
	for _, earlier := range v.options.EarlierOwners {
		owners[string(earlier)] = true
	}
	for _, item := range v.objects {
		owners[item.Object().GetLabels()[label]] = true
	}
	delete(owners, "")
	ofOwner, err := labels.NewRequirement(label, selection.In, slices.Sorted(maps.Keys(owners)))
	if err != nil {
		return err
	}
	selector := client.MatchingLabelsSelector{Selector: labels.NewSelector().Add(*ofOwner)}
	list, err := v.inventory.Kube.BlankList(v.kind.Blank(), v.kind.GVK)
	if err != nil {
		return err
	}
	if err := v.inventory.Kube.List(ctx, list, selector, client.InNamespace(namespace)); err != nil {
		return fmt.Errorf("listing %s: %w", v.kind.GVK.GroupKind(), err)
	}
	// Each item gets memory of its own, or one that is kept whole would keep the list alive.
	items, err := meta.ExtractListWithAlloc(list)
	if err != nil {
		return err
	}
	missing := maps.Clone(v.objects)
	for _, item := range items {
		obj := item.(client.Object)
		delete(missing, client.ObjectKeyFromObject(obj))
		v.addLocked(obj)
	}
	for key := range missing {
		if isIn(namespace, key) {
			v.putLocked(key, nil, list.GetResourceVersion())
		}
	}
	if !v.hasLoadedLocked(namespace) {
		v.loaded = append(v.loaded, namespace)
	}
	return nil
}

// Get returns nil if the View lacks the object. One with no label may exist all the same.
func (v *View) Get(key client.ObjectKey) client.Object {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.decodeLocked(key)
}

// decodeLocked decodes each object once.
func (v *View) decodeLocked(key client.ObjectKey) client.Object {
	item := v.objects[key]
	obj := item.Object()
	if item != nil && item.whole == nil {
		v.objects[key] = v.inventory.Labels.newItem(obj)
	}
	return obj
}

// All returns the objects, in no order.
func (v *View) All() []client.Object {
	v.mu.Lock()
	defer v.mu.Unlock()
	all := make([]client.Object, 0, len(v.objects))
	for key := range v.objects {
		all = append(all, v.decodeLocked(key))
	}
	return all
}

// Peek is Get, but decodes nothing.
func (v *View) Peek(key client.ObjectKey) *Item {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.objects[key]
}

// PeekAll is All, but decodes nothing.
func (v *View) PeekAll() []*Item {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.AppendSeq(make([]*Item, 0, len(v.objects)), maps.Values(v.objects))
}

// Read asks the API server for any object of the kind, and takes the answer in. It returns nil if there is none.
func (v *View) Read(ctx context.Context, key client.ObjectKey) (client.Object, error) {
	before, obj := v.Get(key), v.kind.Blank()
	err := v.inventory.Kube.Get(ctx, key, obj)
	switch {
	case apierrors.IsNotFound(err) && before != nil:
		v.Remove(before)
		return nil, nil
	case err != nil:
		return nil, client.IgnoreNotFound(err)
	}
	v.Add(obj)
	return obj, nil
}

// Remove takes in that an object has gone, some time after it was as given.
func (v *View) Remove(last client.Object) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.putLocked(client.ObjectKeyFromObject(last), nil, versionAfter(last.GetResourceVersion()))
}

// versionAfter returns the earliest resourceVersion at which an object of this one can have gone, or "".
func versionAfter(version string) string {
	n, err := strconv.ParseUint(version, 10, 64)
	if err != nil {
		return ""
	}
	return strconv.FormatUint(n+1, 10)
}

// Add takes in the reply to a request.
func (v *View) Add(obj client.Object) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.addLocked(obj)
}

func (v *View) addLocked(obj client.Object) {
	key, version := client.ObjectKeyFromObject(obj), obj.GetResourceVersion()
	isLabelled := obj.GetLabels()[v.inventory.Labels.Owner] != ""
	isOwners := slices.Contains(v.inventory.Labels.ownersOf(obj), v.options.Owner)
	isLeft := len(v.options.EarlierOwners) > 0 && v.options.IsLeft(obj)
	if !isLabelled || !isOwners && !isLeft {
		obj = nil
	}
	if obj != nil || v.objects[key] != nil {
		v.putLocked(key, obj, version)
	}
}

// putLocked stores obj, which is nil for an absence, and passes it on to the cache.
func (v *View) putLocked(key client.ObjectKey, obj client.Object, version string) {
	v.objects[key] = v.inventory.Labels.newItem(obj)
	if obj == nil {
		delete(v.objects, key)
	}
	cache := v.inventory.find(v.kind)
	if !v.options.IsPrivate && cache != nil && cache.feeds.IsFollowing(feed.Scope{Namespace: key.Namespace}) {
		cache.store.takeReply(key, obj, version)
	}
}
