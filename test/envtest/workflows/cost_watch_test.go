package workflows

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

// countingCache counts the waiter's handlers. The controller adds its own by another method.
type countingCache struct {
	cache.Cache
	handlers *atomic.Int64
}

func (c countingCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := c.Cache.GetInformer(ctx, obj, opts...)
	return countingInformer{informer, c.handlers}, err
}

type countingInformer struct {
	cache.Informer
	handlers *atomic.Int64
}

func (i countingInformer) AddEventHandler(h toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	i.handlers.Add(1)
	return i.Informer.AddEventHandler(h)
}

func (i countingInformer) RemoveEventHandler(r toolscache.ResourceEventHandlerRegistration) error {
	i.handlers.Add(-1)
	return i.Informer.RemoveEventHandler(r)
}

func TestWorkflowWatchesEachKindOnceAndOutsideTheManagersCache(t *testing.T) {
	o := newOperator(t)
	var handlers atomic.Int64
	o.adjust = append(o.adjust, func(options *manager.Options) {
		options.NewCache = func(config *rest.Config, options cache.Options) (cache.Cache, error) {
			inner, err := cache.New(config, options)
			return countingCache{inner, &handlers}, err
		}
	})
	o.start(shardsStep())
	for range 2 {
		app := o.create(ownerv1.OwnerSpec{Count: 2})
		awaitReady(t, app)
		remove(t, app)
		awaitGone(t, app)
	}
	assert.LessOrEqual(t, handlers.Load(), int64(1), "one for owners, and none for ConfigMaps")
	o.Requests.AssertAtMost(t, 1, testbed.Match{Verb: "watch", Resource: "configmaps"})
	o.Stop()
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Zero(c, handlers.Load()) })
}

func TestOtherModesWatchNothingAndApplyEachObjectOnce(t *testing.T) {
	o := newOperator(t)
	o.runInOtherModes()
	o.Requests.AssertAtMost(t, 0, testbed.Match{Verb: "watch", Resource: "configmaps"})
	o.Requests.AssertAtMost(t, 2, applies)
}
