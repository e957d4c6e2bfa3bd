package kube

import (
	"context"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/watch"
)

const (
	// unshared is a tick that no other owner's read comes after.
	unshared = math.MaxUint64
	// confirmedAbsent is LastRead.Confirmed for an object that does not exist.
	confirmedAbsent = "-"
	// confirmedEarlier is LastRead.Confirmed if only an earlier process has asked the API server.
	confirmedEarlier = "?"
)

// ObjectRead is one read of one object. Set the first fields and call Do. What its owner
// sees never goes back in time: the resourceVersion that Into comes in with is kept as a
// floor, and the API server is asked until the cache has reached it.
type ObjectRead struct {
	Reader Reader
	Key    client.ObjectKey
	// Into receives the object, and is left as it is if there is none.
	Into client.Object
	// Tracker may be nil. Whoever sets it must call Judged, or else abandon it.
	Tracker *watch.Tracker
	// MadeByOthers is set for an object that need not have what the cache selects by.
	MadeByOthers bool

	// FromMemory is set if the API server has not been asked during this read.
	FromMemory bool
	// OutsideCache is set if the object exists and the manager's cache lacks it.
	OutsideCache bool

	notFound     error
	source       *source
	feed         *feed
	registration watch.Registration
	// givenFloor is the resourceVersion that Into came in with.
	givenFloor string
	// bypassesCache is set if the cache does not hold the kind as the API server does.
	bypassesCache bool
	// replaced has the last read's Tracker for each source.
	replaced []*watch.Tracker
}

// Object returns Into, or nil if there is no such object.
func (o *ObjectRead) Object() client.Object {
	if o.notFound != nil {
		return nil
	}
	return o.Into
}

// Do reads the object. Its absence is no error.
func (o *ObjectRead) Do(ctx context.Context, opts ...client.GetOption) error {
	r := o.Reader
	if !r.IsWatching() {
		return o.noteAbsence(r.Client.Get(ctx, o.Key, o.Into))
	}
	s, f, err := r.Watches.open(ctx, r.Client, o.Into, scope{namespace: o.Key.Namespace, name: o.Key.Name})
	if err != nil {
		return err
	}
	if !f.namespaced {
		o.Key.Namespace = ""
	} else if o.Key.Namespace == "" {
		return noNamespace(s.gvk, o.Key)
	}
	synced := f.awaitSync(ctx, r.Client.cluster.GetCache(), o.Into)
	o.givenFloor = o.Into.GetResourceVersion()
	o.register(s, f, o.givenFloor)

	switch {
	case !synced:
		if err := r.standInForSync(s, f); err != nil {
			return err
		}
		return o.askServer(ctx)
	case r.isRemote():
		return o.askServer(ctx)
	case s.ownWatch || s.trust.transforms.Load():
		return o.bypassCache(ctx)
	}
	return o.readCache(ctx, opts)
}

func (o *ObjectRead) register(s *source, f *feed, floor string) {
	o.source, o.feed = s, f
	o.registration = o.Reader.Watches.index.WatchName(o.Reader.Subscriber, &s.events, o.Key, floor, o.Tracker)
	if replaced := o.registration.Replaced; replaced != nil {
		o.replaced = append(o.replaced, replaced)
	}
	o.Reader.guardAgainstStop(f)
}

func (o *ObjectRead) noteAbsence(err error) error {
	if o.notFound = nil; apierrors.IsNotFound(err) {
		o.notFound = err
		return nil
	}
	return err
}

// askServer reads with no regard to the cache.
func (o *ObjectRead) askServer(ctx context.Context) error {
	if err := o.noteAbsence(o.Reader.Client.Get(ctx, o.Key, o.Into)); err != nil {
		return err
	}
	if o.notFound == nil {
		// A cache of several namespaces syncs with the last, when the first may be behind.
		version := o.Into.GetResourceVersion()
		o.registration.Remember(func(last *watch.LastRead) { last.Floor, last.Confirmed = version, version })
	}
	return nil
}

// fromCache returns the cache's object, or nil.
func (o *ObjectRead) fromCache(ctx context.Context, into client.Object, opts ...client.GetOption) (client.Object, error) {
	err := o.Reader.Client.cluster.GetCache().Get(ctx, o.Key, into, opts...)
	if err == nil {
		return into, nil
	}
	return nil, client.IgnoreNotFound(explainCache(err, o.Key.Namespace))
}

func (o *ObjectRead) readCache(ctx context.Context, opts []client.GetOption) error {
	last := &o.registration.Last
	into := o.Into
	if last.Floor != "" { // A version that is too old must not reach the caller.
		into = Blank(o.Into)
	}
	cached, err := o.fromCache(ctx, into, opts...)
	switch {
	case err != nil:
		return err
	case cached == nil:
		return o.readMissingFromCache(ctx)
	case last.Floor != "" && !watch.AtLeast(cached.GetResourceVersion(), last.Floor):
		return o.compareWithServer(ctx, cached, unshared)
	}
	if last.Floor != "" {
		assign(o.Into, cached)
		o.registration.Remember(func(last *watch.LastRead) { last.Floor, last.Kept, last.Unseen = "", nil, nil })
	}
	o.FromMemory = true
	if o.source.trust.needsComparison() {
		return o.ConfirmIfPossible(ctx)
	}
	return nil
}

func (o *ObjectRead) readMissingFromCache(ctx context.Context) error {
	r, last := o.Reader, o.registration.Last
	o.source.learnFrom(last.Unseen)
	mayBeHidden := o.source.trust.filters.Load() || o.MadeByOthers && o.feed.lacksSample.Load()
	if mayBeHidden {
		s, f, err := r.Watches.openOwnWatch(ctx, r.Client, o.Into, scope{namespace: o.Key.Namespace, name: o.Key.Name})
		if err == nil {
			o.Tracker = o.Tracker.HandOver()
			o.register(s, f, last.Floor)
			err = o.bypassCache(ctx)
			cached, _ := o.fromCache(ctx, Blank(o.Into)) // It may only have been behind.
			o.OutsideCache = o.notFound == nil && cached == nil
			return err
		}
	}
	switch {
	case last.Floor == "":
		o.take(nil, true)
		return nil
	case o.givenFloor == "" && last.Kept != nil && time.Now().Before(last.Kept.Expires):
		o.take(last.Kept.Content.(client.Object), true)
		o.OutsideCache = true
		r.Watches.wake(r.Subscriber.Key, time.Until(last.Kept.Expires))
		return nil
	}
	return o.compareWithServer(ctx, nil, unshared)
}

// take gives the caller a copy of obj, which is nil if there is none.
func (o *ObjectRead) take(obj client.Object, fromMemory bool) {
	o.FromMemory, o.notFound = fromMemory, nil
	if obj == nil {
		o.notFound = apierrors.NewNotFound(schema.GroupResource{Group: o.source.gvk.Group, Resource: o.source.gvk.Kind}, o.Key.Name)
		return
	}
	assign(o.Into, obj.DeepCopyObject())
}

// compareWithServer takes the API server's object, and learns how the cached one, which
// may be nil, falls short. Another owner's read will do if it began after the tick and
// agrees with the cache.
func (o *ObjectRead) compareWithServer(ctx context.Context, cached client.Object, after uint64) error {
	r, s := o.Reader, o.source
	live := s.get(ctx, o.Key, o.Into, after, func(live client.Object) bool { return versionOf(live) == versionOf(cached) })
	if !live.isAnswer() {
		return live.err
	}
	var floor string
	var unseen *watch.Unseen
	var kept *watch.Kept
	switch {
	case live.obj != nil && cached != nil:
		s.compare(ctx, cached, live.obj)
		if versionOf(live.obj) != versionOf(cached) {
			floor = versionOf(live.obj)
		}
	case live.obj != nil:
		floor, unseen = versionOf(live.obj), noteUnseen(o.registration.Last.Unseen, live.obj)
		kept = &watch.Kept{Content: live.obj, Version: floor, Expires: time.Now().Add(UnseenRecheck)}
		r.Watches.wake(r.Subscriber.Key, UnseenRecheck)
	case cached != nil:
		floor = watch.After(versionOf(cached))
	}
	o.registration.Remember(func(last *watch.LastRead) {
		last.Floor, last.Unseen, last.Kept, last.Confirmed = floor, unseen, kept, versionOf(live.obj)
	})
	o.take(live.obj, false)
	// An object that its owner has just written is merely not there yet.
	o.OutsideCache = unseen != nil && o.givenFloor == ""
	return nil
}

func versionOf(obj client.Object) string {
	if obj == nil {
		return confirmedAbsent
	}
	return obj.GetResourceVersion()
}

// bypassCache asks the API server once after each event, and keeps the answer.
func (o *ObjectRead) bypassCache(ctx context.Context) error {
	o.bypassesCache = true
	last := o.registration.Last
	if kept := last.Kept; kept != nil && kept.Expires.IsZero() && (last.Floor == "" || watch.AtLeast(kept.Version, last.Floor)) {
		obj, _ := kept.Content.(client.Object)
		o.take(obj, true)
		return nil
	}
	return o.keepFromServer(ctx, o.registration.ChangedAt)
}

func (o *ObjectRead) keepFromServer(ctx context.Context, after uint64) error {
	floor := o.registration.Last.Floor
	live := o.source.get(ctx, o.Key, o.Into, after, func(live client.Object) bool {
		return floor == "" || live != nil && watch.AtLeast(live.GetResourceVersion(), floor)
	})
	if !live.isAnswer() {
		return live.err
	}
	kept := &watch.Kept{Version: floor}
	if live.obj != nil {
		kept = &watch.Kept{Content: live.obj, Version: live.obj.GetResourceVersion()}
	}
	o.registration.Remember(func(last *watch.LastRead) {
		last.Floor, last.Kept, last.Confirmed = kept.Version, kept, versionOf(live.obj)
	})
	o.take(live.obj, false)
	return nil
}

// Judged takes in the verdict on what was read, and starts the Tracker.
func (o *ObjectRead) Judged(c watch.Condition, verdict condition.Verdict) {
	if o.source == nil {
		return
	}
	isMet := verdict.State == condition.Met
	if o.registration.Last.Met != isMet {
		o.registration.Remember(func(last *watch.LastRead) { last.Met = isMet })
	}
	if o.Tracker == nil {
		return
	}
	judge := &watch.ObjectJudge{Condition: c, Verdict: verdict}
	obj := o.Object()
	if obj != nil {
		judge.UID = obj.GetUID()
	}
	mayBeStripped := obj != nil && o.source.looksStripped(obj)
	if !o.Reader.seesWholeEvents(o.source) || mayBeStripped {
		o.Tracker.Abandon()
	}
	o.Tracker.Start(judge, isMet)
}

// SawBreak reports whether the object may have been unmet since the owner's last read.
func (o *ObjectRead) SawBreak() bool {
	return slices.ContainsFunc(o.replaced, (*watch.Tracker).SawBreak)
}
