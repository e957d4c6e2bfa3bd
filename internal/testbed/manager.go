package testbed

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// Manager is a controller manager that belongs to one test.
type Manager struct {
	manager.Manager
	// Log is printed if the test fails.
	Log *Log
	// Requests sees every API request that the manager makes.
	Requests *Recorder

	t    testing.TB
	stop func()
}

// NewManager returns an administrator's manager whose cache holds only the
// namespace, or every namespace for "". Add controllers, then call [Manager.Run].
func NewManager(t testing.TB, namespace string, adjust ...func(*manager.Options)) *Manager {
	t.Helper()
	return NewManagerFor(t, Config(), namespace, adjust...)
}

// NewManagerFor is [NewManager] with another configuration, such as a [User]'s.
func NewManagerFor(t testing.TB, cfg *rest.Config, namespace string, adjust ...func(*manager.Options)) *Manager {
	t.Helper()
	m := &Manager{Log: &Log{}, Requests: &Recorder{}, t: t}
	opts := manager.Options{
		Scheme:                  Scheme,
		Logger:                  m.Log.Logger(),
		BaseContext:             func() context.Context { return log.IntoContext(context.Background(), m.Log.Logger()) },
		Metrics:                 metricsserver.Options{BindAddress: "0"},
		GracefulShutdownTimeout: new(Patience),
		Controller:              config.Controller{SkipNameValidation: new(true)},
	}
	if namespace != "" {
		opts.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	}
	ChooseQueue(&opts)
	for _, f := range adjust {
		f(&opts)
	}
	var err error
	m.Manager, err = manager.New(m.Requests.Wrap(cfg), opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the manager's log ends:\n%s", m.Log.tail(200))
		}
	})
	return m
}

// Run starts the manager in the background, until [Manager.Stop] or the end of
// the test. It returns once the cache can be read, which may be before the
// controllers have started or leadership is won.
func (m *Manager) Run() {
	m.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		defer cancel()
		done <- m.Start(ctx)
	}()
	m.stop = sync.OnceFunc(func() {
		cancel()
		select {
		case err := <-done:
			assert.NoError(m.t, err, "the manager failed")
		case <-time.After(2 * Patience):
			m.t.Error("the manager did not stop")
		}
	})
	m.t.Cleanup(m.stop)

	syncing, cancelSync := context.WithTimeout(ctx, Patience)
	defer cancelSync()
	require.True(m.t, m.GetCache().WaitForCacheSync(syncing), "the manager's cache did not sync")
}

// Stop returns once the manager has stopped. A stopped manager cannot run
// again: make a new one to stand for a restart.
func (m *Manager) Stop() {
	if m.stop != nil {
		m.stop()
	}
}
