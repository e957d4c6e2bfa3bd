package waittest_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waittest"
)

func TestMain(m *testing.M) { testbed.Main(m, envtest.Options{}) }

// reconcileFunc is the whole of a test's operator.
type reconcileFunc func(context.Context, client.Client, *ownerv1.Owner) (ctrl.Result, error)

func configOf(f reconcileFunc) waittest.Config {
	return waittest.Config{Server: testbed.Config(), Scheme: testbed.Scheme, Setup: func(mgr ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(mgr).For(&ownerv1.Owner{}).Complete(
			reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
				owner := &ownerv1.Owner{}
				if err := mgr.GetAPIReader().Get(ctx, request.NamespacedName, owner); err != nil {
					return ctrl.Result{}, client.IgnoreNotFound(err)
				}
				return f(ctx, mgr.GetClient(), owner)
			}))
	}}
}

// copyValue copies spec.value to status.note.
func copyValue(ctx context.Context, c client.Client, owner *ownerv1.Owner) (ctrl.Result, error) {
	if owner.Status.Note == owner.Spec.Value {
		return ctrl.Result{}, nil
	}
	owner.Status.Note = owner.Spec.Value
	return ctrl.Result{}, c.Status().Update(ctx, owner)
}

func createOwner(t testing.TB, op *waittest.Operator) *ownerv1.Owner {
	owner := &ownerv1.Owner{ObjectMeta: metav1.ObjectMeta{Namespace: op.Namespace, Name: "shop"}, Spec: ownerv1.OwnerSpec{Value: "first"}}
	require.NoError(t, op.Client.Create(t.Context(), owner))
	return owner
}

// failureOf runs f as a test that must fail, and returns what it printed.
func failureOf(t *testing.T, f func(t testing.TB)) string {
	t.Helper()
	inner := &recordedTest{TB: t}
	var running sync.WaitGroup
	running.Go(func() {
		defer func() {
			for _, cleanup := range inner.cleanups {
				defer cleanup()
			}
		}()
		f(inner)
	})
	running.Wait()
	require.True(t, inner.Failed(), "the test should have failed")
	return inner.output.String()
}

// recordedTest keeps its failures from the test that it runs in.
type recordedTest struct {
	testing.TB
	cleanups []func()

	mu     sync.Mutex
	failed bool
	output strings.Builder
}

func (r *recordedTest) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

func (r *recordedTest) Logf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintf(&r.output, format+"\n", args...)
}

func (r *recordedTest) Errorf(format string, args ...any) {
	r.Logf(format, args...)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failed = true
}

func (r *recordedTest) Failed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failed
}

func (r *recordedTest) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func (r *recordedTest) Fatal(args ...any) { r.Fatalf("%s", fmt.Sprint(args...)) }

func (r *recordedTest) FailNow() { r.Fatalf("") }
