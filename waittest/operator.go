package waittest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const defaultTimeout = 90 * time.Second

// Config describes an operator and the API server that it runs against.
type Config struct {
	// Server is the configuration of the API server's administrator. It is required.
	Server *rest.Config
	// Scheme has the operator's kinds. Nil stands for the built-in kinds.
	Scheme *runtime.Scheme
	// Setup adds the controllers to a manager. It is required. It runs again at each
	// restart, perhaps on another goroutine, so build in it all that a process would lose.
	Setup func(manager.Manager) error
	// Options, if set, adjusts the manager's options before each start.
	Options func(*manager.Options)
	// RunAs, if set, is the account of the operator, to test its RBAC rules.
	RunAs *rest.Config
	// Timeout bounds a start, a stop, [Operator.Await] and [Operator.Settles].
	// Zero means 90 seconds.
	Timeout time.Duration
}

func (c Config) validate() error {
	switch {
	case c.Server == nil:
		return errors.New("Config.Server is nil: set it to the *rest.Config of your test's API server")
	case c.Setup == nil:
		return errors.New("Config.Setup is nil: set it to a function that adds your controllers to the manager")
	case c.Timeout < 0:
		return fmt.Errorf("Config.Timeout is %v: set a positive one, or leave it out", c.Timeout)
	}
	return nil
}

// Operator is a running operator that belongs to one test. Call its methods from
// the test's goroutine.
type Operator struct {
	// Namespace was made for this operator, whose cache holds no other.
	Namespace string
	// Client is the test's own client. It is uncached, and works while the operator is down.
	Client client.Client

	t        testing.TB
	config   Config
	fault    *plannedFault // nil outside a sweep
	activity activity
	log      logTail

	// mu is held for the whole of a restart.
	mu sync.Mutex
	// process is nil once the test has ended, or a restart has failed.
	process *process
}

// Start creates a namespace and runs the operator in it until the test ends. If the
// test fails, the end of the operator's log is printed.
//
// The manager has no metrics server and no leader election, and controller names
// may repeat, so tests can run in parallel. The namespace is left in place.
func Start(t testing.TB, config Config) *Operator {
	t.Helper()
	if err := config.validate(); err != nil {
		t.Fatalf("waittest: %v", err)
	}
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	o := &Operator{t: t, config: config}
	run, inSweep := t.(*scenarioRun)
	if inSweep {
		o.fault = run.fault
	}

	var err error
	if o.Client, err = client.New(config.Server, client.Options{Scheme: config.Scheme}); err != nil {
		t.Fatalf("waittest: making a client: %v", err)
	}
	if o.Namespace, err = createNamespace(config); err != nil {
		t.Fatalf("waittest: creating a namespace: %v", err)
	}
	t.Cleanup(o.shutDown)
	if inSweep {
		run.addOperator(o)
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	if o.process, err = o.startProcess(); err != nil {
		t.Fatalf("waittest: %v", err)
	}
	return o
}

// createNamespace does not use Operator.Client, whose scheme may lack the built-in kinds.
func createNamespace(config Config) (string, error) {
	core, err := corev1client.NewForConfig(config.Server)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), config.Timeout)
	defer cancel()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "waittest-"}}
	if namespace, err = core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return "", err
	}
	return namespace.Name, nil
}

// Restart kills the operator, so that it saves nothing more, and starts it again.
// In between it calls the functions, which can change the cluster behind its back.
func (o *Operator) Restart(whileDown ...func()) {
	o.t.Helper()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.process == nil {
		o.t.Fatal("waittest: the operator cannot be restarted: it has failed, or its test has ended")
	}
	if err := o.replaceProcess(whileDown...); err != nil {
		o.t.Fatalf("waittest: %v", err)
	}
}

// restartAfterKill replaces a process that was killed at a write, unless the test
// has replaced it already or has ended.
func (o *Operator) restartAfterKill(killed *process) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.process != killed {
		return
	}
	if err := o.replaceProcess(); err != nil {
		o.t.Errorf("waittest: after the kill: %v", err)
	}
}

// replaceProcess needs o.mu to be held.
func (o *Operator) replaceProcess(whileDown ...func()) (err error) {
	old := o.process
	o.process = nil
	old.kill()
	if err := old.stop(o.config.Timeout); err != nil {
		return err
	}
	o.log.add("waittest: the operator was killed, and starts again")
	for _, f := range whileDown {
		f()
	}
	o.process, err = o.startProcess()
	return err
}

func (o *Operator) shutDown() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.process != nil {
		if err := o.process.stop(o.config.Timeout); err != nil {
			o.t.Errorf("waittest: %v", err)
		}
		o.process = nil
	}
	if o.t.Failed() {
		o.t.Logf("the operator's log ends:\n%s", o.log.String())
	}
}
