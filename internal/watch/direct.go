package watch

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/feed"
)

// direct is the source that asks the API server, and keeps each reply until a feed of metadata outdates it. The
// index's lock guards it.
type direct struct {
	kind    *kind
	replies map[target]*sharedReply
	// selections finds the replies for selections by their selectors, and by the names of their corrections.
	selections selectorIndex[*sharedReply]
	// listing has the selections that are being listed, and so do not know their members.
	listing map[*sharedReply]bool
	// awaitingCache has the changes of members that the informer is left to report, and
	// deletedMeanwhile the versions at which objects were deleted while there are any.
	awaitingCache    []memberChange
	deletedMeanwhile recentVersions
}

// joinReply gives the subscription the target's shared reply, which it makes if there is none. options is nil for
// an object.
func (d *direct) joinReply(
	sub *subscription, reconcile *types.UID, what target, options *client.ListOptions,
) *sharedReply {
	d.kind.index.mu.Lock()
	defer d.kind.index.mu.Unlock()
	if sub.topic == nil { // The owner is gone, so nothing must be kept for it.
		return d.newReply(&topic{target: what}, options)
	}
	if sub.sharedReply == nil {
		if d.replies[what] == nil {
			d.replies[what] = d.newReply(sub.topic, options)
		}
		sub.sharedReply = d.replies[what]
		sub.sharedReply.subscriptionCount++
	}
	sub.reconcile = reconcile
	return sub.sharedReply
}

func (d *direct) newReply(t *topic, options *client.ListOptions) *sharedReply {
	shared := &sharedReply{direct: d, topic: t, requestLock: newRequestLock()}
	if options != nil {
		shared.members = &members{options: *options}
	}
	return shared
}

// Listed implements feed.Listener. Events may have been missed, so each reply is compared with a new one.
func (d *direct) Listed(scope feed.Scope, _ []client.Object, _ string) {
	d.kind.index.mu.Lock()
	defer d.kind.index.mu.Unlock()
	var unverified []*sharedReply
	for what, shared := range d.replies {
		if shared.requests == 0 || !scope.Covers(what.scope()) {
			continue
		}
		shared.requestsBeforeGap, unverified = shared.requests, append(unverified, shared)
		if shared.members != nil && shared.validRequest == 0 { // There is nothing to compare with.
			shared.wakeOwnersLocked(nil)
		}
	}
	go d.compare(d.kind.lifetime, unverified)
}

// compare asks for each reply again, which wakes its owners if it has changed. If the requests keep failing for
// feed.Grace, the owners are woken to make them.
func (d *direct) compare(ctx context.Context, unverified []*sharedReply) {
	began, nextPause := time.Now(), feed.Backoff()
	for len(unverified) > 0 && time.Since(began) < feed.Grace && ctx.Err() == nil {
		shared := unverified[0]
		unverified = unverified[1:]
		if d.askAgain(ctx, shared) == nil {
			nextPause = feed.Backoff()
			continue
		}
		unverified = append(unverified, shared)
		sleep(ctx, nextPause())
	}
	d.kind.index.mu.Lock()
	defer d.kind.index.mu.Unlock()
	for _, shared := range unverified {
		shared.forgetContentLocked()
		shared.wakeOwnersLocked(nil)
	}
}

// askAgain renews a reply from before a gap of the feed. It makes no request if a read has made one since, or if
// nobody uses the reply any more.
func (d *direct) askAgain(ctx context.Context, shared *sharedReply) (err error) {
	r := &read{kind: d.kind}
	d.kind.index.mu.Lock()
	isUnverified := shared.subscriptionCount > 0 && shared.requestsBeforeGap > 0
	if c := d.kind.cached.Load(); shared.members != nil && shared.members.usesCache && c.isUsable() {
		r.cache = c
	}
	d.kind.index.mu.Unlock()
	var inCache []client.Object
	switch {
	case !isUnverified:
		return nil
	case shared.members == nil:
		_, err = shared.getObject(ctx, nil, "", askedSinceGap)
		return err
	case r.cache != nil:
		inCache, err = r.cache.list(ctx, shared.members.options)
	}
	if err == nil {
		_, _, err = shared.listMembers(ctx, r, inCache, false)
	}
	return err
}

// Changed implements feed.Listener.
func (d *direct) Changed(_ feed.Scope, what apiwatch.EventType, obj client.Object) {
	if what == apiwatch.Bookmark {
		return
	}
	d.kind.index.mu.Lock()
	defer d.kind.index.mu.Unlock()
	key, version := client.ObjectKeyFromObject(obj), obj.GetResourceVersion()
	if shared := d.replies[target{key.Namespace, key.Name}]; shared != nil {
		shared.objectChangedLocked(version, what == apiwatch.Deleted)
	}
	d.notifySelectionsLocked(metadataEvent{key, version, obj.GetLabels(), what})
}

// Wake implements feed.Listener.
func (d *direct) Wake(scope feed.Scope, whom feed.Audience) { d.kind.wake(scope, whom, true) }

// Ended implements feed.Listener.
func (d *direct) Ended(scope feed.Scope) {
	d.kind.index.mu.Lock()
	defer d.kind.index.mu.Unlock()
	for what, shared := range d.replies {
		if scope.Covers(what.scope()) {
			shared.forgetContentLocked()
			shared.wakeOwnersLocked(nil)
		}
	}
}

// Uses implements feed.Listener.
func (d *direct) Uses(scope feed.Scope) bool {
	d.kind.index.mu.Lock()
	defer d.kind.index.mu.Unlock()
	for what := range d.replies {
		if scope.Covers(what.scope()) {
			return true
		}
	}
	return false
}

func (d *direct) dropUnusedLocked() {
	d.deletedMeanwhile.expire()
	for _, shared := range d.replies {
		shared.dropUnusedLocked()
	}
}
