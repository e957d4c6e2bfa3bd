package watch

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/feed"
	"github.com/kubewait/kubewait/internal/kube"
)

// Selection says which objects are read, and how their verdicts add up.
type Selection struct {
	Options client.ListOptions
	// Sum gives the verdict on the whole. It is nil if the Query has no Condition.
	Sum func(Counts) condition.State
	// IsQuorum is set if one more object cannot make a met selection unmet.
	IsQuorum bool
}

// Tally has the verdict on each selected object, and on the whole.
type Tally struct {
	Items    []client.Object
	Verdicts []condition.Verdict
	Counts   Counts
	State    condition.State
	// SawBreak is set, under NoticeBreaks, if it may have been unmet since the owner's last read.
	SawBreak bool
	// listed has the Items, and the objects that the condition leaves out.
	listed []client.Object
}

// Selection reads the selected objects into into.
func (r Reader) Selection(ctx context.Context, into client.ObjectList, what Selection, q Query) (Tally, error) {
	s := selectionRead{read: read{query: q}, Selection: what}
	if !r.IsWatching() {
		if err := r.Client.List(ctx, into, new(what.Options)); err != nil {
			return Tally{}, err
		}
		items, err := kube.Items(into)
		t := s.tally(items)
		if err == nil && len(t.Items) < len(items) {
			err = fill(into, t.Items, 0)
		}
		return t, err
	}
	item, err := r.Client.BlankItem(into)
	if err != nil {
		return Tally{}, err
	}
	if s.kind, err = r.Watches.kindOf(ctx, r.Client, item); err != nil {
		return Tally{}, err
	}
	s.normalize()
	s.ownersNamespace, s.tracker = r.Subscriber.Key.Namespace, newTracker(&q)
	// A selection of Secrets that needed the cache once goes on using it.
	if !s.kind.isSecret || s.kind.cached.Load() != nil && (s.isByField() || s.spansNamespaces()) {
		if s.cache, err = s.kind.openCache(ctx, s.cacheScope()); err != nil {
			return Tally{}, err
		}
	}
	s.isCacheLoading = s.cache != nil && !s.cache.isSynced.Load()
	if s.cache != nil && s.isByField() && (s.isCacheLoading || s.cache.lacksIndexFor(ctx, s.Options)) {
		s.cache = nil // The API server may know the field.
	}
	s.register(r.Subscriber, s.target(), s.Options.LabelSelector)
	defer s.stopJudgingUnlessEnded()

	t, err := s.fromEitherSource(ctx)
	if err == nil && s.mustReadAgain(t.State == condition.Met) {
		t, err = s.fromEitherSource(ctx)
	}
	if err != nil {
		return Tally{}, s.failed(err)
	}
	if q.NoticeBreaks && s.IsQuorum {
		s.tracker.metMembers = metMembersOf(&t)
	}
	s.end(t.State == condition.Met, s.detectorOf(&t))
	t.SawBreak = s.sawBreak() || s.mayHaveMissedBreak(&t)
	return t, fill(into, t.Items, what.Options.Limit)
}

// selectionRead is one read of one selection.
type selectionRead struct {
	read
	Selection
	ownersNamespace string
	// refusal is why a selection that spans namespaces cannot be watched in all of them, or nil.
	refusal error
	// isCacheLoading is set if the informer has yet to sync, and so cannot tell whether a field is one of its indexes.
	isCacheLoading bool
}

// normalize leaves only what says which objects are selected, with a label selector that is not nil.
func (s *selectionRead) normalize() {
	given := s.Options
	s.Options = client.ListOptions{LabelSelector: given.LabelSelector}
	if given.LabelSelector == nil {
		s.Options.LabelSelector = labels.Everything()
	}
	if given.FieldSelector != nil && !given.FieldSelector.Empty() {
		s.Options.FieldSelector = given.FieldSelector
	}
	if s.kind.isNamespaced {
		s.Options.Namespace = given.Namespace
	}
}

func (s *selectionRead) isByField() bool { return s.Options.FieldSelector != nil }

func (s *selectionRead) spansNamespaces() bool {
	return s.kind.isNamespaced && s.Options.Namespace == ""
}

// cacheScope is where the operator must have access for the cache to be of use.
func (s *selectionRead) cacheScope() feed.Scope {
	if s.spansNamespaces() {
		return feed.Scope{Namespace: s.ownersNamespace}
	}
	return feed.Scope{Namespace: s.Options.Namespace}
}

func (s *selectionRead) target() target {
	text := "/" + s.Options.LabelSelector.String()
	if _, selects := s.Options.LabelSelector.Requirements(); !selects {
		text = "//" // It prints as the selector of everything does.
	}
	if s.isByField() {
		text += " " + s.Options.FieldSelector.String()
	}
	return target{s.Options.Namespace, text}
}

// needsCache reports whether only the cache can say what is selected: a field is one of its
// indexes, and with no right to list all namespaces, only the cache knows which are meant.
func (s *selectionRead) needsCache(ctx context.Context) bool {
	if s.cache != nil && s.spansNamespaces() {
		// An outage is no reason to leave the cache.
		wasFromCache := s.last != notRead && !s.isDirect
		if err := s.kind.checkClusterWideAccess(ctx); wasFromCache || apierrors.IsForbidden(err) {
			s.refusal = err
		}
	}
	return s.cache != nil && (s.isByField() || s.refusal != nil)
}

func (s *selectionRead) fromEitherSource(ctx context.Context) (Tally, error) {
	if s.needsCache(ctx) {
		return s.confirmed(ctx, s.fromCache)
	}
	if !s.cache.isUsable() {
		s.cache = nil
	}
	t, err := s.confirmed(ctx, s.fromServer)
	isRefused := s.isByField() && apierrors.IsBadRequest(err) || s.spansNamespaces() && apierrors.IsForbidden(err)
	if isRefused && (s.kind.isSecret || s.isCacheLoading) {
		s.cache, _ = s.kind.openCache(ctx, s.cacheScope())
		if s.needsCache(ctx) {
			return s.confirmed(ctx, s.fromCache)
		}
	}
	if s.isByField() && apierrors.IsBadRequest(err) {
		err = unservedSelector(err)
	}
	return t, err
}

// selectionSource returns copies of the selected objects. With mustAsk it asks the API server,
// and asked reports whether it has.
type selectionSource func(ctx context.Context, mustAsk bool) (items []client.Object, asked bool, err error)

// confirmed reads from the source, and does so again with the API server if the verdict needs that.
func (s *selectionRead) confirmed(ctx context.Context, source selectionSource) (Tally, error) {
	items, asked, err := source(ctx, false)
	if err != nil {
		return Tally{}, err
	}
	t := s.tally(items)
	// Once all are met, an event tells of each that joins.
	dependsOnAbsence := !s.IsQuorum && (len(t.Items) == 0 || s.last != readMet)
	need := s.confirmation(verdictFacts{isMet: t.State == condition.Met, dependsOnAbsence: dependsOnAbsence})
	if asked || need == noConfirmation {
		return t, nil
	}
	live, _, err := source(ctx, true)
	switch {
	case err != nil && s.verdictStands(need, t.State == condition.Met, err):
		return t, nil
	case err != nil:
		return Tally{}, err
	case s.cache.isUsable() && maps.EqualFunc(byKey(items), byKey(live), isSameVersion):
		return t, nil
	}
	return s.tally(live), nil
}

// fromServer takes the members from the direct source, and their content from the cache where it can.
func (s *selectionRead) fromServer(ctx context.Context, mustAsk bool) (items []client.Object, asked bool, err error) {
	var inCache []client.Object
	if s.cache != nil {
		if inCache, err = s.cache.list(ctx, s.Options); err != nil {
			return nil, false, err
		}
	}
	if _, selects := s.Options.LabelSelector.Requirements(); !selects {
		return nil, true, nil
	}
	shared, err := s.joinSharedReply(ctx, s.target(), &s.Options)
	if err != nil {
		return nil, false, err
	}
	items, asked, err = shared.listMembers(ctx, &s.read, inCache, mustAsk)
	if s.spansNamespaces() {
		items = s.kind.withinCachedNamespaces(ctx, items)
	}
	return items, asked, err
}

// fromCache takes the members from the cache. The API server can only tell their content.
func (s *selectionRead) fromCache(ctx context.Context, mustAsk bool) (items []client.Object, asked bool, err error) {
	s.kind.index.mu.Lock()
	s.leaveSharedReplyLocked() // The API server may just have refused the selection.
	s.kind.index.mu.Unlock()
	if !s.cache.isSynced.Load() {
		if err := s.kind.checkClusterWideAccess(ctx); apierrors.IsForbidden(err) {
			return nil, false, fmt.Errorf("%w; if it is granted only in some namespaces, limit the manager's cache to them",
				err)
		}
		return nil, false, fmt.Errorf("the manager's cache is still loading %s", s.kind.gvk.GroupKind())
	}
	if err := s.cover(ctx, s.kind.accessFeeds, s.cacheScope()); err != nil {
		return nil, false, err
	}
	inCache, err := s.cache.list(ctx, s.Options)
	if err != nil || !mustAsk && s.cache.isUsable() {
		return corrected(inCache, nil), false, err
	}
	namespaces := map[string]bool{s.Options.Namespace: true}
	if s.refusal != nil {
		namespaces = map[string]bool{s.ownersNamespace: true}
		for _, obj := range inCache {
			namespaces[obj.GetNamespace()] = true
		}
	}
	var live []client.Object
	for namespace := range namespaces {
		part, _, err := s.kind.list(ctx, client.ListOptions{Namespace: namespace, LabelSelector: s.Options.LabelSelector})
		if err != nil {
			return nil, false, err
		}
		live = append(live, part...)
	}
	// The owner may just have written an object that the index has yet to see.
	isBehind := func(obj client.Object) bool { return !s.cache.holdsSame(ctx, obj) }
	if slices.ContainsFunc(live, isBehind) && s.cache.isUsable() {
		sleep(ctx, informerWait)
	}
	inCache, err = s.cache.list(ctx, s.Options)
	newest := byKey(live)
	for _, obj := range inCache {
		if fromServer := newest[client.ObjectKeyFromObject(obj)]; fromServer != nil {
			s.cache.agrees(ctx, obj, fromServer)
			items = append(items, fromServer)
		}
	}
	return items, true, err
}

// tally judges each object, and then the whole.
func (s *selectionRead) tally(items []client.Object) Tally {
	t := Tally{Items: items, listed: items}
	if s.query.Condition == nil {
		return t
	}
	isLeft := func(obj client.Object) bool { return isLeftOut(obj, s.query.Condition) }
	if slices.ContainsFunc(items, isLeft) {
		t.Items = slices.DeleteFunc(slices.Clone(items), isLeft)
	}
	t.Verdicts = make([]condition.Verdict, len(t.Items))
	for i, obj := range t.Items {
		t.Verdicts[i] = s.query.evaluate(obj)
		t.Counts.add(t.Verdicts[i].State, 1)
	}
	t.State = s.Sum(t.Counts)
	return t
}

// mayHaveMissedBreak reports whether the changes that went unjudged before this read could hide a break, although
// the events have shown only one for each object.
func (s *selectionRead) mayHaveMissedBreak(t *Tally) bool {
	if s.replaced == nil {
		return false
	}
	s.kind.index.mu.Lock()
	changed := s.replaced.unjudgedVersions // A tracker that is replaced gets no more events.
	s.kind.index.mu.Unlock()
	if len(changed) == 0 {
		return false
	}
	// An object has changed again unless the list has it as its event did. Some lists leave objects out anyway.
	listed, listsAllLabelled := byKey(t.listed), !s.isByField() && !s.spansNamespaces()
	for key, version := range changed {
		obj := listed[key]
		if obj != nil && obj.GetResourceVersion() != version || obj == nil && version != "" && listsAllLabelled {
			return true
		}
	}
	if !s.IsQuorum {
		return false
	}
	// One member may have failed before another took its place, so only those that both reads found met count.
	lasting := Counts{Total: t.Counts.Total}
	for uid := range s.tracker.metMembers {
		if s.replaced.metMembers[uid] {
			lasting.Met++
		}
	}
	return s.Sum(lasting) != condition.Met
}

func metMembersOf(t *Tally) map[types.UID]bool {
	met := make(map[types.UID]bool, t.Counts.Met)
	for i, verdict := range t.Verdicts {
		if verdict.State == condition.Met {
			met[t.Items[i].GetUID()] = true
		}
	}
	return met
}

// detectorOf returns what judges the selection's events from this tally on, or nil if no tracker would use it.
func (s *selectionRead) detectorOf(t *Tally) changeDetector {
	if s.tracker == nil || !s.cache.isUsable() || s.tracker.UntilMet && t.State == condition.Met {
		return nil
	}
	members := make(map[client.ObjectKey]condition.Verdict, len(t.Items))
	for i, obj := range t.Items {
		members[client.ObjectKeyFromObject(obj)] = t.Verdicts[i]
	}
	return &selectionDetector{
		condition: &s.tracker.condition, selector: s.Options.LabelSelector, byField: s.isByField(),
		sum: s.Sum, state: t.State, members: members, counts: t.Counts,
	}
}

// fill sets the list's items. As a cache does, it cuts them to a limit and gives no next page.
func fill(list client.ObjectList, items []client.Object, limit int64) error {
	if limit > 0 {
		items = items[:min(len(items), int(limit))]
	}
	objects := make([]runtime.Object, len(items))
	for i, obj := range items {
		objects[i] = obj
	}
	return meta.SetList(list, objects)
}

func byKey(items []client.Object) map[client.ObjectKey]client.Object {
	found := make(map[client.ObjectKey]client.Object, len(items))
	for _, obj := range items {
		found[client.ObjectKeyFromObject(obj)] = obj
	}
	return found
}
