package waits

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

func TestMain(m *testing.M) { testbed.Main(m, envtest.Options{}) }

// setup describes a controller for the owners of one namespace.
type setup struct {
	// wait is the one wait of each reconcile, unless reconcile is set.
	wait      func(*ownerv1.Owner) waitfor.Wait
	reconcile func(context.Context, *waitfor.Waiter, *ownerv1.Owner) (reconcile.Result, error)

	// owner is the kind to reconcile, if that is not Owner. Then reconcileAny is called.
	owner        client.Object
	reconcileAny func(context.Context, *waitfor.Waiter, client.Object) (reconcile.Result, error)

	options    []waitfor.Option
	controller controller.Options
	manager    func(*manager.Options)
	user       *rest.Config
	// filtered puts a GenerationChangedPredicate on the whole controller.
	filtered bool
	// wideCache caches every namespace.
	wideCache bool
	// unwired leaves the waiter out of the controller.
	unwired bool
}

// operator is a running setup.
type operator struct {
	*testbed.Manager
	t      *testing.T
	name   string
	waiter *waitfor.Waiter

	mu      sync.Mutex
	returns map[string][]returned
	running int
}

// returned is the end of one reconcile.
type returned struct {
	reconcile.Result
	err error
}

var operators atomic.Int64

func (s space) start(with setup) *operator {
	op := s.prepare(with)
	op.Run()
	return op
}

func (s space) prepare(with setup) *operator {
	t, cached := s.t, s.ns
	if with.wideCache {
		cached = ""
	}
	if with.user == nil {
		with.user = testbed.Config()
	}
	if with.manager == nil {
		with.manager = func(*manager.Options) {}
	}
	if with.owner == nil {
		with.owner = &ownerv1.Owner{}
	}
	op := &operator{t: t, name: fmt.Sprint("waits-", operators.Add(1)), returns: map[string][]returned{}}
	op.Manager = testbed.NewManagerFor(t, with.user, cached, with.manager)
	var err error
	op.waiter, err = waitfor.New(op.Manager, op.name, with.options...)
	require.NoError(t, err)

	ours := predicate.NewPredicateFuncs(func(o client.Object) bool { return cmp.Or(o.GetNamespace(), o.GetName()) == s.ns })
	b := builder.ControllerManagedBy(op.Manager).Named(op.name).For(with.owner, builder.WithPredicates(ours)).WithOptions(with.controller)
	if with.filtered {
		b = b.WithEventFilter(predicate.GenerationChangedPredicate{})
	}
	if !with.unwired {
		b = b.WatchesRawSource(op.waiter)
	}
	require.NoError(t, b.Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		owner := with.owner.DeepCopyObject().(client.Object)
		if err := op.GetCache().Get(ctx, req.NamespacedName, owner); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		return op.count(req.Name, func() (reconcile.Result, error) {
			switch {
			case with.reconcileAny != nil:
				return with.reconcileAny(ctx, op.waiter, owner)
			case with.reconcile != nil:
				return with.reconcile(ctx, op.waiter, owner.(*ownerv1.Owner))
			}
			return op.waiter.Until(ctx, owner, with.wait(owner.(*ownerv1.Owner))).Result()
		})
	})))
	return op
}

func (op *operator) count(name string, f func() (reconcile.Result, error)) (reconcile.Result, error) {
	op.mu.Lock()
	op.running++
	op.mu.Unlock()
	result, err := f()
	op.mu.Lock()
	defer op.mu.Unlock()
	op.running--
	op.returns[name] = append(op.returns[name], returned{result, err})
	return result, err
}

// results lists what the owner's reconciles have returned.
func (op *operator) results(owner string) []returned {
	op.mu.Lock()
	defer op.mu.Unlock()
	return slices.Clone(op.returns[owner])
}

// awaitError returns the first error of the owner's reconciles.
func (op *operator) awaitError(owner string) (err error) {
	op.t.Helper()
	testbed.Eventually(op.t, func(c *assert.CollectT) {
		results := op.results(owner)
		if i := slices.IndexFunc(results, func(r returned) bool { return r.err != nil }); i >= 0 {
			err = results[i].err
		}
		assert.Error(c, err)
	})
	return err
}

// activity changes with every reconcile and request.
func (op *operator) activity() (reconciles, requests int) {
	op.mu.Lock()
	defer op.mu.Unlock()
	for _, r := range op.returns {
		reconciles += len(r)
	}
	return reconciles + op.running, op.Requests.Count(testbed.Match{})
}

// settle returns once a whole second has passed with no reconcile and no request.
func (op *operator) settle() {
	op.t.Helper()
	testbed.Eventually(op.t, func(c *assert.CollectT) {
		reconciles, requests := op.activity()
		time.Sleep(time.Second)
		nowReconciles, nowRequests := op.activity()
		op.mu.Lock()
		defer op.mu.Unlock()
		assert.Equal(c, [3]int{reconciles, requests, 0}, [3]int{nowReconciles, nowRequests, op.running})
	}, "the operator never came to rest")
}

// writes counts the status writes that the server accepted.
func (op *operator) writes() int {
	return op.Requests.Count(testbed.Match{Verb: testbed.Write, Subresource: "status", Code: 200})
}
