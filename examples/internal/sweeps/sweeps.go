// Package sweeps runs both sweeps of package waittest on an example.
package sweeps

import (
	"flag"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waittest"
)

var long = flag.Bool("long", false, "disturb the operator at every write, not at a sample of them")

// Run kills the scenario's operator, and makes its cache lag. The end state must stay the same.
func Run(t *testing.T, scenario func(testing.TB)) {
	sample := 2
	if *long {
		sample = 0
	}
	options := []waittest.SweepOption{waittest.SameEndState(), waittest.Parallel(4), waittest.Sample(sample)}
	t.Run("kill", func(t *testing.T) {
		t.Parallel()
		waittest.KillAtEachWrite(t, scenario, options...)
	})
	t.Run("lag", func(t *testing.T) {
		t.Parallel()
		waittest.LagAtEachWrite(t, scenario, options...)
	})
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
