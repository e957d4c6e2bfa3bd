package envtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"
	crenvtest "sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/kubewait/kubewait/internal/testbed/crds"
)

// startLimit bounds each step of start-up. A step takes seconds on an idle
// machine; this leaves room for many suites starting at once on two cores.
const startLimit = 5 * time.Minute

// ErrNoControllerManager is returned by [Start], before anything is started,
// when Options.ControllerManager is set and that binary is not among the others.
var ErrNoControllerManager = errors.New("kube-controller-manager is not installed")

// Options configure a control plane. The zero value gives etcd and kube-apiserver.
type Options struct {
	// CRDPaths names YAML files, or directories of them, whose CRDs are installed.
	CRDPaths []string

	// CRDs are installed too. They are not modified.
	CRDs []*apiextensionsv1.CustomResourceDefinition

	// ControllerManager also runs the real controllers for Deployments,
	// ReplicaSets, ReplicationControllers, StatefulSets, DaemonSets, Jobs and
	// their TTL, PodDisruptionBudgets, volume binding and protection, namespaces
	// and garbage collection, and one Node whose Pods change status without
	// running anything.
	//
	// A claim of the default StorageClass, "standard", gets a volume that holds
	// nothing, grows when the claim asks for more, and goes with the claim. A
	// claim of any other class stays Pending, and so does a Pod that uses it.
	//
	// The garbage collector takes up to 40 seconds to notice a CRD that is
	// installed after Start.
	ControllerManager bool

	// PodFate decides what becomes of each Pod; nil means [PodDefault] for all.
	// It is asked again several times a second until the Pod has finished or is
	// being deleted, so a test can hold a Pod and release it later. Calls come
	// from one goroutine and must not block. It needs ControllerManager.
	PodFate func(*corev1.Pod) Fate
}

// ControlPlane is a running control plane. It is safe for concurrent use.
type ControlPlane struct {
	binaries   binaries
	guard      *guard
	authority  *authority
	admin      *rest.Config
	kubeconfig string

	mu            sync.Mutex
	ports         portSet
	apiServer     *process
	apiServerArgs []string
	stopStandIns  func()
	stopped       bool
}

// Start returns once the control plane serves requests and its CRDs. It first
// installs the binaries if need be, and says so on standard error.
//
// The context bounds only start-up. After an error nothing is left to stop.
func Start(ctx context.Context, opts Options) (*ControlPlane, error) {
	if opts.PodFate != nil && !opts.ControllerManager {
		return nil, errors.New("envtest: Options.PodFate has no effect alone: set Options.ControllerManager too")
	}
	definitions, err := readCRDs(opts)
	if err != nil {
		return nil, fmt.Errorf("envtest: %w", err)
	}
	bins, err := findBinaries(ctx, opts.ControllerManager)
	if err != nil {
		return nil, fmt.Errorf("envtest: %w", err)
	}
	g, err := newGuard(os.TempDir())
	if err != nil {
		return nil, fmt.Errorf("envtest: %w", err)
	}
	cp := &ControlPlane{binaries: bins, guard: g}
	if err := cp.start(ctx, definitions, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("envtest: %w", err), cp.Stop())
	}
	return cp, nil
}

func (cp *ControlPlane) start(ctx context.Context, definitions []*apiextensionsv1.CustomResourceDefinition, opts Options) error {
	etcdURL, err := cp.startEtcd(ctx)
	if err != nil {
		return err
	}
	if err := cp.configureAPIServer(etcdURL); err != nil {
		return err
	}
	if err := cp.startAPIServer(ctx); err != nil {
		return err
	}
	// Not all of Install heeds the context, but it fails at once when the server goes.
	server := cp.apiServer
	keep := context.AfterFunc(ctx, server.kill)
	err = crds.Install(ctx, cp.Config(), definitions...)
	if !keep() {
		return context.Cause(ctx)
	}
	if err != nil || !opts.ControllerManager {
		return err
	}
	// The controllers come after the CRDs, so that the garbage collector knows them.
	if err := cp.startControllerManager(ctx); err != nil {
		return err
	}
	cp.stopStandIns, err = startStandIns(ctx, cp.Config(), opts.PodFate)
	return err
}

func readCRDs(opts Options) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	read := crenvtest.CRDInstallOptions{Paths: opts.CRDPaths, ErrorIfPathMissing: true}
	for i, crd := range opts.CRDs {
		if crd == nil {
			return nil, fmt.Errorf("remove the nil at Options.CRDs[%d]", i)
		}
		read.CRDs = append(read.CRDs, crd.DeepCopy())
	}
	if err := crenvtest.ReadCRDFiles(&read); err != nil {
		return nil, fmt.Errorf("reading Options.CRDPaths: %w", err)
	}
	return read.CRDs, nil
}

// Config returns a new copy of the administrator's client configuration.
func (cp *ControlPlane) Config() *rest.Config { return rest.CopyConfig(cp.admin) }

// UserConfig returns a client configuration for the named user, who may do
// only what RBAC bindings grant to that name or to one of the groups.
func (cp *ControlPlane) UserConfig(name string, groups ...string) (*rest.Config, error) {
	if name == "" {
		return nil, errors.New("envtest: a user needs a name")
	}
	return cp.authority.clientConfig(cp.admin.Host, name, groups...)
}

// Kubeconfig returns the path of the administrator's kubeconfig file.
func (cp *ControlPlane) Kubeconfig() string { return cp.kubeconfig }

// Kubectl returns the path of kubectl. Pass it --kubeconfig with
// [ControlPlane.Kubeconfig], or it talks to whichever cluster it finds.
func (cp *ControlPlane) Kubectl() string { return cp.binaries.kubectl }

// RestartAPIServer kills the API server, as a crash would, and returns once a
// new one is ready with the same address, credentials and data. After an error
// it may be called again.
func (cp *ControlPlane) RestartAPIServer(ctx context.Context) error {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	if cp.stopped {
		return errors.New("envtest: the control plane is stopped: Start a new one")
	}
	cp.apiServer.kill()
	if err := cp.startAPIServer(ctx); err != nil {
		return fmt.Errorf("envtest: %w", err)
	}
	return nil
}

// Stop ends every process and removes their files. Later calls do nothing.
func (cp *ControlPlane) Stop() error {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	if cp.stopped {
		return nil
	}
	cp.stopped = true
	if cp.stopStandIns != nil {
		cp.stopStandIns()
	}
	defer cp.ports.release()
	if err := cp.guard.close(); err != nil {
		return fmt.Errorf("envtest: %w", err)
	}
	return nil
}
