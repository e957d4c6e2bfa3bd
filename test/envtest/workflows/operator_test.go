package workflows

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	testingclock "k8s.io/utils/clock/testing"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

func TestMain(m *testing.M) { testbed.Main(m, envtest.Options{ControllerManager: true}) }

type (
	App  = ownerv1.Owner
	node = dependent.Node[*App]
)

const flowName = "shop.example.com/app"

var (
	anyRequest = testbed.Match{Where: func(r testbed.Request) bool { return r.Verb != "watch" && r.Resource != "events" }}
	applies    = testbed.Match{Where: func(r testbed.Request) bool { return r.Apply }}
	deletes    = testbed.Match{Verb: "delete"}

	statusWrites = testbed.Match{Verb: testbed.Write, Subresource: "status"}
)

// An operator runs workflows for the owners of one namespace, with no Owns line.
type operator struct {
	*testbed.Manager
	t  *testing.T
	ns string

	// These may be set before start.
	config  *rest.Config
	adjust  []func(*manager.Options)
	options []waitfor.Option
	// settings need no Name.
	settings dependent.Config
	onReport func(*App, dependent.Report)
	// beforePass, unless it is nil, keeps the worker busy.
	beforePass func()
	// second is another workflow for the same owners.
	second       []node
	secondConfig dependent.Config

	waiter *waitfor.Waiter
	flow   *dependent.Workflow[*App]
	passes atomic.Int64
	report atomic.Pointer[dependent.Report]
}

func newOperator(t *testing.T) *operator {
	t.Parallel()
	return &operator{t: t, ns: testbed.Namespace(t), config: testbed.Config()}
}

// useFakeClock stops the workflow's timers, so that only an event or a step of the clock
// can wake an owner.
func (o *operator) useFakeClock() *testingclock.FakeClock {
	clock := testingclock.NewFakeClock(time.Now())
	o.options = append(o.options, waitfor.WithClock(clock))
	return clock
}

// events returns the notes of the namespace's Events that have the reason.
func (o *operator) events(t assert.TestingT, reason string) (notes []string) {
	var events eventsv1.EventList
	assert.NoError(t, testbed.Client().List(o.t.Context(), &events, client.InNamespace(o.ns)))
	for _, event := range events.Items {
		if event.Reason == reason {
			notes = append(notes, event.Type+": "+event.Note)
		}
	}
	return notes
}

// announces returns once an Event with the reason matches, and checks that it was logged too.
func (o *operator) announces(reason, pattern string) {
	o.t.Helper()
	testbed.Eventually(o.t, func(c *assert.CollectT) {
		assert.Regexp(c, pattern, strings.Join(o.events(c, reason), "\n"))
	})
	assert.NotEmpty(o.t, o.Log.Lines(reason))
}

// start runs the steps in a new manager, which remembers nothing of the last one.
func (o *operator) start(steps ...node) *operator {
	o.t.Helper()
	o.prepare(steps...)
	o.Run()
	return o
}

// prepare is start without running the manager, so that faults can be set first.
func (o *operator) prepare(steps ...node) {
	o.t.Helper()
	if o.Manager != nil {
		o.Stop()
	}
	mgr := testbed.NewManagerFor(o.t, o.config, o.ns, o.adjust...)
	waiter, err := waitfor.New(mgr, o.ns, o.options...)
	require.NoError(o.t, err)
	o.settings.Name = flowName
	flow, err := dependent.NewWorkflow(waiter, o.settings, steps...)
	require.NoError(o.t, err)
	flow.OnReport(o.onReport)
	var second *dependent.Workflow[*App]
	if o.second != nil {
		second, err = dependent.NewWorkflow(waiter, o.secondConfig, o.second...)
		require.NoError(o.t, err)
	}
	o.Manager, o.waiter, o.flow = mgr, waiter, flow
	beforePass := o.beforePass
	require.NoError(o.t, ctrl.NewControllerManagedBy(mgr).For(&App{}).WatchesRawSource(waiter).
		WithOptions(controller.Options{RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](5*time.Millisecond, 250*time.Millisecond)}).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			if beforePass != nil {
				beforePass()
			}
			app := &App{}
			if err := mgr.GetClient().Get(ctx, req.NamespacedName, app); err != nil {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			report := flow.Reconcile(ctx, app)
			// A pass over an owner from a stale cache does nothing, and so shows nothing.
			if steps := report.Steps(); len(steps) == 0 || steps[0].State != dependent.StepSkipped || app.DeletionTimestamp != nil {
				defer o.passes.Add(1)
				o.report.Store(&report)
			}
			result, err := report.Result()
			if second != nil {
				_, secondErr := second.Reconcile(ctx, app).Result()
				err = errors.Join(err, secondErr)
			}
			return result, err
		})))
}

func (o *operator) create(spec ownerv1.OwnerSpec) *App {
	return testbed.CreateOwner(o.t, o.ns, "web", spec)
}

// poke returns once whole passes have begun and ended since it was called.
func (o *operator) poke(app *App) {
	o.t.Helper()
	until := o.passes.Load() + 3
	require.Eventually(o.t, func() bool {
		o.waiter.Notify(client.ObjectKeyFromObject(app), 0)
		return o.passes.Load() >= until
	}, testbed.Patience, 10*time.Millisecond)
}

// awaitIdle returns once a second has gone by with no pass, so that no earlier wake-up
// can stand in for the event that the test causes next.
func (o *operator) awaitIdle() {
	o.t.Helper()
	last := int64(-1)
	require.Eventually(o.t, func() bool {
		before := last
		last = o.passes.Load()
		return last == before
	}, testbed.Patience, time.Second)
}

// settle returns once passes make no request at all, and empties the recorder.
func (o *operator) settle(app *App) {
	o.t.Helper()
	for deadline := time.Now().Add(testbed.Patience); ; {
		o.Requests.Reset()
		o.poke(app)
		made := o.Requests.List(anyRequest)
		if len(made) == 0 {
			return
		}
		require.True(o.t, time.Now().Before(deadline), "passes go on making requests: %v", made)
	}
}

// sees returns once the manager's cache has obj as it is, or newer. The workflow's own cache is sent the same
// events at the same time. The first call for a kind costs a list.
func (o *operator) sees(obj client.Object) {
	o.t.Helper()
	testbed.Eventually(o.t, func(c *assert.CollectT) {
		cached := obj.DeepCopyObject().(client.Object)
		require.NoError(c, o.GetCache().Get(o.t.Context(), client.ObjectKeyFromObject(obj), cached))
		have, want := cached.GetResourceVersion(), obj.GetResourceVersion()
		assert.True(c, len(have) > len(want) || len(have) == len(want) && have >= want)
	})
}
