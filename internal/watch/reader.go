package watch

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/feed"
	"github.com/kubewait/kubewait/internal/kube"
)

// Reader reads for one owner, from whichever source can answer. With a Subscriber, the next
// change to what it has read wakes the owner.
type Reader struct {
	Client *kube.Client
	// Watches is nil under NewForClient.
	Watches *Watches
	// Subscriber is nil for a Reader that only asks the API server.
	Subscriber *Subscriber
}

// Query is how a wait judges what is read. The zero Query only reads.
type Query struct {
	Condition condition.Condition
	// Name tells an owner's tracked reads of one object or selection apart.
	Name string
	WaitState
	Tracking
}

func (q *Query) evaluate(obj client.Object) condition.Verdict {
	if q.Condition == nil {
		return condition.Verdict{}
	}
	return q.Condition.Evaluate(obj)
}

// In returns the Reader for another cluster, whose value must be comparable.
func (r Reader) In(c cluster.Cluster) Reader {
	if r.Watches == nil {
		r.Client = kube.NewForReader(c.GetAPIReader(), c.GetClient())
	} else {
		r.Client = r.Watches.clientFor(c)
	}
	return r
}

// IsWatching reports whether reads have the owner woken.
func (r Reader) IsWatching() bool { return r.Watches != nil && r.Subscriber != nil }

// Get implements client.Reader. It shows nothing older than the resourceVersion that obj has.
func (r Reader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	read, err := r.Object(ctx, key, obj, Query{})
	if err == nil && !read.Exists {
		gvk, _ := r.Client.GVK(obj)
		return apierrors.NewNotFound(schema.GroupResource{Group: gvk.Group, Resource: gvk.Kind}, key.Name)
	}
	return err
}

// List implements client.Reader.
func (r Reader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	_, err := r.Selection(ctx, list, Selection{Options: *(&client.ListOptions{}).ApplyOptions(opts)}, Query{})
	return err
}

// read is what the reads of an object and of a selection have in common.
type read struct {
	kind    *kind
	query   Query
	tracker *tracker
	renewal
	// cache is nil if the manager's cache cannot be used.
	cache *cached
	// comparisonFailed is set if a comparison with the API server was due and failed. The next read makes up for
	// it.
	comparisonFailed bool
	// mayUseKnown is set while the read may go by what was known before a break. feed is the state of its feed.
	mayUseKnown bool
	feed        feed.State
	// missedEvents is taken over from the subscription when the read ends.
	missedEvents bool
}

// register arms the owner for the target's next change. selector is nil for an object.
func (r *read) register(s *Subscriber, what target, selector labels.Selector) {
	r.renewal = r.kind.index.register(s, r.kind, what, selector, r.tracker)
	// A read with no condition is the author's own, who gets what an informer would show.
	r.mayUseKnown = r.query.IsMet && r.last != notRead || r.query.Condition == nil
}

// cover opens a feed for the scope if none has it, and notes that feed's state. A broken feed is an error, unless
// the read may use what was known.
func (r *read) cover(ctx context.Context, feeds *feed.Group, within feed.Scope) error {
	coverage, err := feeds.Cover(ctx, within, r.mayUseKnown)
	r.feed = coverage.State
	return err
}

// mustReadAgain reports whether the read has relied on a broken feed, and found the subject unmet. Only a met wait
// may rely on one.
func (r *read) mustReadAgain(isMet bool) bool {
	isUnsettled := r.feed >= feed.Broken && !isMet && r.query.Condition != nil
	r.mayUseKnown = r.mayUseKnown && !isUnsettled
	return isUnsettled
}

// failed marks the subject as unmet, so that the owner is woken when a broken feed is back. It returns err.
func (r *read) failed(err error) error {
	r.kind.index.mu.Lock()
	defer r.kind.index.mu.Unlock()
	if r.subscription.last == readMet {
		r.subscription.last = readUnmet
	}
	return err
}

// sawBreak reports whether the subject may have been unmet since the owner's last read. What a gap may have hidden
// counts only against a wait that is yet to be met.
func (r *read) sawBreak() bool { return r.replaced.hasSeenBreak() || r.missedEvents && !r.query.IsMet }

// confirmation returns what a verdict from memory needs of the API server. It adds the read's facts to the
// caller's.
func (r *read) confirmation(s verdictFacts) confirmation {
	if r.query.Condition == nil && !r.kind.isRemote && r.feed != feed.Overdue {
		return noConfirmation
	}
	s.WaitState, s.last, s.isRemote = r.query.WaitState, r.last, r.kind.isRemote
	s.feed, s.mayUseKnown = r.feed, r.mayUseKnown
	return s.neededConfirmation()
}

// verdictStands reports whether the verdict stands although its confirmation failed with err.
func (r *read) verdictStands(need confirmation, isMet bool, err error) bool {
	switch {
	case kube.IsMissingKind(err):
		return false
	case need != comparison: // The feed would have told of a change, unless its cluster is out of reach.
		return isMet && r.mayUseKnown && r.feed != feed.Overdue && !r.kind.isRemote
	}
	r.comparisonFailed = !apierrors.IsForbidden(err)
	return true
}

// end notes the read's result in the subscription, and starts its tracker. detector is nil if events cannot be
// judged.
func (r *read) end(isMet bool, detector changeDetector) {
	last := readUnmet
	if isMet {
		last = readMet
	}
	if r.comparisonFailed || r.query.Condition == nil {
		last = r.last
	}
	if last == r.last && r.tracker == nil {
		return
	}
	r.kind.index.mu.Lock()
	defer r.kind.index.mu.Unlock()
	r.subscription.last = last
	if r.tracker != nil {
		r.missedEvents, r.subscription.missedEvents = r.subscription.missedEvents, false
		r.tracker.startLocked(detector, isMet)
	}
}

// stopJudgingUnlessEnded has every event wake the owner if the read was cut short by an error or a panic. Defer it.
func (r *read) stopJudgingUnlessEnded() {
	if r.tracker == nil {
		return
	}
	r.kind.index.mu.Lock()
	defer r.kind.index.mu.Unlock()
	if r.tracker.detector == nil {
		r.tracker.stopJudgingLocked()
	}
}
