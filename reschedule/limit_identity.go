package reschedule

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// budgetKey is what a budget belongs to: a change in it earns a new one.
type budgetKey struct {
	uid        types.UID
	generation int64
	deleting   bool
	gone       bool
}

// identity is what Limit could learn about the object behind a request.
type identity struct {
	budgetKey
	known bool
	err   error // why it is unknown in spite of WithObject
}

func (o *limitOptions) identify(ctx context.Context, req reconcile.Request) identity {
	if o.reader == nil {
		return identity{}
	}
	obj := o.kind.DeepCopyObject().(client.Object)
	switch err := o.reader.Get(ctx, req.NamespacedName, obj, client.UnsafeDisableDeepCopy); {
	case apierrors.IsNotFound(err):
		return identity{known: true, budgetKey: budgetKey{gone: true}}
	case err != nil:
		return identity{err: err}
	}
	return identity{known: true, budgetKey: budgetKey{
		uid:        obj.GetUID(),
		generation: obj.GetGeneration(),
		deleting:   obj.GetDeletionTimestamp() != nil,
	}}
}

// seemsGone falls back on the reconciler's error when the object was not read.
// That may mistake a missing namesake of another kind for the object, so it is
// only good for forgetting a count, never for denying a retry.
func (id identity) seemsGone(req reconcile.Request, err error) bool {
	if id.known {
		return id.gone
	}
	return isNotFoundFor(req, err)
}

func isNotFoundFor(req reconcile.Request, err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == req.Name
}
