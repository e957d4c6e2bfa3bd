package objects

import (
	"context"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/internal/kube"
)

const workflowName = "shop.example.com/app"

// fakeOwner has no Jobs and replaces nothing. It panics if it is asked about those.
type fakeOwner struct {
	Owner
	identity   Identity
	generation int64
	stale      error

	mu       sync.Mutex
	warnings []string
	changes  []Change
}

func (o *fakeOwner) Identity() Identity                       { return o.identity }
func (o *fakeOwner) EarlierUID() types.UID                    { return "" }
func (o *fakeOwner) Generation() int64                        { return o.generation }
func (o *fakeOwner) Confirm(context.Context) error            { return o.stale }
func (o *fakeOwner) ConfirmNow(context.Context) error         { return o.stale }
func (o *fakeOwner) ConfirmDeletion(context.Context) error    { return o.stale }
func (o *fakeOwner) Carried(string, client.ObjectKey) Carried { return Carried{} }
func (o *fakeOwner) WakeAt(time.Time)                         {}

func (o *fakeOwner) Warn(_ context.Context, _, message string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.warnings = append(o.warnings, message)
}

func (o *fakeOwner) Report(_ context.Context, change Change) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.changes = append(o.changes, change)
}

// A fixture is one step of ConfigMaps for one owner, in the fake client.
type fixture struct {
	t        *testing.T
	client   client.WithWatch
	owner    *fakeOwner
	clock    *testingclock.FakeClock
	settings *Settings
	memory   *Memory
}

func settingsFor(t *testing.T, prototype client.Object) *Settings {
	kind, err := KindOf(clientgoscheme.Scheme, prototype, reflect.TypeOf(prototype))
	require.NoError(t, err)
	return &Settings{Step: "Config", Kind: kind, Names: NamesOf(workflowName)}
}

func newFixture(t *testing.T) *fixture {
	return &fixture{
		t: t, client: fake.NewClientBuilder().WithReturnManagedFields().Build(), clock: testingclock.NewFakeClock(time.Now()), memory: &Memory{},
		owner:    &fakeOwner{identity: Identity{APIVersion: "v1", Kind: "Owner", Namespace: "shop", Name: "web", UID: "first"}, generation: 1},
		settings: settingsFor(t, &corev1.ConfigMap{}),
	}
}

// set stands for a new pass.
func (f *fixture) set() *Set {
	api := kube.NewForClient(f.client)
	all := &inventory.Inventory{Kube: api, Labels: inventory.Labels{Owner: f.settings.Names.OwnerUIDLabel}}
	view := all.View(f.settings.Kind, inventory.ViewOptions{Owner: f.owner.identity.UID})
	require.NoError(f.t, view.Cover(f.t.Context(), []string{"shop"}))
	return &Set{Settings: f.settings, Owner: f.owner, Memory: f.memory, View: view, Clock: f.clock, Kube: api, Slots: make(chan struct{}, 4)}
}

func (f *fixture) tryPass(values ...any) (Desired, Result, error) {
	f.t.Helper()
	s := f.set()
	desired, err := s.Desire(f.t.Context(), Wish{Values: values})
	require.NoError(f.t, err)
	result, err := s.Ensure(f.t.Context(), desired, EnsureOptions{})
	return desired, result, err
}

func (f *fixture) pass(values ...any) (Desired, Result) {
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
