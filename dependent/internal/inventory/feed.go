package inventory

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/internal/kube"
)

// watchSeconds is how long one watch request lasts, so that a dead connection is noticed.
const watchSeconds = 600

// retryAfter is how long a feed's failure stands, so that a thousand owners cost one attempt.
const retryAfter = time.Second

// A feed keeps a store up to date, with one list and the watch that follows it.
type feed struct {
	kube   *kube.Client
	labels Labels
	// changed is [Inventory.Changed].
	changed   func(owner types.UID, kind kinds.Kind, old, current client.Object)
	kind      kinds.Kind
	namespace string
	stop      context.CancelFunc

	store *store
	// synced is closed once the store is filled, or err is set.
	synced chan struct{}
	err    error
}

func (f *feed) awaitSync(ctx context.Context) error {
	select {
	case <-f.synced:
		return f.err
	default:
	}
	select {
	case <-f.synced:
		return f.err
	case <-ctx.Done():
		return fmt.Errorf("the API server did not answer: %w", context.Cause(ctx))
	}
}

// stopOnceSynced fails no pass that is waiting for the feed.
func (f *feed) stopOnceSynced() {
	go func() {
		<-f.synced
		f.stop()
	}()
}

// sync fills the store and opens the watch.
func (f *feed) sync(ctx context.Context) (events watch.Interface, err error) {
	defer func() {
		f.err = err
		close(f.synced)
	}()
	items, version, err := list(ctx, f.kube, f.kind, f.namespace, client.HasLabels{f.labels.Owner})
	if err != nil {
		return nil, f.explain(err)
	}
	f.store.fill(items, version)
	giveUp := time.AfterFunc(kube.RequestTimeout, f.stop)
	defer giveUp.Stop()
	if events, err = f.watch(ctx, version); err != nil {
		return nil, f.explain(fmt.Errorf("watching %s: %w", f.kind.GVK.GroupKind(), err))
	}
	return events, nil
}

// explain adds the fix to a refusal.
func (f *feed) explain(err error) error {
	refusal, _ := errors.AsType[*apierrors.StatusError](err)
	switch kind := f.kind.GVK.GroupKind(); {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("grant the operator get, list and watch on %s: %w", kind, refusal)
	case apierrors.IsMethodNotSupported(err):
		return fmt.Errorf("%s cannot be watched: give the step the mode Reschedule or Poll: %w", kind, refusal)
	}
	return err
}

func (f *feed) watch(ctx context.Context, version string) (watch.Interface, error) {
	cluster := f.kube.Cluster()
	api, err := client.NewWithWatch(cluster.GetConfig(),
		client.Options{HTTPClient: cluster.GetHTTPClient(), Scheme: cluster.GetScheme(), Mapper: cluster.GetRESTMapper()})
	if err != nil {
		return nil, err
	}
	blank, err := f.kube.BlankList(f.kind.Blank(), f.kind.GVK)
	if err != nil {
		return nil, err
	}
	from := &metav1.ListOptions{
		ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchSeconds)),
	}
	return api.Watch(ctx, blank, &client.ListOptions{Namespace: f.namespace, Raw: from}, client.HasLabels{f.labels.Owner})
}

// follow returns once the watch has failed, or ended as soon as it began.
func (f *feed) follow(ctx context.Context, events watch.Interface) {
	for {
		began := time.Now()
		if !f.drain(ctx, events) || time.Since(began) < retryAfter {
			return
		}
		var err error
		if events, err = f.watch(ctx, f.store.version()); err != nil {
			return
		}
	}
}

// drain reports whether the watch has ended with no error.
func (f *feed) drain(ctx context.Context, events watch.Interface) bool {
	defer events.Stop()
	for event := range events.ResultChan() {
		obj, isObject := event.Object.(client.Object)
		if !isObject || event.Type == watch.Error {
			return false
		}
		obj.GetObjectKind().SetGroupVersionKind(f.kind.GVK)
		if event.Type == watch.Bookmark {
			f.store.advance(obj.GetResourceVersion())
			continue
		}
		isGone := event.Type == watch.Deleted
		old, current := f.store.takeEvent(obj, isGone), obj
		if isGone {
			old, current = obj, nil
		}
		for _, owner := range f.labels.ownersOf(obj, old) {
			f.changed(owner, f.kind, old, current)
		}
	}
	return ctx.Err() == nil
}

// list asks the API server, and also returns the resourceVersion of its answer.
func list(
	ctx context.Context, api *kube.Client, kind kinds.Kind, namespace string, selector client.ListOption,
) ([]client.Object, string, error) {
	all, err := api.BlankList(kind.Blank(), kind.GVK)
	if err != nil {
		return nil, "", err
	}
	if err := api.List(ctx, all, selector, client.InNamespace(namespace)); err != nil {
		return nil, "", fmt.Errorf("listing %s: %w", kind.GVK.GroupKind(), err)
	}
	var items []client.Object
	// Each item gets memory of its own, or one that is kept whole would keep the list alive.
	err = meta.EachListItemWithAlloc(all, func(item runtime.Object) error {
		items = append(items, item.(client.Object))
		return nil
	})
	return items, all.GetResourceVersion(), err
}
