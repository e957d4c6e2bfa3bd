package kube

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/watch"
)

// syncPatience is how long reads wait for a new informer before they go to the
// API server instead.
const syncPatience = 2 * time.Second

// feed is a running stream of events: an informer with our handler on it, or a watch
// of our own.
type feed struct {
	access
	informer cache.Informer // nil for a watch of our own
	started  time.Time
	stop     func()
	ended    atomic.Bool

	synced atomic.Bool
	// readEarly is set once an owner has read before the informer synced. Only such an
	// owner can learn something from the informer's initial objects.
	readEarly atomic.Bool
	// lacksSample is set if the synced cache lacked an object of the sample. It then has a
	// selector, unless that object had just come or gone.
	lacksSample atomic.Bool
}

func (f *feed) isStopped() bool {
	return f.ended.Load() || f.informer != nil && f.informer.IsStopped()
}

// endWith makes stop, or the end of lifetime, call release once.
func (f *feed) endWith(lifetime context.Context, release func()) {
	ctx, cancel := context.WithCancel(lifetime)
	context.AfterFunc(ctx, release)
	f.stop = func() {
		f.ended.Store(true)
		cancel()
	}
}

func (w *Watches) startInformer(ctx context.Context, s *source, blank client.Object, within scope) (*feed, error) {
	// An informer that may not list never syncs, hides why, and holds up every
	// source that starts later. So try its requests before creating it.
	access, err := s.client.findAccess(ctx, s.gvk, within)
	if err != nil {
		return nil, err
	}
	f := &feed{access: access}
	if f.informer, err = s.client.cluster.GetCache().GetInformer(ctx, blank, cache.BlockUntilSynced(false)); err != nil {
		return nil, err
	}
	if f.informer.IsStopped() {
		return nil, errors.New("the cluster has been stopped: pass one that is running")
	}
	handler := watch.Handler(func(old, current client.Object) {
		s.trust.answered()
		w.index.Changed(&s.events, old, current)
	})
	add := handler.AddFunc
	handler.AddFunc = func(obj any, isInitial bool) {
		if !isInitial || f.readEarly.Load() {
			add(obj, isInitial)
		}
	}
	registration, err := f.informer.AddEventHandler(handler)
	if err != nil {
		return nil, err
	}
	f.started = time.Now()
	f.endWith(w.lifetime, func() { _ = f.informer.RemoveEventHandler(registration) })
	return f, nil
}

// awaitSync waits, at first, until the informer has its initial objects.
func (f *feed) awaitSync(ctx context.Context, c cache.Cache, obj client.Object) bool {
	if f.informer == nil || f.synced.Load() {
		return true
	}
	ctx, cancel := context.WithDeadline(ctx, f.started.Add(syncPatience))
	defer cancel()
	if synced := syncedChannel(f.informer); synced != nil {
		select {
		case <-synced:
		case <-ctx.Done():
		}
	} else if ctx.Err() == nil {
		_, _ = c.GetInformer(ctx, Blank(obj)) // This blocks as a cached read does.
	}
	if !f.informer.HasSynced() {
		f.readEarly.Store(true)
		return false
	}
	f.lacksSample.Store(slices.ContainsFunc(f.sample, func(key client.ObjectKey) bool {
		return apierrors.IsNotFound(c.Get(ctx, key, Blank(obj)))
	}))
	f.synced.Store(true)
	return true
}

// syncedChannel returns nil before controller-runtime v0.24, whose informers have no
// HasSyncedChecker. No interface can name the method, as its result type came with it.
func syncedChannel(informer cache.Informer) <-chan struct{} {
	method := reflect.ValueOf(informer).MethodByName("HasSyncedChecker")
	if !method.IsValid() {
		return nil
	}
	checker, ok := method.Call(nil)[0].Interface().(interface{ Done() <-chan struct{} })
	if !ok {
		return nil
	}
	return checker.Done()
}

// startOwnWatch streams the metadata of the source's scope into the index. Unlike an
// informer it lists nothing and stores nothing: an annotation can hold a whole Secret.
// If the stream cannot be resumed, the owners are woken, and their reads start another.
func (w *Watches) startOwnWatch(ctx context.Context, s *source) (*feed, error) {
	objects, namespaced, err := s.client.metadataOf(ctx, s.gvk, s.scope)
	if err != nil {
		return nil, err
	}
	list, err := tryAccess(ctx, objects, s.gvk, s.scope)
	if err != nil {
		return nil, err
	}
	running, cancel := context.WithCancel(w.lifetime)
	stream, err := watchtools.NewRetryWatcherWithContext(running, list.ResourceVersion, &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
			options.FieldSelector = s.scope.listOptions().FieldSelector
			stream, err := objects.Watch(ctx, options)
			if apierrors.IsNotFound(err) || apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
				cancel() // No retry would mend that.
			}
			return stream, err
		},
	})
	if err != nil {
		cancel()
		return nil, err
	}
	f := &feed{access: access{namespaced: namespaced}, started: time.Now()}
	f.endWith(running, cancel)
	go func() {
		for event := range stream.ResultChan() {
			switch obj, ok := event.Object.(*metav1.PartialObjectMetadata); {
			case !ok:
			case event.Type == apiwatch.Deleted:
				w.index.Changed(&s.events, obj, nil)
			default:
				w.index.Changed(&s.events, nil, obj)
			}
		}
		// The sweep wakes the owners. That paces a watch which fails as soon as it starts.
		f.ended.Store(true)
	}()
	return f, nil
}
