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
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/kubewait/kubewait/internal/telemetry"
	"github.com/kubewait/kubewait/internal/watch"
)

// Waiter runs the waits of one controller. It is safe for concurrent use.
type Waiter struct {
	settings
	name    string
	cluster cluster.Cluster // nil under NewForClient
	live    watch.Live
	metrics *telemetry.Controller
	events  *telemetry.Events // nil under NewForClient
	// mistake is what NewForClient could not return.
	mistake error

	started atomic.Bool
	hub     atomic.Pointer[watch.Hub]
	alarm   alarm
	owners  owners
	budget  budget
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
	w := newWaiter(watch.Live{Reader: c.GetAPIReader(), Client: c.GetClient()}, name, opts)
	if w.mistake != nil {
		return nil, w.mistake
	}
	events, err := telemetry.NewEvents(c, name)
	if err != nil {
		return nil, fmt.Errorf("waitfor: %w", err)
	}
	w.cluster, w.events = c, events
	w.owners.cache, w.owners.alarm = c.GetCache(), &w.alarm
	return w, nil
}

// NewForClient returns a Waiter for unit tests with the fake client. It reads
// through c and has no watches, queue or Events, so the test calls Reconcile again
// itself. Mistakes in the arguments are reported by the first wait.
func NewForClient(c client.Client, name string, opts ...Option) *Waiter {
	w := newWaiter(watch.Live{Reader: c, Client: c}, name, opts)
	if isNil(c) {
		w.mistake = errors.New("waitfor: the client is nil: pass one, such as fake.NewClientBuilder().Build()")
	}
	return w
}

func newWaiter(live watch.Live, name string, opts []Option) *Waiter {
	s, err := settingsOf(opts)
	if name == "" || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsSpace) {
		err = fmt.Errorf("the waiter's name is %q: pass the controller's name, such as \"app\"", name)
	}
	w := &Waiter{settings: s, name: name, live: live, metrics: telemetry.For(name)}
	w.budget.limit = s.pollBudget
	if err != nil {
		w.mistake = fmt.Errorf("waitfor: %w", err)
	}
	return w
}

// Start implements source.Source. The controller calls it; do not.
func (w *Waiter) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	switch {
	case w == nil || w.cluster == nil:
		return errors.New("waitfor: this waiter cannot watch: make a controller's waiter with waitfor.New")
	case w.started.Swap(true):
		return fmt.Errorf("waitfor: waiter %q was added twice: make one for each controller", w.name)
	}
	hub := watch.NewHub(ctx, w.cluster, w.alarm.set)
	w.alarm.connect(queue)
	w.owners.start(ctx, hub)
	w.hub.Store(hub)
	go w.events.Send(ctx)
	go w.watchdog(ctx, w.metrics.Serve(w.census))
	return nil
}

// String names the source in the controller's log.
func (w *Waiter) String() string { return "kubewait waiter " + w.Name() }

// unusable reports why the waiter cannot run a wait.
func (w *Waiter) unusable() error {
	switch {
	case w == nil || w.metrics == nil:
		return errors.New("waitfor: there is no waiter: make one with waitfor.New and keep it in the reconciler")
	case w.mistake != nil:
		return w.mistake
	case w.cluster != nil && w.hub.Load() == nil:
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
	p.run(ctx, waits, nil)
	return p.Commit(ctx)
}

// Notify enqueues the owner after the delay, or at once if that is not positive.
// Call it from any goroutine when the subject of a [Probe] may have changed.
//
// As with any timer on the queue, a reconcile that comes sooner takes its place.
func (w *Waiter) Notify(owner client.ObjectKey, after time.Duration) {
	if w != nil && w.cluster != nil {
		w.alarm.set(owner, after)
	}
}

// OnGone calls f, on a goroutine of its own, once the owner has left the manager's
// cache or the controller has stopped. Use it to drop what you keep per owner.
func (w *Waiter) OnGone(owner client.Object, f func()) {
	if f == nil || w.unusable() != nil || isNil(owner) {
		return
	}
	if memory, err := w.owners.memoryOf(owner); err == nil {
		memory.onGone(f)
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
func (w *Waiter) Client() client.Client { return w.live.Client }

// APIReader returns a reader that asks the API server, never a cache.
func (w *Waiter) APIReader() client.Reader { return w.live.Reader }

// Cluster returns what [New] was given, or nil for a waiter from [NewForClient].
func (w *Waiter) Cluster() cluster.Cluster { return w.cluster }
