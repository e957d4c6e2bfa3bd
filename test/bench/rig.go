package main

import (
	"context"
	"errors"
	"fmt"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// A rig is a running waiter whose controller does nothing, so that the benchmark
// makes every pass itself. Its cache is the default one, of the whole cluster,
// which makes a peer's reads cheaper than a cache of one namespace would.
type rig struct {
	*process
	waiter *waitfor.Waiter
}

// A pass is the body of a Reconcile. It returns nil once the owner may proceed.
type pass func(context.Context, *ownerv1.Owner) error

func startRig(ctx context.Context) (*rig, error) {
	r := &rig{}
	var err error
	r.process, err = startProcess(ctx, nil, nil, func(mgr manager.Manager) (err error) {
		if r.waiter, err = waitfor.New(mgr, "bench"); err != nil {
			return err
		}
		return ctrl.NewControllerManagedBy(mgr).For(&ownerv1.Owner{}).WatchesRawSource(r.waiter).
			Complete(reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) { return reconcile.Result{}, nil }))
	})
	return r, err
}

// newOwner returns an owner in a namespace of its own, once the waiter can serve it.
func (r *rig) newOwner(ctx context.Context) (*ownerv1.Owner, error) {
	namespace, err := newNamespace(ctx)
	if err != nil {
		return nil, err
	}
	owner, err := createOwner(ctx, namespace, 0)
	if err != nil {
		return nil, err
	}
	return owner, eventually(ctx, func() error {
		if err := r.GetClient().Get(ctx, client.ObjectKeyFromObject(owner), owner); err != nil {
			return err
		}
		return proceeded(r.waiter.Until(ctx, owner))
	})
}

// settle makes passes until one proceeds with no request, and returns further ones as a workload.
func (r *rig) settle(ctx context.Context, owner *ownerv1.Owner, p pass) (workload, error) {
	return workload{run: func() error { return p(ctx, owner) }}, eventually(ctx, func() error {
		before := r.requests.Load()
		if err := r.GetClient().Get(ctx, client.ObjectKeyFromObject(owner), owner); err != nil {
			return err
		}
		if err := p(ctx, owner); err != nil {
			return err
		}
		if r.requests.Load() != before {
			return errors.New("passes keep making requests")
		}
		return nil
	})
}

func proceeded(out waitfor.Outcome) error {
	if out.Proceed() {
		return nil
	}
	if _, err := out.Result(); err != nil {
		return fmt.Errorf("%w: %w", errNotReady, err)
	}
	return errNotReady
}

var errNotReady = errors.New("the pass did not proceed")
