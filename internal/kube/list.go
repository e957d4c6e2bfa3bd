package kube

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/watch"
)

// ListRead is one read of a selection. Set the first fields and call Do.
type ListRead struct {
	Reader  Reader
	Into    client.ObjectList
	Options client.ListOptions
	// Tracker may be nil. Whoever sets it must call Judged, or else abandon it.
	Tracker *watch.Tracker

	// FromMemory is set if the API server has not been asked during this read.
	FromMemory bool
	// OutsideCache is set if the manager's cache lacks a selected object.
	OutsideCache bool
	// Unindexed counts new objects that the cache's field index has yet to see, and may select.
	Unindexed int

	source       *source
	feed         *feed
	item         client.Object
	registration watch.Registration
	// bypassesCache is set if the cache does not hold the kind as the API server does.
	bypassesCache bool
	// replaced has the last read's Tracker for each source.
	replaced []*watch.Tracker
}

// Items returns the objects of a list, which it goes on sharing with them.
func Items(list client.ObjectList) ([]client.Object, error) {
	items := make([]client.Object, 0, meta.LenList(list))
	err := meta.EachListItem(list, func(item runtime.Object) error {
		obj, ok := item.(client.Object)
		if !ok {
			return fmt.Errorf("the list's items are of type %T: pass a list of Kubernetes objects", item)
		}
		items = append(items, obj)
		return nil
	})
	return items, err
}

// Selector returns the label selector, which is never nil.
func (l *ListRead) Selector() labels.Selector {
	if l.Options.LabelSelector == nil {
		return labels.Everything()
	}
	return l.Options.LabelSelector
}

// SelectsByField reports whether there is a field selector.
func (l *ListRead) SelectsByField() bool {
	return l.Options.FieldSelector != nil && !l.Options.FieldSelector.Empty()
}

// Do lists the objects.
func (l *ListRead) Do(ctx context.Context) error {
	r := l.Reader
	if !r.IsWatching() {
		return r.Client.List(ctx, l.Into, new(l.Options))
	}
	var err error
	if l.item, err = r.Client.blankItem(l.Into); err != nil {
		return err
	}
	s, f, err := r.Watches.open(ctx, r.Client, l.item, scope{namespace: l.Options.Namespace, likelyNamespace: r.Subscriber.Key.Namespace})
	if err != nil {
		return err
	}
	if !f.namespaced {
		l.Options.Namespace = ""
	}
	synced := f.awaitSync(ctx, r.Client.cluster.GetCache(), l.item)
	l.register(s, f)

	switch {
	case !synced:
		if err := r.standInForSync(s, f); err != nil {
			return err
		}
		return l.readBeforeSync(ctx)
	case r.isRemote():
		l.bypassesCache = true
		_, err := l.Confirm(ctx)
		return err
	case s.ownWatch || s.trust.transforms.Load():
		return l.bypassCache(ctx)
	}
	return l.readCache(ctx)
}

func (l *ListRead) register(s *source, f *feed) {
	fields := ""
	if l.SelectsByField() {
		fields = l.Options.FieldSelector.String()
	}
	l.source, l.feed = s, f
	l.registration = l.Reader.Watches.index.WatchSelector(l.Reader.Subscriber, &s.events, l.Options.Namespace, l.Selector(), fields, l.Tracker)
	if replaced := l.registration.Replaced; replaced != nil {
		l.replaced = append(l.replaced, replaced)
	}
	l.Reader.guardAgainstStop(f)
}

// readBeforeSync cannot ask the cache which namespaces it holds, or what an index selects.
func (l *ListRead) readBeforeSync(ctx context.Context) error {
	if l.needsIndex() || l.spansNamespaces() {
		return fmt.Errorf("the manager's cache is still loading %s", l.source.gvk.GroupKind())
	}
	return l.Reader.Client.List(ctx, l.Into, new(l.Options))
}

func (l *ListRead) listCache(ctx context.Context, into client.ObjectList, options client.ListOptions) ([]client.Object, error) {
	if err := l.Reader.Client.cluster.GetCache().List(ctx, into, &options); err != nil {
		return nil, explainCache(err, options.Namespace)
	}
	return Items(into)
}

func (l *ListRead) readCache(ctx context.Context) error {
	cached, err := l.listCache(ctx, l.Into, l.Options)
	if err != nil {
		return err
	}
	l.FromMemory = true
	r, s, last := l.Reader, l.source, l.registration.Last
	if last.Unseen != nil && slices.ContainsFunc(cached, func(obj client.Object) bool { return obj.GetUID() == last.Unseen.UID }) {
		last.Unseen, last.Kept = nil, nil // The cache was only behind.
		l.registration.Remember(func(last *watch.LastRead) { last.Unseen, last.Kept = nil, nil })
	}
	s.learnFrom(last.Unseen)
	if s.trust.filters.Load() && !l.needsIndex() && !l.spansNamespaces() {
		if own, f, err := r.Watches.openOwnWatch(ctx, r.Client, l.item, scope{namespace: l.Options.Namespace}); err == nil {
			l.Tracker = l.Tracker.HandOver()
			l.register(own, f)
			err = l.bypassCache(ctx)
			l.OutsideCache = meta.LenList(l.Into) > len(cached)
			return err
		}
	}
	switch {
	case last.Kept != nil && time.Now().Before(last.Kept.Expires):
		assign(l.Into, last.Kept.Content.DeepCopyObject())
		l.OutsideCache = true
		r.Watches.wake(r.Subscriber.Key, time.Until(last.Kept.Expires))
	case last.Unseen != nil:
		_, err = l.Confirm(ctx)
	case len(cached) > 0 && s.trust.needsComparison():
		_, err = l.ConfirmIfPossible(ctx)
	}
	return err
}

// bypassCache asks the API server once after each event, and keeps the answer.
func (l *ListRead) bypassCache(ctx context.Context) error {
	l.bypassesCache = true
	if kept := l.registration.Last.Kept; kept != nil && kept.Expires.IsZero() {
		assign(l.Into, kept.Content.DeepCopyObject())
		l.FromMemory = true
		return nil
	}
	_, err := l.Confirm(ctx)
	return err
}

// Confirm lists again, from the API server, and reports whether Into has changed.
func (l *ListRead) Confirm(ctx context.Context) (changed bool, err error) {
	live := Blank(l.Into)
	items, err := l.listServer(ctx, live)
	if err != nil {
		return false, err
	}
	l.source.trust.answered()
	changed = true
	var unseen *watch.Unseen
	if !l.bypassesCache {
		if changed, unseen, err = l.compareWithCache(ctx, items); err != nil {
			return false, err
		}
	}
	var kept *watch.Kept
	if (unseen != nil || l.bypassesCache) && !l.Reader.isRemote() && l.Unindexed == 0 {
		kept = keep(live, items)
	}
	if unseen != nil {
		l.Reader.Watches.wake(l.Reader.Subscriber.Key, UnseenRecheck)
		if kept != nil {
			kept.Expires = time.Now().Add(UnseenRecheck)
		}
	}
	confirmed := l.membersOf(items)
	if l.Unindexed > 0 {
		confirmed = ""
		l.Reader.Watches.wake(l.Reader.Subscriber.Key, minRecheck)
	}
	l.registration.Remember(func(last *watch.LastRead) { last.Confirmed, last.Unseen, last.Kept = confirmed, unseen, kept })
	if changed {
		assign(l.Into, live)
	}
	l.FromMemory, l.OutsideCache = false, unseen != nil
	return changed || l.Unindexed > 0, nil
}

// ConfirmIfPossible is Confirm for a mere doubt. It keeps the cache's answer if the
// request fails, unless that shows the cache to be cut off from the kind.
func (l *ListRead) ConfirmIfPossible(ctx context.Context) (changed bool, err error) {
	changed, err = l.Confirm(ctx)
	if apierrors.IsForbidden(err) || meta.IsNoMatchError(err) || isNotServed(err) {
		return false, err
	}
	return changed, nil
}

// compareWithCache reports whether the live items differ from Into, and one that the cache lacks.
func (l *ListRead) compareWithCache(ctx context.Context, live []client.Object) (differ bool, unseen *watch.Unseen, err error) {
	shown, err := Items(l.Into)
	if err != nil {
		return false, nil, err
	}
	// The cache may have caught up during the request.
	options := l.Options
	options.UnsafeDisableDeepCopy = new(true)
	cached, err := l.listCache(ctx, Blank(l.Into), options)
	if err != nil {
		return false, nil, err
	}
	shownByUID, cachedByUID := byUID(shown), byUID(cached)
	differ = len(shown) != len(live)
	compared := false
	for _, obj := range live {
		differ = differ || versionOf(shownByUID[obj.GetUID()]) != obj.GetResourceVersion()
		switch twin, last := cachedByUID[obj.GetUID()], l.registration.Last.Unseen; {
		case twin == nil && (unseen == nil || last != nil && last.UID == obj.GetUID()):
			unseen = noteUnseen(last, obj)
		case twin != nil && versionOf(twin) == versionOf(obj) && (!compared || l.source.looksStripped(twin)):
			l.source.compare(ctx, twin, obj)
			compared = true
		}
	}
	return differ || l.source.trust.transforms.Load(), unseen, nil
}

func byUID(items []client.Object) map[types.UID]client.Object {
	found := make(map[types.UID]client.Object, len(items))
	for _, obj := range items {
		found[obj.GetUID()] = obj
	}
	return found
}

func keep(list client.ObjectList, items []client.Object) *watch.Kept {
	members := make(map[client.ObjectKey]struct{}, len(items))
	for _, obj := range items {
		members[client.ObjectKeyFromObject(obj)] = struct{}{}
	}
	return &watch.Kept{Content: list.DeepCopyObject(), Version: list.GetResourceVersion(), Members: members}
}

var membersSeed = maphash.MakeSeed()

// membersOf stands for a set of objects, in any order. Only the versions of empty Secrets
// count, as a cache's transform may have hidden what they gained.
func (l *ListRead) membersOf(items []client.Object) string {
	var sum uint64
	for _, obj := range items {
		sum += maphash.String(membersSeed, string(obj.GetUID()))
		if l.source.isEmptySecret(obj) {
			sum += maphash.String(membersSeed, obj.GetResourceVersion())
		}
	}
	return strconv.FormatUint(sum, 36)
}

// IsDoubtful reports whether the API server has never been asked about the selection, or
// the informer may have lost its access since, or have stripped one of the items.
func (l *ListRead) IsDoubtful(items []client.Object) bool {
	if !l.FromMemory || l.bypassesCache {
		return false
	}
	confirmed := l.registration.Last.Confirmed
	return confirmed == "" || l.source.trust.isLongSilent() || l.hasEmptySecret(items) && confirmed != l.membersOf(items)
}

// InheritConfirmation is as [ObjectRead.InheritConfirmation]. The selection is still
// confirmed before it is met.
func (l *ListRead) InheritConfirmation(items []client.Object) bool {
	if l.registration.Last.Confirmed != "" || l.hasEmptySecret(items) || !l.source.trust.mayInherit() {
		return false
	}
	l.registration.Remember(func(last *watch.LastRead) { last.Confirmed = confirmedEarlier })
	return true
}

func (l *ListRead) hasEmptySecret(items []client.Object) bool {
	return l.source.gvk.Kind == "Secret" && slices.ContainsFunc(items, l.source.isEmptySecret)
}

// WasUnmet reports whether the owner's last read, in this process, was not met either.
func (l *ListRead) WasUnmet() bool { return wasUnmet(l.registration.Last) }

// WasConfirmedMet reports whether the last read was met too, and the API server has
// shown just these objects to be selected.
func (l *ListRead) WasConfirmedMet(items []client.Object) bool {
	last := l.registration.Last
	return last.Met && last.Confirmed == l.membersOf(items)
}

// Judged takes in the verdict on the whole, and starts the Tracker with judge, which may
// be nil if there is no Tracker.
func (l *ListRead) Judged(items []client.Object, state condition.State, judge watch.Judge) {
	if l.source == nil {
		return
	}
	isMet := state == condition.Met
	if l.registration.Last.Met != isMet {
		l.registration.Remember(func(last *watch.LastRead) { last.Met = isMet })
	}
	if !l.Reader.seesWholeEvents(l.source) || l.hasEmptySecret(items) {
		l.Tracker.Abandon()
	}
	l.Tracker.Start(judge, isMet)
}

// SawBreak reports whether the selection may have been unmet since the owner's last read.
func (l *ListRead) SawBreak() bool { return slices.ContainsFunc(l.replaced, (*watch.Tracker).SawBreak) }
