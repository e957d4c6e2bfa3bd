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

// informerLead is how long the informer has to report a member's change, which it can have
// judged, before the feed wakes the owners.
const informerLead = 200 * time.Millisecond

// members is the answer for a selection: how the API server's list differs from the cache's.
type members struct {
	options client.ListOptions
	// usesCache is set if the last list was compared with a cache.
	usesCache bool
	// corrections has each member that the cache did not hold as it is, and nil for each object
	// that only the cache took for one. The objects must not be changed.
	corrections map[client.ObjectKey]client.Object
	links       []link[*answer]
	// listVersion is that of the last list, and missed has the events during the next.
	listVersion string
	missed      []metadataEvent
}

type metadataEvent struct {
	key     client.ObjectKey
	version string
	labels  labels.Set
	what    apiwatch.EventType
}

// memberChange is one that the informer is left to report.
type memberChange struct {
	answer *answer
	metadataEvent
}

// listMembers returns copies of the members. held is what the read's cache, if any, has just
// listed. asked reports whether the API server was asked after the read began.
func (a *answer) listMembers(
	ctx context.Context, r *read, held []client.Object, mustAsk bool,
) (items []client.Object, asked bool, err error) {
	index, ms := r.kind.index, a.members
	index.mu.Lock()
	earlier, oldest := a.requests, a.oldestRequest(r.freshness(mustAsk))
	index.mu.Unlock()
	err = index.inTurn(ctx, &a.asking, func(ctx context.Context) error {
		index.mu.Lock()
		if usesCache := r.cache != nil; usesCache != ms.usesCache {
			if a.answeredBy > 0 {
				a.wakeFollowers(r.interest)
			}
			ms.usesCache, a.answeredBy = usesCache, 0
		}
		isAnswered, corrections := a.answeredBy >= oldest, ms.corrections
		asked = !isAnswered || a.answeredBy > earlier
		index.mu.Unlock()
		if isAnswered {
			items = corrected(held, corrections)
			return nil
		}
		items, err = a.relist(ctx, r, held)
		return err
	})
	return items, asked, err
}

// corrected returns copies, in the place of held.
func corrected(held []client.Object, corrections map[client.ObjectKey]client.Object) []client.Object {
	items := held[:0]
	for _, obj := range held {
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

// relist asks for content as well as metadata. That is the same one request, and shows a Transform.
func (a *answer) relist(ctx context.Context, r *read, held []client.Object) ([]client.Object, error) {
	d, ms := a.direct, a.members
	mu := &d.kind.index.mu
	mu.Lock()
	a.requests++
	d.listing[a] = true
	mu.Unlock()

	items, version, err := d.kind.list(ctx, ms.options)
	corrections, onlyHeld := map[client.ObjectKey]client.Object{}, byKey(held)
	for _, obj := range items {
		key := client.ObjectKeyFromObject(obj)
		// The cache may have caught up during the request.
		isHeld := r.cache != nil && (r.cache.agrees(ctx, onlyHeld[key], obj) || r.cache.holdsSame(ctx, obj))
		delete(onlyHeld, key)
		if !isHeld {
			corrections[key] = copyOf(obj)
		}
	}
	for key := range onlyHeld {
		corrections[key] = nil
	}

	mu.Lock()
	defer mu.Unlock()
	if err == nil && d.answers[a.topic.target] == a {
		// The events of what this list has shown will be no news.
		if a.answeredBy > 0 && !maps.EqualFunc(ms.corrections, corrections, isSameVersion) {
			a.wakeFollowers(r.interest)
		}
		under := d.selections.emptiest(a.topic.namespace, ms.options.LabelSelector)
		for key := range corrections {
			under = append(under, nameSlot(key.Namespace, key.Name))
		}
		d.selections.unlink(ms.links)
		ms.corrections = corrections
		ms.listVersion, ms.links = version, d.selections.link(a, under...)
		a.accept()
	}
	delete(d.listing, a)
	for _, e := range ms.missed {
		a.memberChanged(e)
	}
	ms.missed = nil
	return items, err
}

func isSameVersion(a, b client.Object) bool {
	return a == nil && b == nil || a != nil && b != nil && a.GetResourceVersion() == b.GetResourceVersion()
}

// toSelections tells those that the object is in, or may have left. An event has no old labels,
// but only a corrected member needs them: the informer reports the others.
func (d *direct) toSelections(e metadataEvent) {
	if e.what == apiwatch.Deleted && len(d.awaitingCache) > 0 {
		d.deletedMeanwhile.note(e.key, e.version)
	}
	for _, l := range d.selections.at(nameSlot(e.key.Namespace, e.key.Name)) {
		l.to.memberChanged(e)
	}
	d.selections.eachSelecting(e.key.Namespace, e.labels, func(a *answer) {
		if _, isCorrected := a.members.corrections[e.key]; !isCorrected {
			a.memberChanged(e)
		}
	})
	for a := range d.listing {
		if a.topic.namespace == "" || a.topic.namespace == e.key.Namespace {
			a.members.missed = append(a.members.missed, e)
		}
	}
}

func (a *answer) memberChanged(e metadataEvent) {
	d, ms := a.direct, a.members
	_, isCorrected := ms.corrections[e.key]
	isMember := e.what != apiwatch.Deleted && ms.options.LabelSelector.Matches(e.labels)
	switch {
	case d.listing[a], kube.AtLeast(ms.listVersion, e.version), !isCorrected && !isMember:
	case isCorrected || !ms.usesCache:
		a.answeredBy = 0
		a.wakeFollowers(nil)
	default:
		d.awaitingCache = append(d.awaitingCache, memberChange{a, e})
		if len(d.awaitingCache) == 1 {
			go d.awaitCache(d.kind.lifetime)
		}
	}
}

// awaitCache outdates an answer for each change that the informer has not reported in time, as
// when its selector leaves the member out.
func (d *direct) awaitCache(ctx context.Context) {
	mu := &d.kind.index.mu
	mu.Lock()
	defer mu.Unlock()
	for len(d.awaitingCache) > 0 {
		due := d.awaitingCache
		mu.Unlock()
		sleep(ctx, informerLead)
		mu.Lock()
		d.awaitingCache = d.awaitingCache[len(due):]
		for _, c := range due {
			if !kube.AtLeast(d.kind.reported.of(c.key), c.version) {
				c.report(kube.AtLeast(d.deletedMeanwhile.of(c.key), c.version))
			}
		}
	}
	d.awaitingCache = nil
}

func (c memberChange) report(isDeleted bool) {
	a := c.answer
	if isDeleted && c.what != apiwatch.Added { // The informer has had it, and reports its end.
		return
	}
	if isDeleted { // It has come and gone, and no read will show what it was.
		for in := range a.followers {
			in.tracker.loseTrack()
		}
	}
	if !kube.AtLeast(a.members.listVersion, c.version) {
		a.answeredBy = 0
	}
	a.wakeFollowers(nil)
}
