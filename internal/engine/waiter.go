package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/internal/telemetry"
	"github.com/kubewait/kubewait/internal/watch"
)

// Settings are what the options of package waitfor set.
type Settings struct {
	Store      status.Destination
	PollBudget int
	StuckAfter time.Duration
	Paused     func(owner client.Object) bool
	Uncached   []client.Object
	// Clock is nil for the real one.
	Clock clock.WithDelayedExecution
	// Mistake is the first bad argument of an option.
	Mistake error
}

// Services are what a waiter shares with workflows and rollout gates.
type Services struct {
	Kube   *kube.Client
	Owners *owner.Registry
	Queue  *owner.Queue
	// Events is nil under NewForClient, and then records nothing.
	Events *telemetry.Events
	// Clock tells the time of deadlines and backoffs. Timeouts of requests, and timers
	// that wait for a cache, use the real one.
	Clock clock.WithDelayedExecution
}

// Waiter runs the waits of one controller. A *waitfor.Waiter converts to it, so it exports no field.
type Waiter struct {
	services Services
	settings Settings
	name     string
	client   client.Client
	// mistake is a bad argument of the constructor. NewForClient returns no error, so each wait reports it.
	mistake error

	index    *watch.Index
	watches  *watch.Watches // nil under NewForClient
	store    *status.Store
	metrics  *telemetry.Controller
	memories owner.Slot[memory]
	budget   budget

	// added is set by the first Start, so that a second controller is refused.
	added atomic.Bool
	// running is set once the waiter can run waits.
	running atomic.Bool
	// leadingSince is the time of the first pass. Under EnableWarmup, Start comes long before the election.
	leadingSince atomic.Pointer[time.Time]

	mu         sync.Mutex
	pauseHooks []func(context.Context, client.Object) error
}

// New is documented in package waitfor.
func New(c cluster.Cluster, name string, s Settings) (*Waiter, error) {
	if IsNil(c) {
		return nil, errors.New("waitfor: the cluster is nil: pass the manager")
	}
	w := newWaiter(c.GetClient(), kube.New(c), name, s)
	if w.mistake != nil {
		return nil, w.mistake
	}
	var err error
	w.services.Events, err = telemetry.NewEvents(c, name)
	if err != nil {
		return nil, fmt.Errorf("waitfor: %w", err)
	}
	w.watches, err = watch.NewWatches(w.services.Kube, w.index, w.settings.Uncached)
	if err != nil {
		return nil, fmt.Errorf("waitfor: %w", err)
	}
	return w, nil
}

// NewForClient is documented in package waitfor.
func NewForClient(c client.Client, name string, s Settings) *Waiter {
	w := newWaiter(c, kube.NewForClient(c), name, s)
	if IsNil(c) {
		w.mistake = errors.New("waitfor: the client is nil: pass one, such as fake.NewClientBuilder().Build()")
	}
	w.running.Store(true)
	return w
}

func newWaiter(c client.Client, api *kube.Client, name string, s Settings) *Waiter {
	err := s.Mistake
	if name == "" || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsSpace) {
		err = fmt.Errorf("the waiter's name is %q: pass the controller's name, such as \"app\"", name)
	}
	services := Services{Kube: api, Clock: s.Clock}
	if IsNil(s.Clock) {
		services.Clock = clock.RealClock{}
	}
	if api.Cluster() != nil {
		services.Queue = owner.NewQueue(s.Clock)
	}
	w := &Waiter{
		services: services, settings: s, name: name, client: c,
		index: watch.NewIndex(services.Queue.Wake), metrics: telemetry.For(name),
		budget: make(budget, max(s.PollBudget, 0)), // A negative one is in s.Mistake.
	}
	w.services.Owners = owner.NewRegistry(api, services.Queue, w.index)
	w.store = &status.Store{Destination: s.Store, Kube: api, Queue: services.Queue, Index: w.index, Clock: services.Clock}
	if err != nil {
		w.mistake = fmt.Errorf("waitfor: %w", err)
	}
	return w
}

// Services returns what the waiter shares.
func (w *Waiter) Services() *Services { return &w.services }

// Start is documented in package waitfor.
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
	w.running.Store(true)
	go w.services.Events.Send(ctx)
	go w.watchdog(ctx, w.metrics.Serve(w.countWaits))
	return nil
}

func (w *Waiter) now() time.Time { return w.services.Clock.Now() }

// unusable returns why the waiter cannot run a wait, or nil if it can.
func (w *Waiter) unusable() error {
	switch {
	case w == nil || w.metrics == nil:
		return errors.New("waitfor: there is no waiter: make one with waitfor.New and keep it in the reconciler")
	case w.mistake != nil:
		return w.mistake
	case !w.running.Load():
		return fmt.Errorf("waitfor: waiter %q is not running: add it to its controller with WatchesRawSource(waiter)", w.name)
	}
	return nil
}

// Notify is documented in package waitfor.
func (w *Waiter) Notify(owner client.ObjectKey, after time.Duration) {
	switch {
	case w == nil:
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

// OnPause has hook called at the end of every pass over a paused owner, to give up
// what such an owner must not hold.
func (w *Waiter) OnPause(hook func(context.Context, client.Object) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pauseHooks = append(w.pauseHooks, hook)
}

func (w *Waiter) currentPauseHooks() []func(context.Context, client.Object) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pauseHooks
}

// Check checks a subject once and uncached, which fills in the objects that it reads
// into. It decides and stores nothing, and the waiter need not have been started.
func (w *Waiter) Check(ctx context.Context, subject Subject) (condition.Verdict, error) {
	if err := subject.validate(); err != nil {
		return condition.Verdict{}, err
	}
	in := checkInput{reader: watch.Reader{Client: w.services.Kube, Watches: w.watches}, now: w.now()}
	in.probeTimeout = DefaultCheckTimeout
	found, err := checkSafely(ctx, subject.checker, in)
	return condition.Verdict{State: found.State, Reason: found.Reason, Message: found.Message}, err
}

// IsPaused reports whether WithPause holds the owner.
func (w *Waiter) IsPaused(owner client.Object) bool {
	return w.settings.Paused != nil && w.settings.Paused(owner)
}

// Peek returns the state from which the wait would go on, as the owner stores it under the wait's name or else a
// former one. A state that a wait would drop, such as a plain Met, is still returned if it is about this
// generation. Peek uses no memory and makes no request.
func (w *Waiter) Peek(owner client.Object, wait Wait, formerNames ...string) decide.State {
	state, generation := w.store.Peek(owner, append([]string{wait.Name}, formerNames...)...)
	if state.IsPaused() {
		state = state.Unpause(resumedSpec(owner, generation, &state), w.now())
	}
	if !state.MustOutlastRestart() && state.Generation == generation {
		return state
	}
	rules := wait.rules(generation)
	return rules.Resume(state, w.now())
}

// StoresInStatus reports whether the waiter itself writes waits to the owner's status.
func (w *Waiter) StoresInStatus() bool { return w.settings.Store == status.ToServer }

// IsStateAnnotation reports whether key is the annotation in which StoreAnnotation keeps waits.
func IsStateAnnotation(key string) bool { return key == status.Annotation }

// Generation returns the owner's generation as its waits count it, which leaves out their own writes.
func Generation(owner client.Object) int64 { return status.Generation(owner) }

// HasSpecOf reports whether the owner has the generation, or has left it only by the writes of its waits.
func HasSpecOf(owner client.Object, generation int64) bool {
	return status.HasSpecOf(owner, generation)
}

// readerFor returns a reader that subscribes the owner to whatever it reads.
func (w *Waiter) readerFor(registration *owner.Registration) watch.Reader {
	return watch.Reader{Client: w.services.Kube, Watches: w.watches, Subscriber: &registration.Subscriber}
}
