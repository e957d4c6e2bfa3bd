package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

// A world is an operator, its owners and their subjects. It checks the invariants
// on every reconcile, every stored version of an owner and every step of a workflow.
type world struct {
	setup
	t testing.TB
	// elsewhere is where workflows put what cannot have an owner reference.
	namespace, elsewhere string
	// api sees the requests of every operator that the world has had.
	api       testbed.Recorder
	operators []*operator
	cloud     cloud
	neighbour *neighbour // nil unless hostile is set
	// cast has the latest owner of each name. actors has all, by spec.target.
	cast   map[string]*actor
	actors sync.Map
	serial atomic.Int64

	inProbes     atomic.Pointer[func(context.Context) error]
	inConditions atomic.Pointer[func()]
	reconciles   atomic.Int64

	mu         sync.Mutex
	violations map[string]string
	waiters    []*waitfor.Waiter
}

// setup is how a world's operator differs from the usual.
type setup struct {
	// replicas is 1 if zero. All are active unless elected is set.
	replicas int
	elected  bool
	store    waitfor.Store
	// workers is 6 if zero.
	workers int
	// specOnly keeps status writes from causing reconciles.
	specOnly bool
	// verdictOnly is set on every Await of Kubernetes objects.
	verdictOnly bool
	// hostile adds a neighbour, and a Deployment to the workflow.
	hostile bool
	adjust  func(*manager.Options)
}

// newWorld starts no operator until something is awaited.
func newWorld(t testing.TB, s setup) *world {
	w := emptyWorld(t, s)
	w.namespace, w.operators = testbed.Namespace(t), make([]*operator, max(s.replicas, 1))
	w.followHistory()
	if s.hostile {
		w.neighbour = newNeighbour(w)
	}
	return w
}

// newSweptWorld leaves its operator to package waittest, which kills and restarts it.
func newSweptWorld(t testing.TB, s setup) (*world, *waittest.Operator) {
	w := emptyWorld(t, s)
	op := waittest.Start(t, waittest.Config{
		Server: testbed.Config(), RunAs: w.api.Wrap(testbed.Config()), Scheme: testbed.Scheme, Options: w.configure,
		Setup: func(mgr manager.Manager) error {
			_, err := w.addController(mgr)
			return err
		},
	})
	w.namespace = op.Namespace
	w.followHistory()
	return w, op
}

func emptyWorld(t testing.TB, s setup) *world {
	w := &world{setup: s, t: t, elsewhere: testbed.Namespace(t), cast: map[string]*actor{}, violations: map[string]string{}}
	w.cloud.world = w
	t.Cleanup(w.reportViolations)
	w.followOrder()
	return w
}

// violate keeps the first breach of each invariant. Any goroutine may call it.
func (w *world) violate(invariant, format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.violations[invariant] == "" {
		w.violations[invariant] = fmt.Sprintf(format, args...)
	}
}

func (w *world) reportViolations() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, invariant := range slices.Sorted(maps.Keys(w.violations)) {
		w.t.Errorf("BROKEN: %s: %s", invariant, w.violations[invariant])
	}
}

func (w *world) broken() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.violations) > 0
}

// await repeats check until it returns nil, and meanwhile replaces operators that
// have died, as a Deployment would. It ends the test once an invariant is broken.
func (w *world) await(what string, check func() error) {
	w.t.Helper()
	for limit := time.Now().Add(testbed.Patience); ; {
		w.revive()
		began := time.Now()
		err := check()
		switch {
		case w.broken():
			w.t.FailNow()
		case err == nil:
			return
		case time.Now().After(limit):
			require.NoError(w.t, err, "BROKEN: %s", what)
		}
		// Checking must not take the server's time from the operator.
		time.Sleep(min(50*time.Millisecond+3*time.Since(began), time.Second))
	}
}

// writes matches all but the Events and Leases, which no wait depends on.
var writes = testbed.Match{Verb: testbed.Write, Where: func(r testbed.Request) bool {
	return r.Resource != "events" && r.Resource != "leases"
}}

var statusWrites = testbed.Match{Verb: testbed.Write, Subresource: "status"}

// unless makes a check for await.
func unless(happened bool) error {
	if happened {
		return nil
	}
	return errors.New("it has not happened")
}

// awaitReconciles waits until n more have begun.
func (w *world) awaitReconciles(n int64) {
	w.t.Helper()
	n += w.reconciles.Load()
	w.await("the owner is reconciled", func() error { return unless(w.reconciles.Load() >= n) })
}

// awaitSilence waits for a stretch with no write and no reconcile.
func (w *world) awaitSilence(stretch time.Duration) {
	w.t.Helper()
	var last int64
	since := time.Now()
	w.await("writes stop when the faults do", func() error {
		if now := w.reconciles.Load() + int64(w.api.Count(writes)); now != last {
			last, since = now, time.Now()
		}
		if time.Since(since) < stretch {
			return fmt.Errorf("%d reconciles and %d writes, and counting", w.reconciles.Load(), w.api.Count(writes))
		}
		return nil
	})
}
