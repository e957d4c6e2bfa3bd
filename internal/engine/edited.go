package engine

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// AsItWouldBeStored returns a copy of an owner that a caller may have edited, with the next generation if
// its spec is not the stored one. The waiter need not be running.
func (w *Waiter) AsItWouldBeStored(ctx context.Context, owner client.Object) (client.Object, error) {
	if IsNil(owner) || owner.GetName() == "" {
		return nil, errors.New("the owner is nil or has no name: pass the object to plan for")
	}
	owner, stored := owner.DeepCopyObject().(client.Object), kube.Blank(owner)
	var reader client.Reader = w.services.Kube
	if w.services.Owners.Lifetime() != nil {
		reader = w.client
	}
	key := client.ObjectKeyFromObject(owner)
	if err := reader.Get(ctx, key, stored); err != nil {
		return owner, client.IgnoreNotFound(err)
	}
	if owner.GetUID() != stored.GetUID() {
		return nil, fmt.Errorf("%s exists, and the owner is not that object: "+
			"get it from the cluster, and edit that copy", key)
	}
	if owner.GetGeneration() == stored.GetGeneration() &&
		!equality.Semantic.DeepEqual(contentOf(owner), contentOf(stored)) {
		owner.SetGeneration(owner.GetGeneration() + 1)
	}
	return owner, nil
}
