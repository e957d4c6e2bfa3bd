package waitfor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/kubewait/kubewait/internal/access"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/internal/telemetry"
	"github.com/kubewait/kubewait/internal/watch"
)

type hiddenServices = access.Hidden[*access.Waiter]

// Waiter runs the waits of one controller. It is safe for concurrent use.
type Waiter struct {
	hiddenServices
	services *access.Waiter
	settings settings
	name     string
	client   client.Client
	// mistake is what NewForClient could not return.
	mistake error

	index    *watch.Index
	watches  *kube.Watches // nil under NewForClient
	store    *status.Store
	metrics  *telemetry.Controller
	memories owner.Slot[memory]
	onGone   owner.Slot[callbacks]
	budget   budget

	added atomic.Bool
	// startedAt is nil until the waiter can run waits.
	startedAt atomic.Pointer[time.Time]
}

var _ source.Source = (*Waiter)(nil)

// New returns a Waiter for one controller, which must be given it as a source:
//
//	ctrl.NewControllerManagedBy(mgr).For(&App{}).WatchesRawSource(waiter).Complete(r)
//
// c is usually the manager. The name labels metrics and Events; use the controller's.
func New(c cluster.Cluster, name string, opts ...Option) (*Waiter, error) {
	if isNil(c) {
		return nil, errors.New("waitfor: the cluster is nil: pass the manager")
	}
	w := newWaiter(c.GetClient(), kube.New(c), name, opts)
	if w.mistake != nil {
		return nil, w.mistake
	}
	var err error
	if w.services.Events, err = telemetry.NewEvents(c, name); err != nil {
		return nil, fmt.Errorf("waitfor: %w", err)
	}
	if w.watches, err = kube.NewWatches(w.services.Kube, w.index, w.services.Queue.Wake, w.settings.uncached); err != nil {
		return nil, fmt.Errorf("waitfor: %w", err)
	}
	return w, nil
}

// NewForClient returns a Waiter for unit tests with the fake client. It reads
// through c and has no watches, queue or Events, so the test calls Reconcile again
// itself. Mistakes in the arguments are reported by the first wait.
func NewForClient(c client.Client, name string, opts ...Option) *Waiter {
	w := newWaiter(c, kube.NewForClient(c), name, opts)
	if isNil(c) {
		w.mistake = errors.New("waitfor: the client is nil: pass one, such as fake.NewClientBuilder().Build()")
	}
	w.startedAt.Store(new(w.now()))
	return w
}

func newWaiter(c client.Client, api *kube.Client, name string, opts []Option) *Waiter {
	s, err := settingsOf(opts)
	if name == "" || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsSpace) {
		err = fmt.Errorf("the waiter's name is %q: pass the controller's name, such as \"app\"", name)
	}
	services := &access.Waiter{Kube: api, Clock: s.clock}
	if isNil(s.clock) {
		services.Clock = clock.RealClock{}
	}
	if api.Cluster() != nil {
		services.Queue = owner.NewQueue(s.clock)
	}
	w := &Waiter{
		hiddenServices: access.Hide(services), services: services, settings: s, name: name, client: c,
		index: watch.NewIndex(services.Queue.Wake), metrics: telemetry.For(name), budget: budget{limit: s.pollBudget},
	}
	services.Owners = owner.NewRegistry(api, services.Queue, w.index)
	w.store = &status.Store{Target: status.Target(s.store), Kube: api, Queue: services.Queue, Index: w.index, Clock: services.Clock}
	if err != nil {
		w.mistake = fmt.Errorf("waitfor: %w", err)
	}
	return w
}

// Start implements source.Source. The controller calls it; do not.
func (w *Waiter) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	switch {
	case w == nil || w.watches == nil:
		return errors.New("waitfor: this waiter cannot watch: make a controller's waiter with waitfor.New")
	case w.added.Swap(true):
		return fmt.Errorf("waitfor: waiter %q was added twice: make one for each controller", w.name)
	}
	w.services.Queue.Connect(queue)
	w.services.Owners.Start(ctx)
	w.watches.Start(ctx)
	w.startedAt.Store(new(w.now()))
	go w.services.Events.Send(ctx)
	go w.watchdog(ctx, w.metrics.Serve(w.census))
	return nil
}

func (w *Waiter) now() time.Time { return w.services.Clock.Now() }

// String names the source in the controller's log.
func (w *Waiter) String() string { return "kubewait waiter " + w.Name() }

// unusable reports why the waiter cannot run a wait.
func (w *Waiter) unusable() error {
	switch {
	case w == nil || w.metrics == nil:
		return errors.New("waitfor: there is no waiter: make one with waitfor.New and keep it in the reconciler")
	case w.mistake != nil:
		return w.mistake
	case w.startedAt.Load() == nil:
		return fmt.Errorf("waitfor: waiter %q is not running: add it to its controller with WatchesRawSource(waiter)", w.name)
	}
	return nil
}

// Until runs the waits for owner and saves their conditions. It is [Waiter.Begin],
// [Pass.Until] and [Pass.Commit] in one.
//
// Under StoreStatus it updates the owner's conditions and resourceVersion to what
// it saved, and keeps your unsaved edits, so that your own later update works.
func (w *Waiter) Until(ctx context.Context, owner client.Object, waits ...Wait) Outcome {
	p := w.Begin(owner)
	p.until(ctx, waits)
	return p.Commit(ctx)
}

// Notify enqueues the owner after the delay, or at once if that is not positive.
// Call it from any goroutine when the subject of a [Probe] may have changed.
//
// As with any timer on the queue, a reconcile that comes sooner takes its place.
func (w *Waiter) Notify(owner client.ObjectKey, after time.Duration) {
	switch {
	case w == nil || w.services == nil:
	case after > 0:
		w.services.Queue.WakeAt(owner, w.now().Add(after))
	default:
		w.services.Queue.Wake(owner, 0)
	}
}

// Name returns the name that the waiter was made with.
func (w *Waiter) Name() string {
	if w == nil {
		return ""
	}
	return w.name
}

// Client returns the cluster's client.
func (w *Waiter) Client() client.Client { return w.client }

// APIReader returns a reader that asks the API server, never a cache.
func (w *Waiter) APIReader() client.Reader {
	if w.services == nil || w.services.Kube.Cluster() == nil {
		return w.client
	}
	return w.services.Kube.Cluster().GetAPIReader()
}
