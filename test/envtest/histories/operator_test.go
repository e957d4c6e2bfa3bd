package histories

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

// An operator stands for one process, which remembers nothing of the last.
type operator struct {
	run *run
	// release is the model when the process started, which has its steps.
	release model
	client  client.Client
	waiter  *waitfor.Waiter
	flow    *dependent.Workflow[*App]
	stop    func()

	hasWork atomic.Bool
	writes  atomic.Int64
	// lastWrite is the count of writes at which the process is killed, or 0.
	lastWrite atomic.Int64

	mu sync.Mutex
	// quietPasses counts the latest passes that wrote nothing and read the owner at quietVersion.
	quietPasses  int
	quietVersion string
}

// startOperator runs the current release, to be killed at that write unless it is 0.
func (r *run) startOperator(killAtWrite int) error {
	o, requests := &operator{run: r, release: *r.model.Load()}, &testbed.Recorder{}
	r.outside.noteRestart(o.release)
	o.killAt(killAtWrite)
	requests.Intercept(testbed.Match{}, o.intercept)
	options := manager.Options{
		Scheme:      testbed.Scheme,
		Logger:      r.log.Logger(),
		BaseContext: func() context.Context { return log.IntoContext(context.Background(), r.log.Logger()) },
		Metrics:     metricsserver.Options{BindAddress: "0"},
		Controller:  config.Controller{SkipNameValidation: new(true)},
		Cache:       cache.Options{DefaultNamespaces: map[string]cache.Config{r.namespace: {}}},
	}
	testbed.ChooseQueue(&options)
	restConfig := requests.Wrap(testbed.Config())
	restConfig.Wrap(func(next http.RoundTripper) http.RoundTripper { return propagationReader{next} })
	mgr, err := manager.New(restConfig, options)
	if err != nil {
		return err
	}
	o.client = mgr.GetClient()
	o.waiter, err = waitfor.New(mgr, "histories", r.waiterOptions()...)
	if err != nil {
		return err
	}
	o.flow, err = r.newWorkflow(o.waiter, o.release)
	if err != nil {
		return err
	}
	const firstRetry, slowestRetry = 5 * time.Millisecond, 250 * time.Millisecond
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](firstRetry, slowestRetry)
	err = ctrl.NewControllerManagedBy(mgr).For(&App{}).WatchesRawSource(o.waiter).
		WithOptions(controller.Options{RateLimiter: retries}).Complete(o)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := mgr.Start(ctx); err != nil && ctx.Err() == nil {
			r.report(historyCanBePlayed, "the manager failed: %v", err)
		}
	})
	o.stop = func() {
		cancel()
		running.Wait()
	}
	r.operator = o
	return nil
}

func (r *run) stopOperator() {
	if r.operator != nil {
		r.operator.stop()
		r.operator = nil
	}
}

func (o *operator) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	o.hasWork.Store(true)
	o.run.worker.RLock()
	defer o.run.worker.RUnlock()
	app := &App{}
	if err := o.client.Get(ctx, req.NamespacedName, app); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	version, writes, awaited := app.ResourceVersion, o.writes.Load(), o.run.firstReady.Load()
	began := time.Now()
	report := o.flow.Reconcile(o.run.passContext(ctx, app), app)
	appliesUnderDeadline := func(s step) bool { return s.kind.isObject() && s.hasDeadline() }
	if time.Since(began) >= deadline && slices.ContainsFunc(o.release.declared(), appliesUnderDeadline) {
		o.run.checkMayBeCutShort.Store(true)
	}
	o.run.record(report)
	if awaited != nil && report.Met() && app.Generation == awaited.generation {
		o.run.checkFirstReady(ctx, awaited)
	}
	o.run.checkPass(o.release, app, report)

	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.writes.Load() != writes:
		o.quietPasses = 0
	case version != o.quietVersion:
		o.quietPasses, o.quietVersion = 1, version
	default:
		o.quietPasses++
	}
	return report.Result()
}

func (o *operator) intercept(ctx context.Context, req testbed.Request, send testbed.Send) (*http.Response, error) {
	if o.isKilled() {
		return nil, testbed.ErrDropped
	}
	if req.Verb == "watch" {
		o.run.reportIfAny(checkWatch(o.release, req))
	}
	if !req.IsWrite() || req.Query.Has("dryRun") || req.Resource == "events" || isPlanning(ctx) {
		return send()
	}
	resp, err := o.run.sendAndCheck(ctx, req, send)
	if err == nil && isRefusalOfAnObject(req, resp) {
		return resp, nil
	}
	o.run.log.Logger().Info("write", "request", req.Action())
	o.writes.Add(1)
	if o.isKilled() {
		return testbed.LoseReply()(ctx, req, func() (*http.Response, error) { return resp, err })
	}
	return resp, err
}

// isRefusalOfAnObject is true of a write that does not count. A step that has failed, on an immutable field or on
// somebody else's object, may try it again in every pass.
func isRefusalOfAnObject(req testbed.Request, resp *http.Response) bool {
	isRefused := resp.StatusCode == http.StatusUnprocessableEntity || resp.StatusCode == http.StatusConflict
	return isRefused && req.Resource != "owners"
}

// killAt counts from now, and does nothing for 0.
func (o *operator) killAt(write int) {
	if write > 0 {
		o.lastWrite.Store(o.writes.Load() + int64(write))
	}
}

func (o *operator) isDoomed() bool { return o.lastWrite.Load() > 0 }

func (o *operator) isKilled() bool { return o.isDoomed() && o.writes.Load() >= o.lastWrite.Load() }

// awaitWatchOfOwners returns once the controller has started its sources, and has an owner for its worker.
func (o *operator) awaitWatchOfOwners() {
	for began := time.Now(); !o.hasWork.Load() && time.Since(began) < o.run.patience; {
		time.Sleep(10 * time.Millisecond)
	}
}

func (o *operator) wake() { o.waiter.Notify(client.ObjectKeyFromObject(o.run.blankOwner()), 0) }

// isQuietOn wakes the owner until it has had whole passes at its resourceVersion that wrote nothing, for at least the
// given time. It gives up at a write, and after a while, since the owner may have changed or gone.
func (o *operator) isQuietOn(owner *App, atLeast time.Duration) bool {
	writes, began := o.writes.Load(), time.Now()
	if atLeast > 0 {
		o.wake()
		time.Sleep(atLeast)
	}
	const enough = 3 // the first may have begun already
	o.mu.Lock()
	o.quietPasses = 0
	o.mu.Unlock()
	for o.writes.Load() == writes && time.Since(began) < 2*time.Second {
		o.wake()
		time.Sleep(5 * time.Millisecond)
		o.mu.Lock()
		quiet := o.quietPasses >= enough && o.quietVersion == owner.ResourceVersion
		o.mu.Unlock()
		if quiet {
			return o.writes.Load() == writes
		}
	}
	return false
}
