package watch

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// sharedReply is what the API server has said of a target, for as long as no event outdates that.
// All who read the target from the direct source share it. The index's lock guards it.
type sharedReply struct {
	direct *direct
	topic  *topic
	// subscriptionCount is how many of the topic's subscriptions use this reply.
	subscriptionCount int

	requestLock requestLock
	// requests counts the requests that have begun. validRequest is the number of the one whose reply still holds,
	// or 0.
	requests, validRequest int
	// requestsBeforeGap counts the requests that began before a gap of the feed. It is 0 again once a later one is
	// answered.
	requestsBeforeGap int
	// wasUnused is set if the last clean-up found that nobody reads the target any more.
	wasUnused bool

	// members is set for a selection. The fields below it are for a single object.
	members *members
	// object is nil if there is none. It must not be changed.
	object client.Object
	// version is the newest that a reply or an event has shown. It is empty for no object.
	version string
	// changes counts the events that have outdated a reply.
	changes int
	// isJudging is set while a goroutine is about to read the object, to judge it for the owners.
	isJudging bool
}

// joinSharedReply has the target read from the direct source, and opens a feed that wakes the owner. options is nil
// for an object.
func (r *read) joinSharedReply(ctx context.Context, what target, options *client.ListOptions) (*sharedReply, error) {
	// The reply comes first, since it keeps the feed from ending.
	shared := r.kind.direct.joinReply(r.subscription, r.subscriber.reconcileOf(ctx), what, options)
	return shared, r.cover(ctx, r.kind.metadataFeeds, what.scope())
}

// leaveSharedReplyLocked ends the subscription's use of its reply. The reply is dropped with its last user.
func (sub *subscription) leaveSharedReplyLocked() {
	shared := sub.sharedReply
	if shared == nil {
		return
	}
	sub.sharedReply, sub.reconcile = nil, nil
	shared.subscriptionCount--
	if shared.subscriptionCount == 0 {
		delete(shared.direct.replies, shared.topic.target)
		if shared.members != nil {
			shared.direct.selections.remove(shared.members.indexEntries)
		}
	}
}

// subscriptionsLocked iterates over the subscriptions that use the reply.
func (shared *sharedReply) subscriptionsLocked(yield func(*subscription) bool) {
	for _, sub := range shared.topic.subscriptions {
		if sub.sharedReply == shared && !yield(sub) {
			return
		}
	}
}

// dropUnusedLocked frees the content if no owner's latest reconcile has read it. It does so only at the second
// call, since a reconcile may have been under way at the first.
func (shared *sharedReply) dropUnusedLocked() {
	isUnused := true
	for sub := range shared.subscriptionsLocked {
		isUnused = isUnused && sub.reconcile != sub.subscriber.reconcile.Load()
	}
	if isUnused && shared.wasUnused {
		shared.forgetContentLocked()
		for sub := range shared.subscriptionsLocked {
			if !sub.awaitsEventLocked() {
				sub.leaveSharedReplyLocked()
			}
		}
	}
	shared.wasUnused = isUnused
}

// forgetContentLocked outdates the reply, and frees its objects.
func (shared *sharedReply) forgetContentLocked() {
	shared.validRequest, shared.object = 0, nil
	if shared.members != nil {
		keys := map[client.ObjectKey]client.Object{} // Their events must still wake the owners.
		for key := range shared.members.corrections {
			keys[key] = nil
		}
		shared.members.corrections = keys
	}
}

// wakeOwnersLocked wakes the owners for a change that will not be judged. It spares reader, which may be nil, since
// that has seen the change.
func (shared *sharedReply) wakeOwnersLocked(reader *subscription) {
	shared.noteMissedEventsLocked()
	for sub := range shared.subscriptionsLocked {
		if sub != reader {
			shared.wakeUnjudgedLocked(sub)
		}
	}
}

func (shared *sharedReply) wakeUnjudgedLocked(sub *subscription) {
	if sub.tracker != nil {
		sub.tracker.unjudged++
	}
	shared.direct.kind.index.wakeOnceLocked(sub)
}

// freshness says how recent a reply must be.
type freshness int

const (
	// anyReply takes one that no event has outdated, even from before a gap of the feed.
	anyReply freshness = iota
	askedSinceGap
	askedNow
)

func (r *read) freshness(mustAsk bool) freshness {
	switch {
	case mustAsk:
		return askedNow
	case r.mayUseKnown:
		return anyReply
	}
	return askedSinceGap
}

// oldestRequestLocked returns the number of the oldest request whose reply will do.
func (shared *sharedReply) oldestRequestLocked(needed freshness) int {
	switch needed {
	case askedNow:
		return shared.requests + 1
	case askedSinceGap:
		return shared.requestsBeforeGap + 1
	}
	return 1
}

// acceptLatestRequestLocked makes the latest request's reply the valid one.
func (shared *sharedReply) acceptLatestRequestLocked() {
	shared.validRequest = shared.requests
	if shared.requests > shared.requestsBeforeGap {
		shared.requestsBeforeGap = 0
	}
}

// noteMissedEventsLocked marks the subscriptions if this change is the first since a gap, in which others may have
// gone unseen.
func (shared *sharedReply) noteMissedEventsLocked() {
	for sub := range shared.subscriptionsLocked {
		sub.missedEvents = sub.missedEvents || shared.requestsBeforeGap > 0
	}
}

// objectReply is the API server's object, or nil if there is none. The object must not be changed.
type objectReply struct {
	object client.Object
	// isFresh is set if the API server was asked after the read began.
	isFresh bool
	// isAheadOfEvents is set if the object has changed again since the last event.
	isAheadOfEvents bool
}

// getObject returns the shared object. It asks the API server if that is outdated, not fresh enough, or older than
// minVersion.
func (shared *sharedReply) getObject(
	ctx context.Context, reader *subscription, minVersion string, needed freshness,
) (reply objectReply, err error) {
	k := shared.direct.kind
	mu := &k.index.mu
	mu.Lock()
	if minVersion != "" && (shared.object == nil || !kube.AtLeast(shared.version, minVersion)) {
		needed = askedNow
	}
	earlier, oldest := shared.requests, shared.oldestRequestLocked(needed)
	isValid := shared.validRequest >= oldest
	reply.object = shared.object
	mu.Unlock()
	if isValid {
		return reply, nil
	}
	err = shared.requestLock.do(ctx, func(ctx context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		if shared.validRequest >= oldest {
			reply = objectReply{object: shared.object, isFresh: shared.validRequest > earlier}
			return nil
		}
		shared.requests++
		changes := shared.changes
		mu.Unlock()
		key := client.ObjectKey{Namespace: shared.topic.namespace, Name: shared.topic.text}
		obj, err := getOrNil(ctx, k.client, key, k.blank)
		mu.Lock()
		if err != nil {
			return err
		}
		version := ""
		if obj != nil {
			version = obj.GetResourceVersion()
		}
		reply = objectReply{object: obj, isFresh: true, isAheadOfEvents: kube.Older(shared.version, version)}
		// A reply is believed even if it is older than all before, as after etcd is restored.
		if shared.changes == changes || obj != nil && kube.AtLeast(version, shared.version) {
			if version != shared.version && shared.requests > 1 { // Its event will be ignored.
				shared.notifyOwnersLocked(reader)
			}
			shared.object, shared.version = obj, version
			shared.acceptLatestRequestLocked()
		}
		return nil
	})
	return reply, err
}

// objectChangedLocked takes in an event of the feed or the informer. Both may tell of the same change.
func (shared *sharedReply) objectChangedLocked(version string, isDeletion bool) {
	isKnownAbsent := shared.validRequest > 0 && shared.object == nil
	if isDeletion && isKnownAbsent || !isDeletion && kube.AtLeast(shared.version, version) {
		return
	}
	shared.validRequest, shared.object, shared.version = 0, nil, version
	if isDeletion {
		shared.version = ""
	}
	shared.changes++
	shared.notifyOwnersLocked(nil)
}

// notifyOwnersLocked wakes the owners for a change of the object, or has it judged for those that want only a new
// verdict. It spares reader, which may be nil.
func (shared *sharedReply) notifyOwnersLocked(reader *subscription) {
	shared.noteMissedEventsLocked()
	for sub := range shared.subscriptionsLocked {
		switch {
		case sub == reader:
		case !sub.wakesOnVerdictOnlyLocked():
			shared.wakeUnjudgedLocked(sub)
		case !shared.isJudging:
			shared.isJudging = true
			go shared.readAndJudge(shared.direct.kind.lifetime)
		}
	}
}

// wakesOnVerdictOnlyLocked reports whether the owner is spared a change that leaves its verdict. Breaks
// cannot be told that way, since a read may skip a version.
func (sub *subscription) wakesOnVerdictOnlyLocked() bool {
	t := sub.tracker
	return sub.armed && t != nil && t.detector != nil && t.VerdictOnly && !t.NoticeBreaks && !t.hasStoppedJudging
}

// readAndJudge reads the object, since an event of the feed has only metadata, and delivers it to the owners'
// trackers.
func (shared *sharedReply) readAndJudge(ctx context.Context) {
	k := shared.direct.kind
	k.index.mu.Lock()
	shared.isJudging = false
	k.index.mu.Unlock()
	reply, err := shared.getObject(ctx, nil, "", askedSinceGap)

	k.index.mu.Lock()
	defer k.index.mu.Unlock()
	if err != nil {
		shared.wakeOwnersLocked(nil)
		return
	}
	d := delivery{kind: k, current: reply.object}
	for sub := range shared.subscriptionsLocked {
		if sub.wakesOnVerdictOnlyLocked() {
			d.toSubscriptionLocked(sub)
		}
	}
	d.startJudging()
}
