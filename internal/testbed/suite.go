package testbed

import (
	"context"
	"embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/internal/testbed/shapes"
	"github.com/kubewait/kubewait/test/envtest"
)

// Patience is how long to wait for something that must happen, on a loaded machine.
const Patience = 90 * time.Second

// parallelTests is how many tests run at once. They mostly wait, so Go's default of
// one for each core would waste the time.
const parallelTests = 24

// gcPercent trades memory for processor time, which the control plane needs.
const gcPercent = 400

// Scheme knows the built-in kinds, CRDs, Owner and the kinds of package shapes.
var Scheme = newScheme()

//go:embed config/*.yaml
var manifests embed.FS

var suite struct {
	plane  *envtest.ControlPlane
	client client.WithWatch
	// noWorkloads says why kube-controller-manager is not running.
	noWorkloads error
}

func newScheme() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(s))
	utilruntime.Must(apiextensionsv1.AddToScheme(s))
	utilruntime.Must(ownerv1.AddToScheme(s))
	utilruntime.Must(shapes.AddToScheme(s))
	return s
}

// OwnerCRD returns a new copy of Owner's definition.
func OwnerCRD() *apiextensionsv1.CustomResourceDefinition {
	return generatedCRD(ownerv1.GroupVersion.Group, "owners")
}

// ShapeCRD returns the definition of a kind in package shapes, by its plural name.
func ShapeCRD(resource string) *apiextensionsv1.CustomResourceDefinition {
	return generatedCRD(shapes.GroupVersion.Group, resource)
}

func generatedCRD(group, resource string) *apiextensionsv1.CustomResourceDefinition {
	manifest, err := manifests.ReadFile("config/" + group + "_" + resource + ".yaml")
	utilruntime.Must(err)
	crd := &apiextensionsv1.CustomResourceDefinition{}
	utilruntime.Must(yaml.UnmarshalStrict(manifest, crd))
	return crd
}

// Main runs the tests against a control plane that has the Owner CRD, and exits.
// Under -short it runs none of them, and starts nothing.
//
// If opts asks for kube-controller-manager and it is not installed, the suite
// runs without it: see [RequireWorkloads]. [SetPodFate] takes the place of opts.PodFate.
func Main(m *testing.M, opts envtest.Options) {
	utilruntime.Must(flag.Set("test.parallel", strconv.Itoa(parallelTests)))
	flag.Parse() // A -parallel flag wins.
	if testing.Short() {
		fmt.Println("skipped under -short: these tests need a control plane")
		os.Exit(0)
	}
	debug.SetGCPercent(gcPercent)
	stop, err := Start(context.Background(), opts)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if err := stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Start is the set-up of [Main], for a program that is not a test.
func Start(ctx context.Context, opts envtest.Options) (stop func() error, err error) {
	// What belongs to a test goes to its manager's Log instead.
	log.SetLogger(logr.Discard())
	klog.SetLoggerWithOptions(logr.Discard(), klog.ContextualLogger(true))

	opts.CRDs = append([]*apiextensionsv1.CustomResourceDefinition{OwnerCRD()}, opts.CRDs...)
	suite.noWorkloads = errors.New("set ControllerManager in the options given to testbed.Main")
	if opts.ControllerManager {
		suite.noWorkloads, opts.PodFate = nil, podFate
	}
	suite.plane, err = envtest.Start(ctx, opts)
	if errors.Is(err, envtest.ErrNoControllerManager) {
		suite.noWorkloads, opts.ControllerManager, opts.PodFate = err, false, nil
		suite.plane, err = envtest.Start(ctx, opts)
	}
	if err != nil {
		return nil, err
	}
	if suite.client, err = client.NewWithWatch(Config(), client.Options{Scheme: Scheme}); err != nil {
		return nil, errors.Join(err, suite.plane.Stop())
	}
	return suite.plane.Stop, nil
}

// Plane returns the suite's control plane.
func Plane() *envtest.ControlPlane {
	if suite.plane == nil {
		panic("testbed: call testbed.Main from TestMain")
	}
	return suite.plane
}

// Config returns a new copy of the administrator's configuration.
func Config() *rest.Config { return Plane().Config() }

// Client returns the administrator's client. It is uncached and unrecorded.
func Client() client.WithWatch {
	Plane()
	return suite.client
}

// Eventually repeats check until its assertions hold, and ends the test if
// they do not within [Patience]. The longer that takes, the less often it checks.
//
// No call of check outlasts it. Each runs on a goroutine of its own, so check must assert on
// its argument and not on t.
func Eventually(t testing.TB, check func(*assert.CollectT), msgAndArgs ...any) {
	t.Helper()
	// testify abandons the check that is running when time is up. That could then use t after
	// the test has ended, which panics. So a check holds this token, and the return takes it for good.
	token := make(chan struct{}, 1)
	token <- struct{}{}
	defer func() {
		<-token
		close(token)
	}()
	began := time.Now()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, isWanted := <-token
		if !isWanted {
			return
		}
		defer func() { token <- struct{}{} }()
		time.Sleep(min(time.Since(began)/5, 250*time.Millisecond))
		check(c)
	}, Patience, 25*time.Millisecond, msgAndArgs...)
}
