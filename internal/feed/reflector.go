package feed

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

const (
	pageSize = 500
	// refusalWithin is how long a new watch is given to be refused. It counts as begun after that, since a
	// proxy may hold back the headers of a good one until its first event.
	refusalWithin = 500 * time.Millisecond
)

// errHidden is what the Reflector gets in place of a request's error. It would retry some errors by itself, where
// no reader sees them.
var errHidden = errors.New("a request has failed")

// A reflector connects client-go's Reflector to a feed. It is that Reflector's source and its store.
// Only the feed's goroutine uses it, and the Reflector on its behalf.
type reflector struct {
	feed *feed
	// listed has the last list, until its watch has begun.
	listed *list
	// version is that of the last event.
	version string
	// cause is why the Reflector has returned. It is nil if a watch has ended with an error or at once.
	cause error
	// wasHealthy is set when the first watch has begun, or a later one has lasted for healthyAfter. The next
	// failure is then retried at once, and reported to nobody. hasWatched is set from the first watch on.
	wasHealthy, hasWatched bool
}

// list is the result of a list request: the objects, and the resourceVersion to watch from.
type list struct {
	objects []client.Object
	version string
}

// listAndWatch lists the scope and then watches it. It returns when the watch cannot be resumed, with the cause.
func (r *reflector) listAndWatch(ctx context.Context) error {
	requests := &cache.ListWatch{ListWithContextFunc: r.list, WatchFuncWithContext: r.watch}
	inner := cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(requests, r), nil, r,
		cache.ReflectorOptions{Name: "kubewait"})
	inner.WatchListPageSize = pageSize
	r.cause = nil
	_ = inner.ListAndWatchWithContext(logr.NewContext(ctx, logr.Discard()))
	r.listed = nil
	if ctx.Err() != nil { // A list may still be under way.
		return ctx.Err()
	}
	return r.cause
}

// IsWatchListSemanticsUnSupported has the Reflector list in pages, each with a timeout, and not through a watch.
func (*reflector) IsWatchListSemanticsUnSupported() bool { return true }

func (r *reflector) list(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
	list, err := r.feed.group.source.page(ctx, r.feed.scope, page)
	if err != nil {
		return nil, r.hideError(err)
	}
	return list, nil
}

// hideError keeps a request's error for listAndWatch to return, and gives the Reflector errHidden.
func (r *reflector) hideError(cause error) error {
	r.cause = cause
	return errHidden
}

// watch opens the watch that follows a list, or resumes one that has ended.
func (r *reflector) watch(ctx context.Context, from metav1.ListOptions) (watch.Interface, error) {
	f := r.feed
	if r.listed == nil {
		current, err := f.group.source.currentVersion(ctx, f.scope)
		// After etcd is restored from a snapshot, a watch from a version that it has yet to reach is silent.
		if err == nil && kube.Older(current, from.ResourceVersion) {
			err = apierrors.NewResourceExpired("the API server has gone back to an earlier state")
		}
		if err != nil {
			return nil, r.hideError(err)
		}
	}
	// The API server ends the watch, unless the connection is dead.
	ctx, cancel := context.WithTimeout(ctx, time.Duration(*from.TimeoutSeconds)*time.Second+kube.RequestTimeout)
	began := time.Now()
	ended := func() {
		cancel()
		r.wasHealthy = r.wasHealthy || time.Since(began) >= healthyAfter
		f.disconnected()
	}
	events, err := r.open(ctx, from)
	if err != nil {
		ended()
		return nil, r.hideError(err)
	}
	return endingWatch{events, ended}, nil
}

// open sends the watch request. It marks the feed as connected once that is answered, or has not been refused
// within refusalWithin.
func (r *reflector) open(ctx context.Context, from metav1.ListOptions) (events watch.Interface, err error) {
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		events, err = r.feed.group.source.watch(ctx, r.feed.scope, from)
	}()
	select {
	case <-answered:
		if err != nil {
			return nil, err
		}
	case <-time.After(refusalWithin):
	}
	r.feed.connected(r.listed)
	r.listed, r.wasHealthy, r.hasWatched = nil, r.wasHealthy || !r.hasWatched, true
	<-answered
	return events, err
}

// endingWatch is a watch that calls ended when the Reflector stops it.
type endingWatch struct {
	watch.Interface
	ended func()
}

func (w endingWatch) Stop() {
	w.Interface.Stop()
	w.ended()
}

// Replace implements cache.ReflectorStore.
func (r *reflector) Replace(items []any, version string) error {
	r.listed = &list{objects: make([]client.Object, len(items)), version: version}
	for i, item := range items {
		r.listed.objects[i] = item.(client.Object)
	}
	return nil
}

// Add implements cache.ReflectorStore.
func (r *reflector) Add(obj any) error { return r.changed(watch.Added, obj.(client.Object)) }

// Update implements cache.ReflectorStore.
func (r *reflector) Update(obj any) error { return r.changed(watch.Modified, obj.(client.Object)) }

// Delete implements cache.ReflectorStore.
func (r *reflector) Delete(obj any) error { return r.changed(watch.Deleted, obj.(client.Object)) }

// Resync implements cache.ReflectorStore.
func (*reflector) Resync() error { return nil }

// UpdateResourceVersion implements cache.ResourceVersionUpdater. A version that no event had is a bookmark's.
func (r *reflector) UpdateResourceVersion(version string) {
	if version != r.version {
		_ = r.changed(watch.Bookmark, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}})
	}
}

// changed passes one event to the group's listeners.
func (r *reflector) changed(what watch.EventType, obj client.Object) error {
	r.version = obj.GetResourceVersion()
	r.feed.group.notify(func(l Listener) { l.Changed(r.feed.scope, what, obj) })
	return nil
}
