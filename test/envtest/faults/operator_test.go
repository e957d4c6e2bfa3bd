package faults

import (
	"cmp"
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

const controllerName = "faults"

// An operator stands for one process.
type operator struct {
	*testbed.Manager
	world  *world
	waiter *waitfor.Waiter
	flow   *dependent.Workflow[*ownerv1.Owner]

	cancel context.CancelFunc
	// dead is set once no request of the operator may reach the server.
	dead   atomic.Bool
	exited chan struct{}
}

// revive starts an operator in each place that has none running.
func (w *world) revive() {
	for i, o := range w.operators {
		if o != nil && o.dead.Load() {
			o.stop()
			o = nil
		}
		if o == nil {
			w.operators[i] = w.newOperator()
		}
	}
}

func (w *world) newOperator() *operator {
	o := &operator{world: w, exited: make(chan struct{})}
	o.Manager = testbed.NewManagerFor(w.t, w.api.Wrap(testbed.Config()), w.namespace, w.configure)
	o.Requests.Intercept(testbed.Match{Where: func(testbed.Request) bool { return o.dead.Load() }}, testbed.Drop())

	var err error
	o.waiter, err = waitfor.New(o, controllerName, waitfor.WithStore(w.store), waitfor.WithPollBudget(2))
	require.NoError(w.t, err)
	o.flow = w.newWorkflow(o.waiter)
	var only []predicate.Predicate
	if w.specOnly {
		only = append(only, predicate.GenerationChangedPredicate{})
	}
	require.NoError(w.t, builder.ControllerManagedBy(o).For(&ownerv1.Owner{}, builder.WithPredicates(only...)).
		WithOptions(controller.Options{MaxConcurrentReconciles: cmp.Or(w.workers, 6)}).WatchesRawSource(o.waiter).Complete(o))

	var ctx context.Context
	ctx, o.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(o.exited)
		// A slow machine can cost a leader its lease. That is one more failover.
		if err := o.Start(ctx); err != nil && ctx.Err() == nil && !w.elected {
			w.violate("the operator keeps running", "%v", err)
		}
		o.kill()
	}()
	w.t.Cleanup(o.stop)
	return o
}

func (w *world) configure(opts *manager.Options) {
	opts.Cache.DefaultNamespaces[w.elsewhere] = cache.Config{}
	if w.elected {
		opts.LeaderElection, opts.LeaderElectionReleaseOnCancel = true, true
		opts.LeaderElectionNamespace, opts.LeaderElectionID = w.namespace, controllerName
		opts.LeaseDuration, opts.RenewDeadline, opts.RetryPeriod = new(4*time.Second), new(3*time.Second), new(interval)
	}
	if w.adjust != nil {
		w.adjust(opts)
	}
}

// kill is a crash: the operator saves nothing more, and does not give up its lease.
func (o *operator) kill() {
	o.dead.Store(true)
	o.cancel()
}

// stop is an orderly shutdown.
func (o *operator) stop() {
	o.cancel()
	<-o.exited
}

func (o *operator) leads() bool {
	select {
	case <-o.Elected():
		return !o.dead.Load()
	default:
		return false
	}
}

func (o *operator) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	w, owner := o.world, &ownerv1.Owner{}
	w.reconciles.Add(1)
	if err := o.GetClient().Get(ctx, request.NamespacedName, owner); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	a := w.actorOf(owner)
	if a.workflow {
		return o.flow.Reconcile(ctx, owner).Result()
	}

	read, began := owner.DeepCopy(), time.Now()
	out := o.waiter.Until(ctx, owner, waitfor.Wait{
		Name: waitName, For: w.subjectOf(owner), Mode: a.mode(), Timeout: a.timeout, OnTimeout: a.policy,
	})
	w.checkOutcome(a, began, out)
	if w.store == waitfor.StoreCaller && !reflect.DeepEqual(read.Status, owner.Status) {
		if err := o.GetClient().Status().Update(ctx, owner); err != nil {
			return reconcile.Result{}, err
		}
	}
	result, err := out.Result()
	if a.careless {
		return reconcile.Result{}, err
	}
	return result, err
}
