package kube

import (
	"context"
	"errors"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/watch"
)

type sourceKey struct {
	client         *Client
	representation Representation
	// ownWatch is set for a watch of metadata that no cache is behind. Only that has a scope.
	ownWatch bool
	scope    scope
}

// source is where the events of one representation come from, and what is known of its
// cache. Only the informer that is read can be trusted to have stored a change by the
// time it reports it.
type source struct {
	sourceKey
	gvk    schema.GroupVersionKind
	index  *watch.Index
	events watch.Kind
	// feed is nil until the source has started, and after it has stopped.
	feed      atomic.Pointer[feed]
	used      atomic.Bool // since the last sweep
	trust     cacheTrust
	liveReads sharedReads

	// starting is a lock that can be waited for under a context. It guards closed.
	starting chan struct{}
	closed   bool
}

func (s *source) running() *feed {
	if f := s.feed.Load(); f != nil && !f.isStopped() {
		return f
	}
	return nil
}

var errSourceClosed = errors.New("the source was closed")

// open returns the running source for reads of obj's kind within the scope.
func (w *Watches) open(ctx context.Context, c *Client, obj client.Object, within scope) (*source, *feed, error) {
	key := sourceKey{client: c, representation: RepresentationOf(obj)}
	if len(w.uncached) > 0 {
		gvk, err := c.GVK(obj)
		if err != nil {
			return nil, nil, err
		}
		if w.uncached[gvk.GroupKind()] {
			return w.openOwnWatch(ctx, c, obj, within)
		}
	}
	return w.openSource(ctx, key, obj, within)
}

// openOwnWatch returns the widest watch of metadata that RBAC allows and that covers the scope.
func (w *Watches) openOwnWatch(ctx context.Context, c *Client, obj client.Object, within scope) (s *source, f *feed, err error) {
	key := sourceKey{client: c, representation: RepresentationOf(obj), ownWatch: true}
	scopes := within.widestFirst()
	for _, key.scope = range scopes {
		if s = w.find(key); s != nil {
			if f = s.running(); f != nil {
				s.used.Store(true)
				return s, f, nil
			}
		}
	}
	for _, key.scope = range scopes {
		if s, f, err = w.openSource(ctx, key, obj, within); !apierrors.IsForbidden(err) {
			break
		}
	}
	return s, f, err
}

func (w *Watches) find(key sourceKey) *source {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.sources[key]
}

func (w *Watches) openSource(ctx context.Context, key sourceKey, obj client.Object, within scope) (*source, *feed, error) {
	for {
		s := w.find(key)
		if s == nil {
			gvk, err := key.client.GVK(obj)
			if err != nil {
				return nil, nil, err
			}
			w.mu.Lock()
			if s = w.sources[key]; s == nil {
				s = &source{sourceKey: key, gvk: gvk, index: w.index, events: watch.Kind{NoOldLabels: key.ownWatch}, starting: make(chan struct{}, 1)}
				w.sources[key] = s
			}
			w.mu.Unlock()
		}
		s.used.Store(true)
		if f := s.running(); f != nil {
			return s, f, nil
		}
		if f, err := w.start(ctx, s, Blank(obj), within); !errors.Is(err, errSourceClosed) {
			return s, f, err
		}
	}
}

func (w *Watches) start(ctx context.Context, s *source, blank client.Object, within scope) (*feed, error) {
	// The time spent behind another reader counts, or each would add its own timeout.
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	select {
	case s.starting <- struct{}{}:
		defer func() { <-s.starting }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if s.closed {
		return nil, errSourceClosed
	}
	if f := s.running(); f != nil {
		return f, nil
	}
	if stopped := s.feed.Swap(nil); stopped != nil {
		stopped.stop()
		s.wakeAll()
	}
	var f *feed
	var err error
	if s.ownWatch {
		f, err = w.startOwnWatch(ctx, s)
	} else {
		f, err = w.startInformer(ctx, s, blank, within)
	}
	if err != nil {
		return nil, s.client.explain(ctx, err, s.gvk, watchVerbs)
	}
	s.trust.answered()
	s.feed.Store(f)
	return f, nil
}
