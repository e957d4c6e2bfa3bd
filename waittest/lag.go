package waittest

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/kubewait/kubewait/internal/apirequest"
)

const (
	// lagUntilReconcile bounds the wait for the next reconcile. It may never begin: a
	// sound operator can block until its cache shows the write.
	lagUntilReconcile = 2 * time.Second
	// lagAfterReconcile is the time that this reconcile, and those it causes, have to go wrong.
	lagAfterReconcile = time.Second
)

// beginLag holds back the process's watches of the kind that it is about to write, and
// releases them in the background.
func (o *Operator) beginLag(p *process, write apirequest.Request) {
	o.log.add("waittest: holding back the watches of " + write.Resource)
	o.activity.setLagging(true)
	release := p.watches.Hold(func(watch apirequest.Request) bool {
		return watch.Group == write.Group && watch.Resource == write.Resource
	})
	// A queue keeps a request back until the reconcile that is making the write has returned.
	reconciling := p.controllers.reconcileAgain()
	go func() {
		select {
		case <-reconciling:
		case <-time.After(lagUntilReconcile):
		}
		time.Sleep(lagAfterReconcile)
		o.log.add("waittest: releasing the watches of " + write.Resource)
		release()
		o.activity.setLagging(false)
	}()
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// controllers can have a process reconcile its objects again. Without that, a fault that
// needs a second reconcile would show only if an event happened to come during the lag.
type controllers struct {
	mu sync.Mutex
	// Both maps are by the controller's name, which several may share.
	queues  map[string][]queue
	objects map[string]map[types.NamespacedName]bool
	// nextReconcile, if not nil, is closed when one begins.
	nextReconcile chan struct{}
}

func (c *controllers) addQueue(controller string, q queue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.queues == nil {
		c.queues, c.objects = map[string][]queue{}, map[string]map[types.NamespacedName]bool{}
	}
	c.queues[controller] = append(c.queues[controller], q)
	if c.objects[controller] == nil {
		c.objects[controller] = map[types.NamespacedName]bool{}
	}
}

func (c *controllers) noteReconcile(controller string, object types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if objects, hasQueue := c.objects[controller]; hasQueue && object.Name != "" {
		objects[object] = true
	}
	if c.nextReconcile != nil {
		close(c.nextReconcile)
		c.nextReconcile = nil
	}
}

// reconcileAgain queues every object that has been reconciled. The channel is closed
// when the next reconcile begins.
func (c *controllers) reconcileAgain() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	for controller, queues := range c.queues {
		for _, q := range queues {
			for object := range c.objects[controller] {
				q.Add(reconcile.Request{NamespacedName: object})
			}
		}
	}
	c.nextReconcile = make(chan struct{})
	return c.nextReconcile
}

// tappedManager gets at the queue of each controller that is added to it, by giving
// the controller one more source.
type tappedManager struct {
	manager.Manager
	controllers *controllers
}

func (m *tappedManager) Add(runnable manager.Runnable) error {
	c, isController := runnable.(controller.Controller)
	if !isController {
		return m.Manager.Add(runnable)
	}
	if sink, isOurs := c.GetLogger().GetSink().(*reconcileSink); isOurs {
		err := c.Watch(source.Func(func(_ context.Context, q queue) error {
			m.controllers.addQueue(sink.values["controller"], q)
			return nil
		}))
		if err != nil {
			return err
		}
	}
	return m.Manager.Add(runnable)
}
