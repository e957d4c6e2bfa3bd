// Package sweeps runs both sweeps of package waittest on an example.
package sweeps

import (
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waittest"
)

// Run kills the scenario's operator, and makes its cache lag. The end state must stay the same.
// It disturbs the operator at every write under -long, and else at a sample of them.
func Run(t *testing.T, scenario func(testing.TB)) {
	options := []waittest.SweepOption{waittest.SameEndState(), waittest.Parallel(4), waittest.Sample(testbed.Sized(2, 0))}
	// They mostly wait, so t.Parallel's limit of one test for each core would waste the time.
	var both sync.WaitGroup
	both.Go(func() { t.Run("kill", func(t *testing.T) { waittest.KillAtEachWrite(t, scenario, options...) }) })
	both.Go(func() { t.Run("lag", func(t *testing.T) { waittest.LagAtEachWrite(t, scenario, options...) }) })
	both.Wait()
}

// StartCluster runs a control plane with the CRDs in ./config until the test ends.
func StartCluster(t *testing.T, addToScheme func(*runtime.Scheme) error) (*rest.Config, *runtime.Scheme) {
	if testing.Short() {
		t.Skip("this test needs a control plane")
	}
	log.SetLogger(logr.Discard()) // Each operator has a log of its own, which a failure prints.
	scheme := runtime.NewScheme()
	require.NoError(t, clientgoscheme.AddToScheme(scheme))
	require.NoError(t, addToScheme(scheme))
	plane, err := envtest.Start(t.Context(), envtest.Options{CRDPaths: []string{"config"}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	return plane.Config(), scheme
}
