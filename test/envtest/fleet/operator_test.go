package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waitfor/rollout"
)

const turnWait = "RolloutTurn"

// The values of the label "fate", which says how an owner's rollout goes.
const (
	silent  = "silent"
	hanging = "hanging"
	slow    = "slow"
	flaky   = "flaky"
	broken  = "broken"
)

// operator rolls the fleet's release out to its owners.
type operator struct {
	*testbed.Manager
	fleet  *fleet
	waiter *waitfor.Waiter
	gate   *rollout.Gate
	// handled holds each owner's label "round" as its last reconcile saw it.
	handled sync.Map
}

func (f *fleet) start(adjust ...func(*manager.Options)) *operator {
	o := f.newOperator(testbed.NewManager(f.t, f.ns, adjust...))
	o.run(o.reconcile)
	return o
}

func (f *fleet) newOperator(mgr *testbed.Manager) *operator {
	waiter, err := waitfor.New(mgr, controllerName(), f.options...)
	require.NoError(f.t, err)
	gate, err := rollout.New(waiter, f.config)
	require.NoError(f.t, err)
	return &operator{Manager: mgr, fleet: f, waiter: waiter, gate: gate}
}

type ownerFunc func(context.Context, *ownerv1.Owner) (reconcile.Result, error)

func (f ownerFunc) Reconcile(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
	return f(ctx, owner)
}

func (o *operator) run(r ownerFunc) {
	everyOwner := func(ctx context.Context, release client.Object) (requests []reconcile.Request) {
		var owners ownerv1.OwnerList
		if release.GetName() == "release" && o.GetClient().List(ctx, &owners) == nil {
			for _, owner := range owners.Items {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&owner)})
			}
		}
		return requests
	}
	require.NoError(o.fleet.t, ctrl.NewControllerManagedBy(o).Named(o.waiter.Name()).For(&ownerv1.Owner{}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(everyOwner)).
		WatchesRawSource(o.waiter).
		WithOptions(testbed.Workers(4)).
		Complete(reconcile.AsReconciler(o.GetClient(), ownerFunc(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
			defer o.handled.Store(owner.Name, owner.Labels["round"])
			return r(ctx, owner)
		}))))
	o.Run()
}

func (o *operator) wanted(ctx context.Context) (string, error) {
	release := &corev1.ConfigMap{}
	err := o.GetClient().Get(ctx, client.ObjectKey{Namespace: o.fleet.ns, Name: "release"}, release)
	return release.Data["revision"], err
}

func appliedTo(owner *ownerv1.Owner) rollout.Applied {
	return rollout.Applied{Revision: owner.Status.Revision, Generation: owner.Status.RolledOutGeneration}
}

func (o *operator) reconcile(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
	want, err := o.wanted(ctx)
	if err != nil || owner.Labels["fate"] == silent {
		return reconcile.Result{}, err
	}
	have := appliedTo(owner)
	out := o.waiter.Until(ctx, owner, waitfor.Wait{
		Name: turnWait, For: o.gate.Turn(owner, have, want), Mode: o.fleet.mode, Timeout: time.Hour,
	})
	if !out.Proceed() {
		return out.Result()
	}

	if have.Revision != want && have.Generation == owner.Generation {
		run := o.fleet.journal.begin(owner, want)
		switch fate := owner.Labels["fate"]; {
		case fate == hanging, run.first && o.fleet.jammed.Load():
			return reconcile.Result{}, nil
		case fate == slow && time.Since(run.began) < 3*o.fleet.config.Cooldown:
			return reconcile.Result{RequeueAfter: o.fleet.config.Cooldown}, nil
		case fate == flaky && run.tries < 4:
			return reconcile.Result{}, errors.Join(errors.New("flaky"), o.done(ctx, owner, want))
		case fate == broken:
			if err := o.done(ctx, owner, want); err != nil {
				return reconcile.Result{}, err
			}
			return reconcile.Result{}, reconcile.TerminalError(errors.New("broken"))
		}
	}
	return reconcile.Result{}, o.settle(ctx, owner, want)
}

// settle records a finished rollout.
func (o *operator) settle(ctx context.Context, owner *ownerv1.Owner, want string) error {
	if appliedTo(owner) != (rollout.Applied{Revision: want, Generation: owner.Generation}) {
		// Another manager may call Done as soon as it sees the status.
		o.fleet.journal.finish(owner, want)
		before := owner.DeepCopy()
		owner.Status.Revision, owner.Status.RolledOutGeneration = want, owner.Generation
		if err := o.GetClient().Status().Patch(ctx, owner, client.MergeFrom(before)); err != nil {
			return err
		}
	}
	return o.gate.Done(ctx, owner)
}

func (o *operator) done(ctx context.Context, owner *ownerv1.Owner, want string) error {
	o.fleet.journal.finish(owner, want)
	return o.gate.Done(ctx, owner)
}
