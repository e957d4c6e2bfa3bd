package watch

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// answer is what the API server has said of a target, for as long as no event outdates that.
// All who read the target from the direct source share it. The index's lock guards it.
type answer struct {
	direct *direct
	topic  *topic
	// followed counts the topic's interests that have this answer.
	followed int

	asking turn
	// requests counts those that have begun. answeredBy is the number of the one whose reply
	// still holds, or 0.
	requests, answeredBy int
	// beforeGap counts those that began before a gap of the feed, until a later one is answered. It is 0 otherwise.
	beforeGap int
	// wasUnwanted is set if the last sweep found that nobody reads the target any more.
	wasUnwanted bool

	// members is nil for an object, and the rest is for an object alone.
	members *members
	// object is nil if there is none. It must not be changed.
	object client.Object
	// version is the newest that a reply or an event has shown. It is empty for no object.
	version string
	// changes counts the events that have outdated a reply.
	changes int
	// isJudging is set while a goroutine reads the object for its followers' judges.
	isJudging bool
}

// follow has the direct source answer for the target, and wake the owner. options is nil for an object.
func (r *read) follow(ctx context.Context, what target, options *client.ListOptions) (*answer, error) {
	// The answer comes first, since it keeps the feed from ending.
	a := r.kind.direct.answerFor(r.interest, r.subscriber.reconcileOf(ctx), what, options)
	return a, r.cover(ctx, r.kind.events, what.scope())
}

// unfollow drops the answer with its last follower. It is called with the index's lock held.
func (in *interest) unfollow() {
	a := in.answer
	if a == nil {
		return
	}
	in.answer, in.reconcile = nil, nil
	a.followed--
	if a.followed == 0 {
		delete(a.direct.answers, a.topic.target)
		if a.members != nil {
			a.direct.selections.unlink(a.members.links)
		}
	}
}

// followers is an iterator.
func (a *answer) followers(yield func(*interest) bool) {
	for _, in := range a.topic.interests {
		if in.answer == a && !yield(in) {
			return
		}
	}
}

// sweep lets go of what the latest reconciles of the followers have not read. One of those
// may have been under way at the last sweep.
func (a *answer) sweep() {
	isUnwanted := true
	for in := range a.followers {
		isUnwanted = isUnwanted && in.reconcile != in.subscriber.reconcile.Load()
	}
	if isUnwanted && a.wasUnwanted {
		a.forgetContent()
		for in := range a.followers {
			if !in.isAwaited() {
				in.unfollow()
			}
		}
	}
	a.wasUnwanted = isUnwanted
}

func (a *answer) forgetContent() {
	a.answeredBy, a.object = 0, nil
	if a.members != nil {
		keys := map[client.ObjectKey]client.Object{} // Their events must still wake the followers.
		for key := range a.members.corrections {
			keys[key] = nil
		}
		a.members.corrections = keys
	}
}

// wakeFollowers is for a change that no judge will see. reader, which may be nil, has seen it.
func (a *answer) wakeFollowers(reader *interest) {
	a.noteMissedEvents()
	for in := range a.followers {
		if in != reader {
			a.wakeUnjudged(in)
		}
	}
}

func (a *answer) wakeUnjudged(in *interest) {
	if in.tracker != nil {
		in.tracker.unjudged++
	}
	a.direct.kind.index.fire(in)
}

// freshness says how recent an answer must be.
type freshness int

const (
	// anyAnswer takes one that no event has outdated, even from before a gap of the feed.
	anyAnswer freshness = iota
	askedSinceGap
	askedNow
)

func (r *read) freshness(mustAsk bool) freshness {
	switch {
	case mustAsk:
		return askedNow
	case r.isSettled:
		return anyAnswer
	}
	return askedSinceGap
}

// oldestRequest returns the number of the oldest request whose reply will do.
func (a *answer) oldestRequest(needed freshness) int {
	switch needed {
	case askedNow:
		return a.requests + 1
	case askedSinceGap:
		return a.beforeGap + 1
	}
	return 1
}

// accept makes the reply to the latest request the answer.
func (a *answer) accept() {
	a.answeredBy = a.requests
	if a.requests > a.beforeGap {
		a.beforeGap = 0
	}
}

// noteMissedEvents is called for each change. If that is the first since a gap, others may have gone unseen.
func (a *answer) noteMissedEvents() {
	for in := range a.followers {
		in.missedEvents = in.missedEvents || a.beforeGap > 0
	}
}

// objectReply has an object that must not be changed, or nil if there is none.
type objectReply struct {
	object client.Object
	// isFresh is set if the API server was asked after the read began.
	isFresh bool
	// isAheadOfEvents is set if the object has changed again since the last event.
	isAheadOfEvents bool
}

// getObject asks the API server if the answer is outdated, not fresh enough, or older than floor.
func (a *answer) getObject(
	ctx context.Context, reader *interest, floor string, needed freshness,
) (reply objectReply, err error) {
	k := a.direct.kind
	mu := &k.index.mu
	mu.Lock()
	if floor != "" && (a.object == nil || !kube.AtLeast(a.version, floor)) {
		needed = askedNow
	}
	earlier, oldest := a.requests, a.oldestRequest(needed)
	isAnswered := a.answeredBy >= oldest
	reply.object = a.object
	mu.Unlock()
	if isAnswered {
		return reply, nil
	}
	err = k.index.inTurn(ctx, &a.asking, func(ctx context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		if a.answeredBy >= oldest {
			reply = objectReply{object: a.object, isFresh: a.answeredBy > earlier}
			return nil
		}
		a.requests++
		changes := a.changes
		mu.Unlock()
		obj, err := getOrNil(ctx, k.client, client.ObjectKey{Namespace: a.topic.namespace, Name: a.topic.text}, k.blank)
		mu.Lock()
		if err != nil {
			return err
		}
		version := ""
		if obj != nil {
			version = obj.GetResourceVersion()
		}
		reply = objectReply{object: obj, isFresh: true, isAheadOfEvents: kube.Older(a.version, version)}
		// A reply is believed even if it is older than all before, as after etcd is restored.
		if a.changes == changes || obj != nil && kube.AtLeast(version, a.version) {
			if version != a.version && a.requests > 1 { // Its event will be no news.
				a.tellFollowers(reader)
			}
			a.object, a.version = obj, version
			a.accept()
		}
		return nil
	})
	return reply, err
}

// objectChanged takes in an event of the feed or the informer. Both may tell of the same change.
func (a *answer) objectChanged(version string, isDeletion bool) {
	isKnownAbsent := a.answeredBy > 0 && a.object == nil
	if isDeletion && isKnownAbsent || !isDeletion && kube.AtLeast(a.version, version) {
		return
	}
	a.answeredBy, a.object, a.version = 0, nil, version
	if isDeletion {
		a.version = ""
	}
	a.changes++
	a.tellFollowers(nil)
}

// tellFollowers wakes them for a change of the object, or has it judged for them. reader, which may be
// nil, has seen it.
func (a *answer) tellFollowers(reader *interest) {
	a.noteMissedEvents()
	for in := range a.followers {
		switch {
		case in == reader:
		case !in.wantsJudging():
			a.wakeUnjudged(in)
		case !a.isJudging:
			a.isJudging = true
			go a.judgeForFollowers(a.direct.kind.lifetime)
		}
	}
}

// wantsJudging reports whether the owner is spared a change that leaves its verdict. Breaks
// cannot be told that way, since a read may skip a version.
func (in *interest) wantsJudging() bool {
	t := in.tracker
	return in.armed && t != nil && t.judge != nil && t.VerdictOnly && !t.NoticeBreaks && !t.abandoned
}

// judgeForFollowers reads the object, since an event of the feed has only metadata.
func (a *answer) judgeForFollowers(ctx context.Context) {
	k := a.direct.kind
	k.index.mu.Lock()
	a.isJudging = false
	k.index.mu.Unlock()
	reply, err := a.getObject(ctx, nil, "", askedSinceGap)

	k.index.mu.Lock()
	defer k.index.mu.Unlock()
	if err != nil {
		a.wakeFollowers(nil)
		return
	}
	d := delivery{kind: k, current: reply.object}
	for in := range a.followers {
		if in.wantsJudging() {
			d.to(in)
		}
	}
	d.finish()
}
