package kube

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/watch"
)

// Reader reads for one owner. With a Subscriber, it registers first and reads second, so
// the next change to what it has read wakes the owner.
type Reader struct {
	Client *Client
	// Watches is nil under NewForClient.
	Watches *Watches
	// Subscriber is nil for a Reader that only asks the API server.
	Subscriber *watch.Subscriber
}

// In returns the Reader for another cluster, whose value must be comparable. That
// cluster's cache serves only for events: a cache cannot say that it is out of reach.
func (r Reader) In(c cluster.Cluster) Reader {
	if r.Watches == nil {
		r.Client = &Client{reader: c.GetAPIReader(), client: c.GetClient()}
	} else {
		r.Client = r.Watches.ClientFor(c)
	}
	return r
}

// IsWatching reports whether reads have the owner woken.
func (r Reader) IsWatching() bool { return r.Watches != nil && r.Subscriber != nil }

func (r Reader) isRemote() bool { return r.Client != r.Watches.home }

// seesWholeEvents reports whether the source's events hold objects as the API server
// does, so that they can be judged. Another cluster's cache is never compared.
func (r Reader) seesWholeEvents(s *source) bool {
	return !s.ownWatch && !s.trust.transforms.Load() && !r.isRemote()
}

// Get implements client.Reader. It shows nothing older than the resourceVersion that
// obj comes in with, and confirms an absence only if obj has one. It takes
// client.UnsafeDisableDeepCopy.
func (r Reader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	read := ObjectRead{Reader: r, Key: key, Into: obj}
	if err := read.Do(ctx, opts...); err != nil {
		return err
	}
	return read.notFound
}

// GetVerdict is Get followed by judge, which is given nil for an absent object. Only an
// event that changes the verdict's State wakes the owner; a changed Message does so
// within 30 s. judge must be pure, as it also runs outside the reconcile. The name
// tells the owner's verdict-only reads of one object apart.
func (r Reader) GetVerdict(ctx context.Context, name string, key client.ObjectKey, obj client.Object,
	judge func(client.Object) condition.Verdict, opts ...client.GetOption) (condition.Verdict, error) {
	read := ObjectRead{Reader: r, Key: key, Into: obj, Tracker: &watch.Tracker{Name: name, VerdictOnly: true}}
	defer read.Tracker.Abandon()
	if err := read.Do(ctx, opts...); err != nil {
		return condition.Verdict{}, err
	}
	verdict := judge(read.Object())
	read.Judged(watch.Condition{Evaluate: judge}, verdict)
	return verdict, nil
}

// List implements client.Reader.
func (r Reader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	read := ListRead{Reader: r, Into: list, Options: *(&client.ListOptions{}).ApplyOptions(opts)}
	return read.Do(ctx)
}

// standInForSync arms a timer while an informer has not synced, since an object that is
// deleted before then causes no event. An informer that may list only a part of its kind
// syncs only if the cache is limited to that part.
func (r Reader) standInForSync(s *source, f *feed) error {
	r.Watches.wake(r.Subscriber.Key, recheckIn(f.started))
	if f.partial != nil {
		return fmt.Errorf("%w; if it is granted only in some namespaces, limit the manager's cache to them, "+
			"or name the kind in waitfor.WithoutCache", forbidden(s.gvk, watchVerbs, f.partial))
	}
	return nil
}

// guardAgainstStop wakes the owner if the feed stopped before its interest was armed.
func (r Reader) guardAgainstStop(f *feed) {
	if f.isStopped() {
		r.Watches.wake(r.Subscriber.Key, minRecheck)
	}
}
