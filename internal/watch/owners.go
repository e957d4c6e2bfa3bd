package watch

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// OwnerInformer is the informer of a controller's own kind, with a handler on it. Its
// objects have only metadata if the controller watches no more.
type OwnerInformer struct {
	cache    cache.Cache
	informer cache.Informer
	blank    client.Object
}

// FollowOwners calls changed for each event of the informer that holds owner, until
// lifetime ends.
func FollowOwners(
	lifetime context.Context, c *kube.Client, owner client.Object, changed func(old, current client.Object),
) (*OwnerInformer, error) {
	informers, blank := c.Cluster().GetCache(), kube.Blank(owner)
	// A cache fills in the kind, so an owner without one was read from the API server. The
	// controller may then watch only metadata, and that informer has synced before any reconcile.
	if gvk, err := c.GVK(owner); err == nil && owner.GetObjectKind().GroupVersionKind().Empty() {
		metadata := kube.WithKind(&metav1.PartialObjectMetadata{}, gvk)
		informer, err := informers.GetInformer(lifetime, metadata, cache.BlockUntilSynced(false))
		if err == nil && informer.HasSynced() {
			blank = metadata
		}
	}
	informer, err := informers.GetInformer(lifetime, blank, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, fmt.Errorf("watching the owner's kind, which must be in the manager's scheme: %w", err)
	}
	handler, err := informer.AddEventHandler(Handler(changed))
	if err != nil {
		return nil, fmt.Errorf("watching the owner's kind: %w", err)
	}
	context.AfterFunc(lifetime, func() { _ = informer.RemoveEventHandler(handler) })
	return &OwnerInformer{informers, informer, blank}, nil
}

// IsStopped reports whether the informer has been removed from its cache.
func (o *OwnerInformer) IsStopped() bool { return o.informer.IsStopped() }

// Peek returns a copy of the cached owner, or nil. It never blocks: known is false
// until the informer has synced.
func (o *OwnerInformer) Peek(ctx context.Context, key client.ObjectKey) (obj client.Object, known bool) {
	if !o.informer.HasSynced() {
		return nil, false
	}
	obj = kube.Blank(o.blank)
	if o.cache.Get(ctx, key, obj) != nil {
		return nil, true
	}
	return obj, true
}
