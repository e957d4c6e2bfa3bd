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
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubewait/kubewait/internal/kube"
)

const workflowName = "shop.example.com/app"

// fakeOwner keeps in memory what a workflow saves on an owner.
type fakeOwner struct {
	identity   Identity
	generation int64
	stale      error

	mu       sync.Mutex
	record   StepRecord
	warnings []string
}

func (o *fakeOwner) Identity() Identity               { return o.identity }
func (o *fakeOwner) Generation() int64                { return o.generation }
func (o *fakeOwner) Confirm(context.Context) error    { return o.stale }
func (o *fakeOwner) ConfirmNow(context.Context) error { return o.stale }
func (o *fakeOwner) Save(context.Context, bool) error { return o.stale }
func (o *fakeOwner) WakeAfter(time.Duration)          {}
func (o *fakeOwner) WakeAt(time.Time)                 {}

func (o *fakeOwner) Record(string) StepRecord {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.record
}

func (o *fakeOwner) UpdateRecord(_ string, change func(*StepRecord)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.record = o.record.Clone()
	change(&o.record)
}

func (o *fakeOwner) Warn(_ context.Context, _, message string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.warnings = append(o.warnings, message)
}

// A fixture is one step of ConfigMaps for one owner, in the fake client.
type fixture struct {
	t        *testing.T
	client   client.Client
	owner    *fakeOwner
	clock    *testingclock.FakeClock
	settings *Settings
	memory   *Memory
}

func newFixture(t *testing.T) *fixture {
	kind, err := KindOf(clientgoscheme.Scheme, &corev1.ConfigMap{}, reflect.TypeFor[*corev1.ConfigMap]())
	require.NoError(t, err)
	return &fixture{
		t: t, client: fake.NewClientBuilder().Build(), clock: testingclock.NewFakeClock(time.Now()), memory: &Memory{},
		owner:    &fakeOwner{identity: Identity{APIVersion: "v1", Kind: "Owner", Namespace: "shop", Name: "web", UID: "first"}, generation: 1},
		settings: &Settings{Step: "Config", Kind: kind, Names: NamesOf(workflowName)},
	}
}

// set stands for a new pass.
func (f *fixture) set() *Set {
	return &Set{
		Settings: f.settings, Owner: f.owner, Memory: f.memory, Finder: &Finder{}, Clock: f.clock, Kube: kube.NewForClient(f.client),
		Slots: make(chan struct{}, 4), WantedBy: func(client.ObjectKey) []string { return nil },
	}
}

// pass applies the values and prunes the rest, as a workflow does.
func (f *fixture) pass(values ...any) (Desired, Result) {
	f.t.Helper()
	s := f.set()
	desired, err := s.Plan(f.t.Context(), values)
	require.NoError(f.t, err)
	result, err := s.Ensure(f.t.Context(), desired)
	require.NoError(f.t, err)
	if result.Applied {
		require.NoError(f.t, s.Prune(f.t.Context()))
	}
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
