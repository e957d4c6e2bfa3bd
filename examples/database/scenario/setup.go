// Package scenario holds the tests that an operator of Databases must pass. The example's
// operator and its hand-written peer in test/bench both run them.
//
// They use only kubewait's public packages. This file starts the control plane and the operator.
package scenario

import (
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
	"github.com/kubewait/kubewait/examples/database/fakestore"
	"github.com/kubewait/kubewait/examples/database/store"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waittest"
)

// Setup adds the operator under test to a manager.
type Setup func(ctrl.Manager, store.Config) error

// addToScheme writes only once, since an earlier test's watches may still be reading the scheme.
var addToScheme = sync.OnceValue(func() error { return v1.AddToScheme(scheme.Scheme) })

// StartCluster runs a control plane until the test ends. Without kube-controller-manager
// it skips the test, or fails it if CI=true.
func StartCluster(t *testing.T, crdPath string) *rest.Config {
	if testing.Short() {
		t.Skip("this test needs a control plane")
	}
	ctrl.SetLogger(logr.Discard()) // Each operator has a log of its own, which a failure prints.
	require.NoError(t, addToScheme())
	plane, err := envtest.Start(t.Context(), envtest.Options{CRDPaths: []string{crdPath}, ControllerManager: true, PodFate: podFate})
	if errors.Is(err, envtest.ErrNoControllerManager) && os.Getenv("CI") != "true" {
		t.Skipf("this test needs the real workload controllers: %v", err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	return plane.Config()
}

// newUser starts the operator in a namespace of its own.
func newUser(t testing.TB, server *rest.Config, setup Setup, backupTimeout time.Duration) *user {
	c, err := client.NewWithWatch(server, client.Options{})
	require.NoError(t, err)
	u := &user{t: t, store: fakestore.New(c, func(string, ...any) {})}
	u.Operator = waittest.Start(t, waittest.Config{Server: server, Setup: func(mgr ctrl.Manager) error {
		u.starts.Add(1)
		return setup(mgr, store.Config{Admin: u.store, Retry: retry, BackupTimeout: backupTimeout})
	}})
	u.history = record(t, c, u.Namespace)
	return u
}
