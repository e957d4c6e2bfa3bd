package feed

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

const (
	// Grace is how long after a break a settled reader may go on from what it knows.
	Grace = 2 * time.Minute
	// singleNamespaces is how many namespaces get a feed of their own before one for the whole cluster is tried.
	// An operator that serves one namespace thus hears nothing from the others.
	singleNamespaces = 2
	// informerPause is the longest that client-go's informers wait before they try again.
	informerPause = time.Minute
)

// A Group has the feeds of one kind in one cluster. It is safe for concurrent use.
type Group struct {
	source   source
	lifetime context.Context
	end      context.CancelFunc
	// listeners is replaced as a whole, so that it can be read without a lock.
	listeners atomic.Pointer[[]Listener]

	// switching is held while a feed connects or ends, so that listeners hear of those in their order.
	// It is taken before mu.
	switching sync.Mutex
	// mu guards feeds and their states. It is not held during a request, or a call to a listener.
	mu    sync.RWMutex
	feeds map[Scope]*feed
}

// NewGroup returns a Group for the whole objects that have a label. It has one listener, and ends with lifetime.
func NewGroup(
	lifetime context.Context, c *kube.Client, gvk schema.GroupVersionKind, blank client.ObjectList, label string,
	l Listener,
) *Group {
	return newGroup(lifetime, source{client: c, gvk: gvk, content: labelledObjects, blankList: blank, label: label}, l)
}

func newGroup(lifetime context.Context, s source, listeners ...Listener) *Group {
	g := &Group{source: s, feeds: map[Scope]*feed{}}
	g.lifetime, g.end = context.WithCancel(lifetime)
	g.listeners.Store(&listeners)
	return g
}

// Coverage is what a reader can rely on.
type Coverage struct {
	// Scope is the feed's, and may be wider than what was asked for.
	Scope Scope
	State State
}

// A State says how far a listener's knowledge can be trusted.
type State int

const (
	// Connected is the state of a feed whose events arrive.
	Connected State = iota
	// Recovered is Connected, but so soon after an outage that the manager's informers may not be back yet.
	Recovered
	// Broken is the state of a feed whose watch has ended. A settled reader may go on from what it knows, and no
	// other may.
	Broken
	// Overdue is Broken for longer than [Grace]. The reader must ask the API server.
	Overdue
)

// Cover returns once a feed reports the changes within a scope, or says why none can. A reader is settled if it
// already has what it waits for. Only then may the State be Broken or Overdue.
func (g *Group) Cover(ctx context.Context, scope Scope, isSettled bool) (Coverage, error) {
	known, isKnown := g.find(scope)
	if isKnown && (known.State < Broken || isSettled && known.State == Broken) {
		return known, nil
	}
	err := g.connect(ctx, scope)
	now, isKnown := g.find(scope)
	switch {
	case isKnown && (now.State < Broken || isSettled):
		return now, nil
	case err == nil: // The feed has broken again, or a wider one has taken its place.
		return g.Cover(ctx, scope, isSettled)
	}
	return Coverage{}, err
}

// find returns the best coverage among the feeds that have ever connected.
func (g *Group) find(scope Scope) (best Coverage, isKnown bool) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	for _, wider := range scope.widestFirst() {
		f := g.feeds[wider]
		if f == nil || !f.hasConnected {
			continue
		}
		f.isAskedFor.Store(true)
		if state := f.stateLocked(); !isKnown || state < best.State {
			best, isKnown = Coverage{wider, state}, true
		}
	}
	return best, isKnown
}

// IsFollowing reports whether a feed has the scope, or is trying to. It starts none.
func (g *Group) IsFollowing(scope Scope) bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	scopes := scope.widestFirst()
	return slices.ContainsFunc(scopes[:], func(wider Scope) bool { return g.feeds[wider] != nil })
}

// connect tries the scopes that cover the given one, widest first, for as long as RBAC refuses them.
func (g *Group) connect(ctx context.Context, scope Scope) error {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	scopes, isNarrowestDue := g.candidates(scope)
	var refusal error
	for _, candidate := range scopes {
		// A narrow feed opens only upon a fresh refusal of the wide one, or a late ClusterRole would leave many.
		err := g.feedOf(candidate).awaitAttempt(ctx, isNarrowestDue)
		if !apierrors.IsForbidden(err) {
			return err
		}
		refusal = cmp.Or(refusal, err)
	}
	return refusal
}

// candidates returns the scopes to try, and whether the last of them may be tried now.
func (g *Group) candidates(scope Scope) (scopes []Scope, isNarrowestDue bool) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	namespaces := map[string]bool{scope.Namespace: true}
	for other := range g.feeds {
		namespaces[other.Namespace] = true
	}
	all := scope.widestFirst()
	scopes = slices.Compact(all[:])
	if len(namespaces) <= singleNamespaces && !namespaces[""] {
		scopes = scopes[1:]
	}
	return scopes, g.feeds[scope] == nil || g.feeds[scope].mayRetryEarlyLocked()
}

// feedOf returns the feed of exactly this scope, which it starts if there is none.
func (g *Group) feedOf(scope Scope) *feed {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.feeds[scope] == nil {
		g.feeds[scope] = startFeed(g, scope)
	}
	g.feeds[scope].isAskedFor.Store(true)
	return g.feeds[scope]
}

// hasConnectedWithinLocked reports whether a feed within the scope has ever connected.
func (g *Group) hasConnectedWithinLocked(scope Scope) bool {
	for _, f := range g.feeds {
		if f.hasConnected && scope.Covers(f.scope) {
			return true
		}
	}
	return false
}

// notify calls f for each listener.
func (g *Group) notify(f func(Listener)) {
	for _, l := range *g.listeners.Load() {
		f(l)
	}
}
