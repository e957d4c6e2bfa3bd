package watch

import (
	"context"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/feed"
	"github.com/kubewait/kubewait/internal/kube"
)

type kindKey struct {
	client         *kube.Client
	representation kube.Representation
}

// kind has the two sources of one kind in one cluster. Typed, unstructured and metadata-only
// objects are kept apart: only the informer that is read has stored a change when it reports it.
type kind struct {
	client    *kube.Client
	index     *Index
	gvk       schema.GroupVersionKind
	blank     client.Object
	blankList client.ObjectList

	isNamespaced, isRemote bool
	// isSecret keeps the kind out of the cache, except for a selection that only the cache can evaluate.
	isSecret bool
	// isUncached is set by WithoutCache, or if the manager's client does not cache the kind.
	isUncached atomic.Bool

	// lifetime ends the handler, and the kind's share in the feeds.
	lifetime context.Context
	end      context.CancelFunc
	used     atomic.Bool // since the last clean-up

	// cached is nil until it has started, and after its informer has stopped.
	cached         atomic.Pointer[cached]
	cacheStartLock requestLock
	// accessFeeds show whether the cached source is kept up to date. metadataFeeds have the direct source's events.
	accessFeeds, metadataFeeds *feed.Group
	direct                     direct

	// reported has the versions that the informer has lately reported, while there are selections.
	reported recentVersions

	// The index's lock guards these.
	topics     map[target]*topic
	selections selectorIndex[*topic]
}

func newKind(ctx context.Context, c *kube.Client, obj client.Object, index *Index) (k *kind, err error) {
	k = &kind{
		client: c, index: index, blank: kube.Blank(obj), cacheStartLock: newRequestLock(),
		topics: map[target]*topic{}, selections: selectorIndex[*topic]{},
	}
	if k.gvk, err = c.GVK(obj); err != nil {
		return nil, err
	}
	if k.blankList, err = c.BlankList(obj, k.gvk); err != nil {
		return nil, err
	}
	k.isNamespaced, err = c.IsNamespaced(ctx, k.gvk)
	return k, err
}

// start makes the kind a listener of the cluster's feeds. No feed is opened until a read needs one.
func (k *kind) start(lifetime context.Context) {
	k.lifetime, k.end = context.WithCancel(lifetime)
	k.direct = direct{
		kind: k, replies: map[target]*sharedReply{}, selections: selectorIndex[*sharedReply]{},
		listing: map[*sharedReply]bool{},
	}
	k.accessFeeds = feed.Join(k.lifetime, k.client, k.gvk, feed.NoEvents, accessListener{k})
	k.metadataFeeds = feed.Join(k.lifetime, k.client, k.gvk, feed.Metadata, &k.direct)
}

// wake wakes the owners that read something of the scope from the direct source, or else from the cached one.
func (k *kind) wake(scope feed.Scope, whom feed.Audience, isDirect bool) {
	k.index.mu.Lock()
	defer k.index.mu.Unlock()
	for _, t := range k.topics {
		if !t.overlaps(scope) {
			continue
		}
		for _, sub := range t.subscriptions {
			// A subject that is met may be yet to become stable.
			isSettled := sub.last == readMet && (sub.tracker == nil || !sub.tracker.NoticeBreaks)
			if (sub.sharedReply != nil) == isDirect && (whom == feed.Everybody || !isSettled) {
				k.index.wakeOnceLocked(sub)
			}
		}
	}
}

// list returns the API server's objects, and the resourceVersion of their list.
func (k *kind) list(
	ctx context.Context, options client.ListOptions,
) (items []client.Object, version string, err error) {
	list := kube.Blank(k.blankList)
	if err := k.client.List(ctx, list, &options); err != nil {
		return nil, "", err
	}
	items, err = kube.Items(list)
	return items, list.GetResourceVersion(), err
}

func (k *kind) dropUnused() {
	k.reported.expire()
	if c := k.cached.Load(); c != nil {
		c.dropUnused()
	}
	k.index.mu.Lock()
	defer k.index.mu.Unlock()
	k.direct.dropUnusedLocked()
}

// isIdle reports whether no owner waits for an event, and no source is starting.
func (k *kind) isIdle() bool {
	k.index.mu.Lock()
	defer k.index.mu.Unlock()
	for _, t := range k.topics {
		if slices.ContainsFunc(t.subscriptions, (*subscription).awaitsEventLocked) {
			return false
		}
	}
	return !k.cacheStartLock.isHeld()
}
