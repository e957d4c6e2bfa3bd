package apply

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubewait/kubewait/dependent/internal/graph"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/write"
	"github.com/kubewait/kubewait/internal/kube"
)

const workflowName = "shop.example.com/app"

// confirmation answers every confirmation of the owner with its error.
type confirmation struct{ err error }

func (c confirmation) Confirm(context.Context) error         { return c.err }
func (c confirmation) ConfirmNow(context.Context) error      { return c.err }
func (c confirmation) ConfirmDeletion(context.Context) error { return c.err }

// A fixture is one step of ConfigMaps for one owner, in the fake client.
type fixture struct {
	t          *testing.T
	client     client.WithWatch
	clock      *testingclock.FakeClock
	settings   *Settings
	memory     *Memory
	generation int64
	ownerErr   error
	// effects has those of all passes so far.
	effects Effects
}

func newFixture(t *testing.T) *fixture {
	return &fixture{
		t: t, client: fake.NewClientBuilder().WithReturnManagedFields().Build(),
		clock: testingclock.NewFakeClock(time.Now()), memory: &Memory{}, generation: 1,
		settings: settingsFor(t, &corev1.ConfigMap{}),
	}
}

func settingsFor(t *testing.T, prototype client.Object) *Settings {
	kind, err := kinds.Of(clientgoscheme.Scheme, prototype)
	require.NoError(t, err)
	return &Settings{Node: &graph.Node{Name: "Config"}, Kind: kind}
}

// step stands for a new pass.
func (f *fixture) step() *Step {
	api, names := kube.NewForClient(f.client), marks.NamesOf(workflowName)
	shared := &Shared{
		Backend: Backend{NewWriter: write.NewCluster}, Names: names, Kube: api, Clock: f.clock, Semaphore: make(write.Semaphore, 4),
		Inventory:  &inventory.Inventory{Kube: api, Labels: inventory.Labels{Owner: names.OwnerUIDLabel}},
		Owner:      marks.Owner{APIVersion: "v1", Kind: "Owner", Namespace: "shop", Name: "web", UID: "first"},
		Generation: f.generation, Confirmer: confirmation{f.ownerErr}, Graph: &graph.Graph{},
	}
	f.settings.Readiness.Kube, f.settings.Readiness.GVK = api, f.settings.Kind.GVK
	access := shared.Open(f.settings.Kind, false)
	require.NoError(f.t, access.View.Load(f.t.Context(), []string{"shop"}))
	return &Step{Settings: f.settings, Shared: shared, Access: access, Judge: &f.settings.Readiness, Memory: f.memory}
}

func (f *fixture) tryPass(values ...any) (*Desired, Result, error) {
	f.t.Helper()
	s := f.step()
	desired, err := Desire(f.t.Context(), s, DesireInput{Unrendered: values})
	require.NoError(f.t, err)
	batch := NewBatch(s, desired, nil)
	batch.ApplyAll(f.t.Context())
	result := batch.Finish(nil)
	f.effects.Add(desired.Effects)
	f.effects.Add(result.Effects)
	return desired, result, result.Err
}

func (f *fixture) pass(values ...any) (*Desired, Result) {
	f.t.Helper()
	desired, result, err := f.tryPass(values...)
	require.NoError(f.t, err)
	return desired, result
}

// stored returns the value of each ConfigMap by its name.
func (f *fixture) stored() map[string]string {
	var all corev1.ConfigMapList
	require.NoError(f.t, f.client.List(f.t.Context(), &all))
	values := map[string]string{}
	for _, item := range all.Items {
		values[item.Name] = item.Data["value"]
	}
	return values
}

func (f *fixture) edit(name string, change func(*corev1.ConfigMap)) {
	live := f.get(name)
	change(live)
	require.NoError(f.t, f.client.Update(f.t.Context(), live))
}

func (f *fixture) get(name string) *corev1.ConfigMap {
	live := &corev1.ConfigMap{}
	require.NoError(f.t, f.client.Get(f.t.Context(), client.ObjectKey{Namespace: "shop", Name: name}, live))
	return live
}

func config(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Data: map[string]string{"value": value}}
}
