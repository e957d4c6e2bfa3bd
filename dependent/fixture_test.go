package dependent_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

type (
	App  = ownerv1.Owner
	node = dependent.Node[*App]
)

const flowName = "shop.example.com/app"

var (
	met     = condition.Verdict{State: condition.Met}
	pending = condition.Verdict{State: condition.Pending, Message: "not yet"}

	scheme = func() *runtime.Scheme {
		s := runtime.NewScheme()
		utilruntime.Must(clientgoscheme.AddToScheme(s))
		utilruntime.Must(ownerv1.AddToScheme(s))
		return s
	}()
)

// A fixture is one owner in the fake client, as in a user's unit test.
type fixture struct {
	t      *testing.T
	client client.Client
	app    *App
	flow   *dependent.Workflow[*App]
}

func newFixture(t *testing.T, steps ...node) *fixture {
	app := &App{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "0b5c1d3e-0000-4000-8000-000000000001", Generation: 1}}
	f := &fixture{t: t, app: app, client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(app).WithStatusSubresource(app).Build()}
	f.restart(steps...)
	return f
}

// restart stands for a new process, which remembers nothing.
func (f *fixture) restart(steps ...node) {
	var err error
	f.flow, err = dependent.NewWorkflow(waitfor.NewForClient(f.client, "app"), dependent.Config{Name: flowName}, steps...)
	require.NoError(f.t, err)
}

func (f *fixture) reconcile() dependent.Report {
	require.NoError(f.t, f.client.Get(f.t.Context(), client.ObjectKeyFromObject(f.app), f.app))
	return f.flow.Reconcile(f.t.Context(), f.app)
}

func (f *fixture) edit(change func(*App)) {
	change(f.app)
	f.app.Generation++
	require.NoError(f.t, f.client.Update(f.t.Context(), f.app))
}

func (f *fixture) deleteOwner() { require.NoError(f.t, f.client.Delete(f.t.Context(), f.app)) }

func (f *fixture) has(obj client.Object, name string) bool {
	err := f.client.Get(f.t.Context(), client.ObjectKey{Namespace: "shop", Name: name}, obj)
	require.NoError(f.t, client.IgnoreNotFound(err))
	return err == nil
}

// says returns a condition as "Status/Reason", or "" if the owner has none.
func (f *fixture) says(conditionType string) string {
	if c := meta.FindStatusCondition(f.app.Status.Conditions, conditionType); c != nil {
		return string(c.Status) + "/" + c.Reason
	}
	return ""
}

func states(r dependent.Report) map[string]dependent.StepState {
	byName := map[string]dependent.StepState{}
	for _, step := range r.Steps() {
		byName[step.Name] = step.State
	}
	return byName
}

// A resource is Met at once, unless it is given functions.
type resource struct {
	ensure func(context.Context) (string, condition.Verdict, error)
	delete func(context.Context) (condition.Verdict, error)
}

func (r resource) Ensure(ctx context.Context, _ *App) (string, condition.Verdict, error) {
	if r.ensure == nil {
		return "", met, nil
	}
	return r.ensure(ctx)
}

func (r resource) Delete(ctx context.Context, _ *App) (condition.Verdict, error) {
	if r.delete == nil {
		return met, nil
	}
	return r.delete(ctx)
}

func external(name string, r resource) *dependent.Step[*App, string] {
	return dependent.External(name, r, waitfor.Await())
}

// answering is a resource whose Ensure gives whatever v holds at the time.
func answering(v *condition.Verdict) resource {
	return resource{ensure: func(context.Context) (string, condition.Verdict, error) { return "", *v, nil }}
}

func configMap(step, name string) *dependent.Step[*App, *corev1.ConfigMap] {
	return dependent.Object(step, &corev1.ConfigMap{}, func(_ context.Context, app *App) (*corev1.ConfigMap, error) {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"value": app.Spec.Value}}, nil
	})
}

func always(answer bool) func(context.Context, *App) (bool, error) {
	return func(context.Context, *App) (bool, error) { return answer, nil }
}

// A journal lists calls from any goroutine.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(entry string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}
