package watch

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/feed"
)

// direct is the source that asks the API server, and keeps each answer until a feed of metadata
// outdates it. The index's lock guards it.
type direct struct {
	kind    *kind
	answers map[target]*answer
	// selections has their answers by their selectors, and by the names of their corrections.
	selections slots[*answer]
	// listing has the selections that are being listed, and so do not know their members.
	listing map[*answer]bool
	// awaitingCache has the changes of members that the informer is left to report, and
	// deletedMeanwhile the versions at which objects were deleted while there are any.
	awaitingCache    []memberChange
	deletedMeanwhile recentVersions
}

// answerFor makes the interest a follower of the target's answer. options is nil for an object.
func (d *direct) answerFor(in *interest, reconcile *types.UID, what target, options *client.ListOptions) *answer {
	d.kind.index.mu.Lock()
	defer d.kind.index.mu.Unlock()
	if in.topic == nil { // The owner is gone, so nothing must be kept for it.
		return d.newAnswer(&topic{target: what}, options)
	}
	if in.answer == nil {
		if d.answers[what] == nil {
			d.answers[what] = d.newAnswer(in.topic, options)
		}
		in.answer = d.answers[what]
		in.answer.followed++
	}
	in.reconcile = reconcile
	return in.answer
}

func (d *direct) newAnswer(t *topic, options *client.ListOptions) *answer {
	a := &answer{direct: d, topic: t}
	if options != nil {
		a.members = &members{options: *options}
	}
	return a
}

// Listed implements feed.Listener. Events may have been missed, so each answer is compared with a new one.
func (d *direct) Listed(scope feed.Scope, _ []client.Object, _ string) {
	d.kind.index.mu.Lock()
	defer d.kind.index.mu.Unlock()
	var doubted []*answer
	for what, a := range d.answers {
		if a.requests == 0 || !scope.Covers(what.scope()) {
			continue
		}
		a.beforeGap, doubted = a.requests, append(doubted, a)
		if a.members != nil && a.answeredBy == 0 { // There is nothing to compare with.
			a.wakeFollowers(nil)
		}
	}
	go d.compare(d.kind.lifetime, doubted)
}

// compare asks for each answer again, which wakes its followers if it has changed. What cannot be asked
// for within the grace is left to them.
func (d *direct) compare(ctx context.Context, doubted []*answer) {
	began, nextPause := time.Now(), feed.Backoff()
	for len(doubted) > 0 && time.Since(began) < feed.Grace && ctx.Err() == nil {
		a := doubted[0]
		doubted = doubted[1:]
		if d.askAgain(ctx, a) == nil {
			nextPause = feed.Backoff()
			continue
		}
		doubted = append(doubted, a)
		sleep(ctx, nextPause())
	}
	d.kind.index.mu.Lock()
	defer d.kind.index.mu.Unlock()
	for _, a := range doubted {
		a.forgetContent()
		a.wakeFollowers(nil)
	}
}

// askAgain makes no request if a read has made one since the gap, or if nobody follows the answer any more.
func (d *direct) askAgain(ctx context.Context, a *answer) (err error) {
	r := &read{kind: d.kind}
	d.kind.index.mu.Lock()
	isDoubted := a.followed > 0 && a.beforeGap > 0
	if c := d.kind.cached.Load(); a.members != nil && a.members.usesCache && c.isWhole() {
		r.cache = c
	}
	d.kind.index.mu.Unlock()
	var held []client.Object
	switch {
	case !isDoubted:
		return nil
	case a.members == nil:
		_, err = a.getObject(ctx, nil, "", askedSinceGap)
		return err
	case r.cache != nil:
		held, err = r.cache.list(ctx, a.members.options)
	}
	if err == nil {
		_, _, err = a.listMembers(ctx, r, held, false)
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
	if a := d.answers[target{key.Namespace, key.Name}]; a != nil {
		a.objectChanged(version, what == apiwatch.Deleted)
	}
	d.toSelections(metadataEvent{key, version, obj.GetLabels(), what})
}

// Wake implements feed.Listener.
func (d *direct) Wake(scope feed.Scope, whom feed.Audience) { d.kind.wake(scope, whom, true) }

// Ended implements feed.Listener.
func (d *direct) Ended(scope feed.Scope) {
	d.kind.index.mu.Lock()
	defer d.kind.index.mu.Unlock()
	for what, a := range d.answers {
		if scope.Covers(what.scope()) {
			a.forgetContent()
			a.wakeFollowers(nil)
		}
	}
}

// Uses implements feed.Listener.
func (d *direct) Uses(scope feed.Scope) bool {
	d.kind.index.mu.Lock()
	defer d.kind.index.mu.Unlock()
	for what := range d.answers {
		if scope.Covers(what.scope()) {
			return true
		}
	}
	return false
}

func (d *direct) sweepLocked() {
	d.deletedMeanwhile.sweep()
	for _, a := range d.answers {
		a.sweep()
	}
}
