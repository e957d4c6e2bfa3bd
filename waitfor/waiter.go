package waitfor

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/kubewait/kubewait/internal/engine"
)

// Waiter runs the waits of one controller. It is safe for concurrent use.
type Waiter engine.Waiter

var _ source.Source = (*Waiter)(nil)

// New returns a Waiter for one controller, which must be given it as a source:
//
//	ctrl.NewControllerManagedBy(mgr).For(&App{}).WatchesRawSource(waiter).Complete(r)
//
// c is usually the manager. The name labels metrics and Events; use the controller's.
func New(c cluster.Cluster, name string, opts ...Option) (*Waiter, error) {
	w, err := engine.New(c, name, settingsOf(opts))
	return (*Waiter)(w), err
}

// NewForClient returns a Waiter for unit tests with the fake client. It reads
// through c and has no watches, queue or Events, so the test calls Reconcile again
// itself. Mistakes in the arguments are reported by the first wait.
func NewForClient(c client.Client, name string, opts ...Option) *Waiter {
	return (*Waiter)(engine.NewForClient(c, name, settingsOf(opts)))
}

// Start implements source.Source. The controller calls it; do not.
func (w *Waiter) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	return (*engine.Waiter)(w).Start(ctx, queue)
}

// String names the source in the controller's log.
func (w *Waiter) String() string { return "kubewait waiter " + w.Name() }

// Until runs the waits for owner and saves their conditions. It is [Waiter.Begin],
// [Pass.Until] and [Pass.Commit] in one.
//
// It updates the owner's conditions, or annotation, and its resourceVersion to what
// it saved, and keeps your unsaved edits, so that your own later update works.
func (w *Waiter) Until(ctx context.Context, owner client.Object, waits ...Wait) Outcome {
	return Outcome((*engine.Waiter)(w).Until(ctx, owner, forEngine(make([]engine.Wait, 0, fewWaits), waits)...))
}

// Notify enqueues the owner after the delay, or at once if that is not positive.
// Call it from any goroutine when the subject of a [Probe] may have changed.
//
// As with any timer on the queue, a reconcile that comes sooner takes its place.
func (w *Waiter) Notify(owner client.ObjectKey, after time.Duration) {
	(*engine.Waiter)(w).Notify(owner, after)
}

// Name returns the name that the waiter was made with.
func (w *Waiter) Name() string { return (*engine.Waiter)(w).Name() }

// Client returns the cluster's client.
func (w *Waiter) Client() client.Client { return (*engine.Waiter)(w).Client() }
