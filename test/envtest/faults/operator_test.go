package faults

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/internal/testbed"
)

// An operator stands for one process.
type operator struct {
	*testbed.Manager
	*reconciler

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
	o := &operator{exited: make(chan struct{})}
	o.Manager = testbed.NewManagerFor(w.t, w.api.Wrap(testbed.Config()), w.namespace, w.configure)
	o.Requests.Intercept(testbed.Match{Where: func(testbed.Request) bool { return o.dead.Load() }}, testbed.Drop())

	var err error
	o.reconciler, err = w.addController(o.Manager)
	require.NoError(w.t, err)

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
	testbed.ChooseQueue(opts)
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
