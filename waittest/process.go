package waittest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kubewait/kubewait/internal/apirequest"
)

// process is one manager from its start to its end. It stands for an operator's process.
type process struct {
	cancel context.CancelFunc
	// killed is set once no request of the process may reach the server.
	killed atomic.Bool
	exited chan struct{}
	// err is what the manager returned. Read it once exited is closed.
	err error

	watches apirequest.Watches
	// controllers is filled only in a run of LagAtEachWrite.
	controllers controllers
}

// startProcess returns once the manager has begun to start its controllers.
func (o *Operator) startProcess() (*process, error) {
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{cancel: cancel, exited: make(chan struct{})}
	mgr, err := o.newManager(p)
	if err != nil {
		cancel()
		return nil, err
	}
	go func() {
		defer close(p.exited)
		if p.err = mgr.Start(ctx); p.err != nil {
			o.log.add("waittest: the manager failed: " + p.err.Error())
		}
	}()
	select {
	case <-mgr.Elected():
	case <-p.exited:
		// A process that was killed this early is replaced like any other.
		if !p.killed.Load() {
			cancel()
			return nil, fmt.Errorf("the manager did not start: %w", p.err)
		}
	case <-time.After(o.config.Timeout):
		p.kill()
		return nil, fmt.Errorf("the manager did not start within %v: see its log", o.config.Timeout)
	}
	o.activity.noteStartUp()
	return p, nil
}

func (o *Operator) newManager(p *process) (manager.Manager, error) {
	options := manager.Options{
		Scheme:                  o.config.Scheme,
		Logger:                  o.log.logger(),
		Cache:                   cache.Options{DefaultNamespaces: map[string]cache.Config{o.Namespace: {}}},
		Metrics:                 metricsserver.Options{BindAddress: "0"},
		Controller:              config.Controller{SkipNameValidation: new(true)},
		GracefulShutdownTimeout: new(o.config.Timeout),
	}
	if o.config.Options != nil {
		o.config.Options(&options)
	}
	options.Logger = logr.New(&reconcileSink{next: options.Logger, activity: &o.activity, controllers: &p.controllers})
	if options.BaseContext == nil {
		options.BaseContext = func() context.Context { return logr.NewContext(context.Background(), options.Logger) }
	}

	// Election shares this configuration. Given one of its own, manager.New writes to the
	// scheme, which other tests are reading.
	observed := rest.CopyConfig(cmp.Or(o.config.RunAs, o.config.Server))
	observed.ContentType = runtime.ContentTypeJSON // so that Settles can compare requests
	observed.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &transport{next: next, operator: o, process: p, electionID: options.LeaderElectionID}
	})
	mgr, err := manager.New(observed, options)
	if err != nil {
		return nil, fmt.Errorf("making the manager: %w", err)
	}
	if o.fault != nil && o.fault.kind == lag {
		mgr = &tappedManager{Manager: mgr, controllers: &p.controllers}
	}
	if err := o.config.Setup(mgr); err != nil && !p.killed.Load() {
		return nil, fmt.Errorf("Config.Setup: %w", err)
	}
	return mgr, nil
}

// kill cuts the process off from the server and ends its context. It does not wait.
func (p *process) kill() {
	p.killed.Store(true)
	p.cancel()
}

// stop ends the context of the process, and waits for its reconciles to return.
func (p *process) stop(timeout time.Duration) error {
	p.cancel()
	select {
	case <-p.exited:
	case <-time.After(timeout):
		return fmt.Errorf("the operator did not stop within %v: make Reconcile return when its context ends; "+
			"with several workers on controller-runtime before v0.25, also turn UsePriorityQueue off in Config.Options", timeout)
	}
	if p.err != nil && !p.killed.Load() && !errors.Is(p.err, context.Canceled) {
		return fmt.Errorf("the manager failed: %w", p.err)
	}
	return nil
}
