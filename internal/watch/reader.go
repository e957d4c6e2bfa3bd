package watch

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/kubewait/kubewait/condition"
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
	Stakes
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
	registration
	// cache is nil if the manager's cache cannot be used.
	cache *cached
	// owesComparison is set if one was due and failed. The next read makes up for it.
	owesComparison bool
}

// confirmation is what a verdict from memory needs. s has what only the caller knows.
func (r *read) confirmation(s situation) confirmation {
	if r.query.Condition == nil && !r.kind.isRemote {
		return none
	}
	s.Stakes, s.last, s.isRemote = r.query.Stakes, r.last, r.kind.isRemote
	return s.needs()
}

// tolerate reports whether the verdict stands although its confirmation failed with err.
func (r *read) tolerate(need confirmation, err error) bool {
	if need != comparison || kube.IsMissingKind(err) {
		return false
	}
	r.owesComparison = !apierrors.IsForbidden(err)
	return true
}

// end keeps what the read came to. j is nil if events cannot be judged.
func (r *read) end(isMet bool, j judge) {
	last := readUnmet
	if isMet {
		last = readMet
	}
	if r.owesComparison || r.query.Condition == nil {
		last = r.last
	}
	if last == r.last && r.tracker == nil {
		return
	}
	r.kind.index.mu.Lock()
	defer r.kind.index.mu.Unlock()
	if r.interest.last = last; r.tracker != nil {
		r.tracker.start(j, isMet)
	}
}

// abandonUnlessEnded is deferred, so that events wake the owner after an error or a panic.
func (r *read) abandonUnlessEnded() {
	if r.tracker == nil {
		return
	}
	r.kind.index.mu.Lock()
	defer r.kind.index.mu.Unlock()
	if r.tracker.judge == nil {
		r.tracker.abandon()
	}
}
