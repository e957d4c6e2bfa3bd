package fleet

import (
	"context"
	"sync"

	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// lag delays the news of deletions to the waiter, and not to the controller, as
// an informer may: it serves each handler from a goroutine of its own.
type lag struct {
	held      sync.RWMutex
	delivered chan struct{}
}

func newLag() *lag { return &lag{delivered: make(chan struct{}, 100)} }

func (l *lag) install(o *manager.Options) {
	o.NewCache = func(cfg *rest.Config, opts cache.Options) (cache.Cache, error) {
		c, err := cache.New(cfg, opts)
		return laggingCache{c, l}, err
	}
}

// during holds deletions back while f runs, and returns once one has been handled.
func (l *lag) during(f func()) {
	func() {
		l.held.Lock()
		defer l.held.Unlock()
		f()
	}()
	<-l.delivered
}

type laggingCache struct {
	cache.Cache
	lag *lag
}

func (c laggingCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := c.Cache.GetInformer(ctx, obj, opts...)
	return laggingInformer{informer, c.lag}, err
}

type laggingInformer struct {
	cache.Informer
	lag *lag
}

// AddEventHandler is the waiter's way in. The controller's is AddEventHandlerWithOptions.
func (i laggingInformer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.Informer.AddEventHandler(laggingHandler{h, i.lag})
}

type laggingHandler struct {
	toolscache.ResourceEventHandler
	lag *lag
}

func (h laggingHandler) OnDelete(obj any) {
	h.lag.held.RLock()
	defer h.lag.held.RUnlock()
	h.ResourceEventHandler.OnDelete(obj)
	h.lag.delivered <- struct{}{}
}
