package reschedule

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// budgetKey is the state of an object that a retry budget belongs to. A change in it earns a new budget.
type budgetKey struct {
	uid        types.UID
	generation int64
	deleting   bool
	gone       bool
}

// identity is what Limit could learn about the object behind a request.
type identity struct {
	budgetKey
	known bool  // the object was read, or found to be gone
	err   error // why the read failed, if it did
}

// identify reads the object behind a request. Without [WithObject], the identity is unknown.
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

// seemsGone reports whether the object no longer exists. If it was not read, the answer comes from the
// reconciler's error, which may be about a missing object of the same name and another kind. So the answer is
// only good for forgetting a count, never for denying a retry.
func (id identity) seemsGone(req reconcile.Request, err error) bool {
	if id.known {
		return id.gone
	}
	return isNotFoundFor(req, err)
}

// isNotFoundFor reports whether err is a NotFound error for an object with the request's name.
func isNotFoundFor(req reconcile.Request, err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == req.Name
}
