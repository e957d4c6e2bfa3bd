package watch

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// informerWait is how long the informer has to report a member's change before the feed wakes the owners. The
// informer's event is better, since it has content that can be judged.
const informerWait = 200 * time.Millisecond

// members is the shared reply for a selection: how the API server's list differs from the cache's.
type members struct {
	options client.ListOptions
	// usesCache is set if the last list was compared with a cache.
	usesCache bool
	// corrections has each member that the cache did not hold as it is, and nil for each object
	// that only the cache took for one. The objects must not be changed.
	corrections  map[client.ObjectKey]client.Object
	indexEntries []indexEntry[*sharedReply]
	// listVersion is the resourceVersion of the last list. missed has the events that arrive during the next.
	listVersion string
	missed      []metadataEvent
}

type metadataEvent struct {
	key     client.ObjectKey
	version string
	labels  labels.Set
	what    apiwatch.EventType
}

// memberChange is a change that the feed has shown, and the informer is expected to report.
type memberChange struct {
	sharedReply *sharedReply
	metadataEvent
}

// listMembers returns copies of the members, and lists them again if the reply is outdated. inCache is what the
// read's cache, if any, has just listed. asked reports whether the API server was asked after the read began.
func (shared *sharedReply) listMembers(
	ctx context.Context, r *read, inCache []client.Object, mustAsk bool,
) (items []client.Object, asked bool, err error) {
	index, ms := r.kind.index, shared.members
	index.mu.Lock()
	earlier, oldest := shared.requests, shared.oldestRequestLocked(r.freshness(mustAsk))
	index.mu.Unlock()
	// The list is made with the caller's context, since each of its pages has a timeout of its own.
	err = shared.requestLock.do(ctx, func(context.Context) error {
		index.mu.Lock()
		if usesCache := r.cache != nil; usesCache != ms.usesCache {
			if shared.validRequest > 0 {
				shared.wakeOwnersLocked(r.subscription)
			}
			ms.usesCache, shared.validRequest = usesCache, 0
		}
		isValid, corrections := shared.validRequest >= oldest, ms.corrections
		asked = !isValid || shared.validRequest > earlier
		index.mu.Unlock()
		if isValid {
			items = corrected(inCache, corrections)
			return nil
		}
		items, err = shared.relist(ctx, r, inCache)
		return err
	})
	return items, asked, err
}

// corrected returns copies of the cached objects with the corrections applied. It reuses the slice inCache.
func corrected(inCache []client.Object, corrections map[client.ObjectKey]client.Object) []client.Object {
	items := inCache[:0]
	for _, obj := range inCache {
		if _, isCorrected := corrections[client.ObjectKeyFromObject(obj)]; !isCorrected {
			items = append(items, copyOf(obj))
		}
	}
	for _, obj := range corrections {
		if obj != nil {
			items = append(items, copyOf(obj))
		}
	}
	return items
}

// relist lists the members from the API server, and keeps how they differ from the cache's. It asks for content and
// not only metadata, since that is the same one request and shows a Transform.
func (shared *sharedReply) relist(ctx context.Context, r *read, inCache []client.Object) ([]client.Object, error) {
	d, ms := shared.direct, shared.members
	mu := &d.kind.index.mu
	mu.Lock()
	shared.requests++
	d.listing[shared] = true
	mu.Unlock()

	items, version, err := d.kind.list(ctx, ms.options)
	corrections, onlyInCache := map[client.ObjectKey]client.Object{}, byKey(inCache)
	for _, obj := range items {
		key := client.ObjectKeyFromObject(obj)
		// The cache may have caught up during the request.
		isInCache := r.cache != nil && (r.cache.agrees(ctx, onlyInCache[key], obj) || r.cache.holdsSame(ctx, obj))
		delete(onlyInCache, key)
		if !isInCache {
			corrections[key] = copyOf(obj)
		}
	}
	for key := range onlyInCache {
		corrections[key] = nil
	}

	mu.Lock()
	defer mu.Unlock()
	if err == nil && d.replies[shared.topic.target] == shared {
		// Later events for what this list shows will be ignored, so the other owners are woken now.
		if shared.validRequest > 0 && !maps.EqualFunc(ms.corrections, corrections, isSameVersion) {
			shared.wakeOwnersLocked(r.subscription)
		}
		keys := d.selections.leastUsedKeys(shared.topic.namespace, ms.options.LabelSelector)
		for key := range corrections {
			keys = append(keys, nameKey(key.Namespace, key.Name))
		}
		d.selections.remove(ms.indexEntries)
		ms.corrections = corrections
		ms.listVersion, ms.indexEntries = version, d.selections.add(shared, keys...)
		shared.acceptLatestRequestLocked()
	}
	delete(d.listing, shared)
	for _, e := range ms.missed {
		shared.memberChangedLocked(e)
	}
	ms.missed = nil
	return items, err
}

func isSameVersion(a, b client.Object) bool {
	return a == nil && b == nil || a != nil && b != nil && a.GetResourceVersion() == b.GetResourceVersion()
}

// notifySelectionsLocked passes a feed's event to the selections that the object is in, or may have left. An event
// has no old labels, so corrected members are found by name. The informer reports the others.
func (d *direct) notifySelectionsLocked(e metadataEvent) {
	if e.what == apiwatch.Deleted && len(d.awaitingCache) > 0 {
		d.deletedMeanwhile.note(e.key, e.version)
	}
	for _, l := range d.selections.at(nameKey(e.key.Namespace, e.key.Name)) {
		l.value.memberChangedLocked(e)
	}
	d.selections.eachSelecting(e.key.Namespace, e.labels, func(shared *sharedReply) {
		if _, isCorrected := shared.members.corrections[e.key]; !isCorrected {
			shared.memberChangedLocked(e)
		}
	})
	for shared := range d.listing {
		if shared.topic.namespace == "" || shared.topic.namespace == e.key.Namespace {
			shared.members.missed = append(shared.members.missed, e)
		}
	}
}

// memberChangedLocked outdates the reply if the event is about a member that the informer will not report.
func (shared *sharedReply) memberChangedLocked(e metadataEvent) {
	d, ms := shared.direct, shared.members
	_, isCorrected := ms.corrections[e.key]
	hasLabels := ms.options.LabelSelector.Matches(e.labels)
	switch {
	case d.listing[shared], kube.AtLeast(ms.listVersion, e.version), !isCorrected && !hasLabels:
	case isCorrected || !ms.usesCache:
		shared.validRequest = 0
		shared.wakeForMemberLocked(e)
	case e.what != apiwatch.Deleted:
		d.awaitingCache = append(d.awaitingCache, memberChange{shared, e})
		if len(d.awaitingCache) == 1 {
			go d.awaitCache(d.kind.lifetime)
		}
	}
}

// wakeForMemberLocked wakes the owners for a change of one object that will not be judged.
func (shared *sharedReply) wakeForMemberLocked(e metadataEvent) {
	version := e.version
	if e.what == apiwatch.Deleted || !shared.members.options.LabelSelector.Matches(e.labels) {
		version = ""
	}
	shared.noteMissedEventsLocked()
	for sub := range shared.subscriptionsLocked {
		sub.tracker.noteUnjudgedLocked(e.key, version)
		shared.direct.kind.index.wakeOnceLocked(sub)
	}
}

// awaitCache outdates a reply for each change that the informer has not reported in time, as when its selector
// leaves the member out.
func (d *direct) awaitCache(ctx context.Context) {
	mu := &d.kind.index.mu
	mu.Lock()
	defer mu.Unlock()
	for len(d.awaitingCache) > 0 {
		due := d.awaitingCache
		mu.Unlock()
		sleep(ctx, informerWait)
		mu.Lock()
		d.awaitingCache = d.awaitingCache[len(due):]
		for _, c := range due {
			if !kube.AtLeast(d.kind.reported.of(c.key), c.version) {
				c.reportLocked(kube.AtLeast(d.deletedMeanwhile.of(c.key), c.version))
			}
		}
	}
	d.awaitingCache = nil
}

// reportLocked wakes the owners for a change that the informer has not reported. isDeleted is set if the object has
// gone since.
func (c memberChange) reportLocked(isDeleted bool) {
	shared := c.sharedReply
	if isDeleted && c.what != apiwatch.Added { // The informer has had it, and reports its end.
		return
	}
	if isDeleted { // It has come and gone, and no read will show what it was.
		for sub := range shared.subscriptionsLocked {
			sub.tracker.markEventsMissedLocked()
		}
	}
	if !kube.AtLeast(shared.members.listVersion, c.version) {
		shared.validRequest = 0
	}
	shared.wakeForMemberLocked(c.metadataEvent)
}
