package kube

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/watch"
)

// OwnerInformer is the informer of a controller's own kind, with a handler on it.
type OwnerInformer struct {
	cache    cache.Cache
	informer cache.Informer
	blank    client.Object
}

// FollowOwners calls changed for each event of the informer that holds owner, until
// lifetime ends.
func (c *Client) FollowOwners(lifetime context.Context, owner client.Object, changed func(old, current client.Object)) (*OwnerInformer, error) {
	blank := Blank(owner)
	informer, err := c.cluster.GetCache().GetInformer(lifetime, blank, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, fmt.Errorf("watching the owner's kind, which must be in the manager's scheme: %w", err)
	}
	handler, err := informer.AddEventHandler(watch.Handler(changed))
	if err != nil {
		return nil, fmt.Errorf("watching the owner's kind: %w", err)
	}
	context.AfterFunc(lifetime, func() { _ = informer.RemoveEventHandler(handler) })
	return &OwnerInformer{c.cluster.GetCache(), informer, blank}, nil
}

// IsStopped reports whether the informer has been removed from its cache.
func (o *OwnerInformer) IsStopped() bool { return o.informer.IsStopped() }

// Peek returns a copy of the cached owner, or nil. It never blocks: known is false
// until the informer has synced.
func (o *OwnerInformer) Peek(ctx context.Context, key client.ObjectKey) (obj client.Object, known bool) {
	if !o.informer.HasSynced() {
		return nil, false
	}
	obj = Blank(o.blank)
	if o.cache.Get(ctx, key, obj) != nil {
		return nil, true
	}
	return obj, true
}
