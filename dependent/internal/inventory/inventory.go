// Package inventory is a workflow's own cache. It has the objects that have the workflow's owner
// label and no others, whole, and finds them by their owner. It shows the workflow's own writes at once.
//
// A pass reads it through a [View].
package inventory

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/internal/kube"
)

const (
	// AllNamespaces stands for the whole cluster, and for the scope of a kind that has no namespaces.
	AllNamespaces = ""

	// singleNamespaces is how many are watched singly before all are tried at once. An operator
	// that serves one namespace thus keeps nothing from the others.
	singleNamespaces = 2
)

// Inventory is the cache of one workflow. Set its fields before the first use. It is safe for concurrent use.
type Inventory struct {
	Kube   *kube.Client
	Labels Labels
	// Lifetime returns the context of the running controller. While that is nil, nothing is cached.
	Lifetime func() context.Context
	// Changed is told of each event of an owner's object, and must not block. old is nil for
	// an object that is new or was just written, and current for one that has gone.
	Changed func(owner types.UID, kind kinds.Kind, old, current client.Object)
	// Interrupted is told of each owner that may miss events until it reads again.
	Interrupted func(owner types.UID)

	mu    sync.Mutex
	feeds map[kinds.Kind]*kindFeeds
}

// kindFeeds are the feeds of one kind.
type kindFeeds struct {
	byNamespace map[string]*feed
	// isNamespacedOnly is set once a list of all namespaces has been forbidden.
	isNamespacedOnly bool
}

func (v *Inventory) isRunning() bool { return v.Kube.Cluster() != nil && v.Lifetime() != nil }

// feedFor returns a synced feed that covers the namespace.
func (v *Inventory) feedFor(ctx context.Context, kind kinds.Kind, namespace string) (*feed, error) {
	f := v.choose(kind, namespace)
	err := f.awaitSync(ctx)
	if apierrors.IsForbidden(err) && f.namespace != namespace {
		v.mu.Lock()
		v.feeds[kind].isNamespacedOnly = true
		v.mu.Unlock()
		return v.feedFor(ctx, kind, namespace)
	}
	return f, err
}

// choose starts a feed if none covers the namespace.
func (v *Inventory) choose(kind kinds.Kind, namespace string) *feed {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.feeds == nil {
		v.feeds = map[kinds.Kind]*kindFeeds{}
	}
	all := v.feeds[kind]
	if all == nil {
		all = &kindFeeds{byNamespace: map[string]*feed{}}
		v.feeds[kind] = all
	}
	if f := all.covering(namespace); f != nil {
		return f
	}
	if !all.isNamespacedOnly && len(all.byNamespace) >= singleNamespaces {
		namespace = AllNamespaces
	}
	ctx, stop := context.WithCancel(v.Lifetime())
	f := &feed{
		kube: v.Kube, labels: v.Labels, changed: v.Changed, kind: kind, namespace: namespace,
		stop: stop, store: newStore(kind, v.Labels), synced: make(chan struct{}),
	}
	all.byNamespace[namespace] = f
	go v.run(ctx, all, f)
	return f
}

func (f *kindFeeds) covering(namespace string) *feed {
	if whole := f.byNamespace[AllNamespaces]; whole != nil && (!f.isNamespacedOnly || namespace == AllNamespaces) {
		return whole
	}
	return f.byNamespace[namespace]
}

// run lasts as long as the feed. Nothing retries in the background: the next pass starts a new
// feed, and so is the one to report why that fails.
func (v *Inventory) run(ctx context.Context, all *kindFeeds, f *feed) {
	defer f.stop()
	events, err := f.sync(ctx)
	if err != nil {
		select {
		case <-ctx.Done():
		case <-time.After(retryAfter):
		}
		v.forget(all, f)
		return
	}
	if f.namespace == AllNamespaces {
		v.stopSingleNamespaces(all)
	}
	f.follow(ctx, events)
	v.forget(all, f)
	for _, owner := range f.store.owners() {
		v.Interrupted(owner)
	}
}

func (v *Inventory) stopSingleNamespaces(all *kindFeeds) {
	v.mu.Lock()
	defer v.mu.Unlock()
	all.isNamespacedOnly = false
	for namespace, f := range all.byNamespace {
		if namespace != AllNamespaces {
			f.stopOnceSynced()
		}
	}
}

func (v *Inventory) forget(all *kindFeeds, f *feed) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(all.byNamespace, f.namespace)
}

// running returns the feeds that have the namespace's objects, or soon will. It starts none.
func (v *Inventory) running(kind kinds.Kind, namespace string) (found []*feed) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if all := v.feeds[kind]; all != nil {
		for _, f := range []*feed{all.byNamespace[namespace], all.byNamespace[AllNamespaces]} {
			if f != nil && (len(found) == 0 || found[0] != f) {
				found = append(found, f)
			}
		}
	}
	return found
}
