//go:build unix

package envtest

import (
	"errors"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const patience, tick = 90 * time.Second, 25 * time.Millisecond

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	if ending := os.Getenv(endingVariable); ending != "" {
		startAndEnd(m, ending)
	}
	utilruntime.Must(flag.Set("test.parallel", "4")) // The tests mostly wait. A -parallel flag wins.
	flag.Parse()
	if testing.Short() && flag.Lookup("test.skip").Value.String() == "" {
		// An example has no way to skip itself.
		utilruntime.Must(flag.Set("test.skip", "^ExampleStart$"))
	}
	os.Exit(m.Run())
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("this test needs a control plane")
	}
}

// start returns a control plane that stops with the test, and its administrator's client.
func start(t *testing.T, opts Options) (*ControlPlane, kubernetes.Interface) {
	t.Helper()
	skipIfShort(t)
	cp, err := Start(t.Context(), opts)
	if errors.Is(err, ErrNoControllerManager) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cp.Stop()) })
	return cp, kubernetes.NewForConfigOrDie(cp.Config())
}
