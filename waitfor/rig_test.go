package waitfor_test

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// App is a custom resource as kubebuilder scaffolds one.
type App = ownerv1.Owner

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(appsv1.AddToScheme(s))
	utilruntime.Must(corev1.AddToScheme(s))
	utilruntime.Must(ownerv1.AddToScheme(s))
	return s
}()

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "shop", Name: name} }

func clientFor(objects ...client.Object) *fake.ClientBuilder {
	return fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).WithStatusSubresource(&App{})
}

// rig is one owner on the fake client. Its tests run under synctest.
type rig struct {
	t      *testing.T
	client client.Client
	waiter *waitfor.Waiter
	opts   []waitfor.Option
	writes int
	// refuse fails the status writes while it is set.
	refuse error
	// loseReply is returned for those that are stored, while it is set.
	loseReply error
}

func newRig(t *testing.T, opts ...waitfor.Option) *rig {
	r := &rig{t: t, opts: opts}
	owner := &App{ObjectMeta: named("app")}
	owner.Generation = 1
	// The default tracker keeps managedFields, which takes most of these tests' time.
	tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	r.client = clientFor(owner).WithObjectTracker(tracker).WithInterceptorFuncs(interceptor.Funcs{
		SubResourcePatch: func(ctx context.Context, c client.Client, _ string, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
			if r.refuse != nil {
				return r.refuse
			}
			r.writes++
			return cmp.Or(c.Status().Patch(ctx, obj, patch, opts...), r.loseReply)
		},
	}).Build()
	r.restart()
	return r
}

// restart drops all that the waiter has in memory.
func (r *rig) restart() { r.waiter = waitfor.NewForClient(r.client, "test", r.opts...) }

// editSpec changes the owner's spec, and its generation as the API server would.
func (r *rig) editSpec(edit func(*ownerv1.OwnerSpec)) {
	owner := r.owner()
	edit(&owner.Spec)
	owner.Generation++
	require.NoError(r.t, r.client.Update(r.t.Context(), owner))
}

// label creates or updates a ConfigMap that isUp judges by its state.
func (r *rig) label(name, state string) {
	cm := &corev1.ConfigMap{ObjectMeta: named(name)}
	_, err := controllerutil.CreateOrUpdate(r.t.Context(), r.client, cm, func() error {
		if cm.UID == "" {
			cm.UID = uuid.NewUUID()
		}
		cm.Labels = map[string]string{"state": state}
		return nil
	})
	require.NoError(r.t, err)
}

var isUp = condition.Func("up", func(cm *corev1.ConfigMap) condition.Verdict {
	states := map[string]condition.State{"up": condition.Met, "down": condition.Pending, "broken": condition.Failed}
	return condition.Verdict{State: states[cm.Labels["state"]], Message: cm.Labels["state"]}
})

func configMap(name string) waitfor.Subject {
	return waitfor.Object(&corev1.ConfigMap{ObjectMeta: named(name)}, isUp)
}

// modes has one of each. The paced ones check every interval.
func modes(interval time.Duration) []waitfor.Mode {
	return []waitfor.Mode{waitfor.Await(), every(interval), waitfor.Poll(interval)}
}

func (r *rig) owner() *App {
	owner := &App{ObjectMeta: named("app")}
	require.NoError(r.t, r.client.Get(r.t.Context(), client.ObjectKeyFromObject(owner), owner))
	return owner
}

func (r *rig) until(waits ...waitfor.Wait) waitfor.Outcome {
	return r.waiter.Until(r.t.Context(), r.owner(), waits...)
}

func (r *rig) stored(name string) metav1.Condition {
	if c := meta.FindStatusCondition(r.owner().Status.Conditions, name); c != nil {
		return *c
	}
	return metav1.Condition{}
}

func (r *rig) store(c metav1.Condition) {
	owner := r.owner()
	meta.SetStatusCondition(&owner.Status.Conditions, c)
	require.NoError(r.t, r.client.Status().Update(r.t.Context(), owner))
}

// progress is that of wait A.
func (r *rig) progress() reschedule.Progress {
	r.t.Helper()
	p, ok := reschedule.ProgressOf(r.stored("A"))
	require.True(r.t, ok, r.stored("A").Message)
	return p
}

// requeue returns the delay of an outcome that must have no error.
func (r *rig) requeue(out waitfor.Outcome) time.Duration {
	r.t.Helper()
	result, err := out.Result()
	require.NoError(r.t, err)
	return result.RequeueAfter
}

func errorOf(out waitfor.Outcome) error {
	_, err := out.Result()
	return err
}

// dial is a Probe whose answer the test sets.
type dial struct {
	state condition.State
	err   error
	calls int
}

func (d *dial) subject() waitfor.Subject {
	return waitfor.Probe("dial", func(context.Context) (condition.Verdict, error) {
		d.calls++
		return condition.Verdict{State: d.state}, d.err
	})
}

func fixed(state condition.State) waitfor.Subject { return (&dial{state: state}).subject() }

func every(d time.Duration) waitfor.Mode { return waitfor.Reschedule(reschedule.Every(d)) }

func isTerminal(err error) bool { return errors.Is(err, reconcile.TerminalError(nil)) }
