package watch

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/feed"
	"github.com/kubewait/kubewait/internal/kube"
)

// ObjectResult is what was found of one object.
type ObjectResult struct {
	Exists  bool
	Verdict condition.Verdict
	// SawBreak is set, under NoticeBreaks, if it may have been unmet since the owner's last read.
	SawBreak bool
}

// Object reads the object into into, which it leaves as it is if there is none. It shows nothing
// older than the resourceVersion that into has, or than the API server has shown this owner.
func (r Reader) Object(ctx context.Context, key client.ObjectKey, into client.Object, q Query) (ObjectResult, error) {
	if !r.IsWatching() {
		obj, err := getOrNil(ctx, r.Client, key, into)
		if err != nil {
			return ObjectResult{}, err
		}
		return judged{obj, q.evaluate(obj)}.into(into), nil
	}
	k, err := r.Watches.kindOf(ctx, r.Client, into)
	if err != nil {
		return ObjectResult{}, err
	}
	if !k.isNamespaced {
		key.Namespace = ""
	}
	if err := kube.CheckKey(k.gvk.Kind, k.isNamespaced, key); err != nil {
		return ObjectResult{}, err
	}
	o := objectRead{
		read: read{kind: k, query: q, tracker: newTracker(&q)}, key: key, minVersion: into.GetResourceVersion(),
	}
	if !k.isSecret {
		if o.cache, err = k.openCache(ctx, o.scope()); err != nil {
			return ObjectResult{}, err
		}
	}
	o.register(r.Subscriber, target{key.Namespace, key.Name}, nil)
	defer o.stopJudgingUnlessEnded()
	mayReturnToCache := o.cache != nil && !o.cache.transforms.Load()
	if !o.cache.isUsable() {
		o.cache = nil
	}

	found, isCached, err := o.fromEitherSource(ctx)
	if err == nil && o.mustReadAgain(found.isMet()) {
		found, isCached, err = o.fromEitherSource(ctx)
	}
	if err != nil {
		return ObjectResult{}, o.failed(err)
	}
	var detector changeDetector
	// Only a read hands an object back to the cache, so until then its events must cause one.
	if o.tracker != nil && found.object != nil && (isCached || !mayReturnToCache) {
		detector = &objectDetector{condition: &o.tracker.condition, verdict: found.verdict, uid: found.object.GetUID()}
	}
	o.end(found.isMet(), detector)
	result := found.into(into)
	result.SawBreak = o.sawBreak()
	return result, nil
}

// judged is an object, or nil if there is none, with the verdict on it.
type judged struct {
	object  client.Object
	verdict condition.Verdict
}

func (j judged) isMet() bool { return j.verdict.State == condition.Met }

func (j judged) into(into client.Object) ObjectResult {
	if j.object != nil {
		kube.Assign(into, j.object)
	}
	return ObjectResult{Exists: j.object != nil, Verdict: j.verdict}
}

// objectRead is one read of one object.
type objectRead struct {
	read
	key client.ObjectKey
	// minVersion is the oldest resourceVersion that may be shown, or empty.
	minVersion string
	// isCacheWrong is set if the API server has just disagreed with the cache.
	isCacheWrong bool
}

func (o *objectRead) scope() feed.Scope { return feed.Scope(o.key) }

func (o *objectRead) fromEitherSource(ctx context.Context) (found judged, isCached bool, err error) {
	found, isCached, err = o.fromCache(ctx)
	if err != nil || isCached {
		return found, isCached, err
	}
	return o.fromServer(ctx)
}

// fromCache reads and judges the cached object, and confirms the verdict if it must. It reports false if the cache
// lacks the object or cannot be believed about it.
func (o *objectRead) fromCache(ctx context.Context) (found judged, ok bool, err error) {
	if o.cache == nil || o.isDirect {
		return judged{}, false, nil
	}
	obj, err := o.cache.get(ctx, o.key)
	if obj == nil || o.minVersion != "" && !kube.AtLeast(obj.GetResourceVersion(), o.minVersion) {
		return judged{}, false, err
	}
	found = judged{obj, o.query.evaluate(obj)}
	if err := o.cover(ctx, o.kind.accessFeeds, o.scope()); err != nil {
		return judged{}, false, err
	}
	changedSinceStart := o.last == notRead && !kube.AtLeast(o.cache.startVersion, obj.GetResourceVersion())
	need := o.confirmation(verdictFacts{isMet: found.isMet(), changedSinceStart: changedSinceStart})
	if need == noConfirmation {
		return found, true, nil
	}
	agrees, err := o.cache.confirm(ctx, obj, need)
	if err != nil && o.verdictStands(need, found.isMet(), err) {
		return found, true, nil
	}
	o.isCacheWrong = !agrees
	return found, agrees, err
}

// fromServer reads from the direct source. Once the cache holds the very same object, later reads go to the cache
// again, and it reports that. So the owner never sees the object go back in time.
func (o *objectRead) fromServer(ctx context.Context) (found judged, isCached bool, err error) {
	shared, err := o.joinSharedReply(ctx, target{o.key.Namespace, o.key.Name}, nil)
	if err != nil {
		return judged{}, false, err
	}
	reply, err := shared.getObject(ctx, o.subscription, o.minVersion, o.freshness(o.isCacheWrong))
	if err != nil {
		return judged{}, false, err
	}
	found = judged{object: copyOf(reply.object)}
	found.verdict = o.query.evaluate(found.object)
	// A shared reply is the API server's own and never goes back, so it can only be late.
	facts := verdictFacts{isMet: found.isMet(), dependsOnAbsence: found.object == nil}
	if !reply.isFresh && o.confirmation(facts) == ownRead {
		fresh, err := shared.getObject(ctx, o.subscription, "", askedNow)
		switch {
		case err == nil:
			reply, found.object = fresh, copyOf(fresh.object)
			found.verdict = o.query.evaluate(found.object)
		case !o.verdictStands(ownRead, found.isMet(), err):
			return judged{}, false, err
		}
	}
	isCached = reply.object != nil && o.cache != nil && o.cache.holdsSame(ctx, reply.object)
	if isCached {
		o.cache.noteComparison(reply.object, true)
	}

	o.kind.index.mu.Lock()
	defer o.kind.index.mu.Unlock()
	if isCached {
		o.leaveSharedReplyLocked()
	}
	if reply.isAheadOfEvents && o.replaced != nil {
		o.replaced.unjudged++
	}
	return found, isCached, nil
}

// getOrNil asks the API server for an object that is like another, and returns nil if there is none.
func getOrNil(ctx context.Context, c *kube.Client, key client.ObjectKey, like client.Object) (client.Object, error) {
	obj := kube.Blank(like)
	if err := c.Get(ctx, key, obj); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return obj, nil
}

func copyOf(obj client.Object) client.Object {
	if obj == nil {
		return nil
	}
	return obj.DeepCopyObject().(client.Object)
}
