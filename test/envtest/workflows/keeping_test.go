package workflows

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func TestMovingClaimIsKeptWhileItsNewStepCannotSayWhatItWants(t *testing.T) {
	t.Parallel()
	for _, obstacle := range []string{"Blocked", "CheckFailed"} {
		t.Run(obstacle, func(t *testing.T) {
			o := newOperator(t)
			var isHeld atomic.Bool
			holder := func(name string) *dependent.Step[*App, []*corev1.PersistentVolumeClaim] {
				return dependent.Objects(name, &corev1.PersistentVolumeClaim{}, func(_ context.Context, app *App) ([]*corev1.PersistentVolumeClaim, error) {
					switch {
					case name == "New" && obstacle == "CheckFailed" && isHeld.Load():
						return nil, errors.New("the catalogue is down")
					case app.Spec.Target == name:
						return []*corev1.PersistentVolumeClaim{claimAt("", "data")}, nil
					}
					return nil, nil
				}).AllowDataLoss().ReadyWhen(condition.Exists())
			}
			gate := dependent.Wait("Gate", func(context.Context, *App) (struct{}, waitfor.Subject, error) {
				return struct{}{}, waitfor.Probe("the gate", func(context.Context) (condition.Verdict, error) {
					if obstacle == "Blocked" && isHeld.Load() {
						return pending, nil
					}
					return met, nil
				}), nil
			})
			app := o.start(holder("Old"), gate, holder("New").After(gate)).create(ownerv1.OwnerSpec{Target: "Old"})
			awaitReady(t, app)
			claim := get(t, claimAt(o.ns, "data"))

			isHeld.Store(true)
			awaitReason(t, patch(t, app, `{"spec":{"target":"New"}}`), "New", obstacle)
			o.poke(app)
			isHeld.Store(false)
			o.poke(app)
			awaitReady(t, app)
			unreplaced(t, claim)
			assert.Equal(t, "New", get(t, claim).Labels[flowName+".step"])
		})
	}
}

func TestPlainAfterOnAStepThatCanBeSwitchedOffIsRefused(t *testing.T) {
	t.Parallel()
	step := func(name string) *dependent.Step[*App, *corev1.ConfigMap] {
		return configStep(name, configMapAt("", name))
	}
	cert, probed, installed := step("Cert").IncludeWhen(isOn), step("Probed").ActiveWhen(isOn), step("Installed").IfInstalled()
	proxy := step("Proxy").Requires(cert)
	for name, tt := range map[string]struct {
		store     node
		isRefused bool
	}{
		"After IncludeWhen":             {step("Store").After(cert), true},
		"After ActiveWhen":              {step("Store").After(probed), true},
		"After IfInstalled":             {step("Store").After(installed), true},
		"After one that Requires it":    {step("Store").After(proxy), true},
		"RestartOn":                     {webStep().RestartOn(cert), true},
		"Requires":                      {step("Store").Requires(cert), false},
		"After and Requires":            {step("Store").After(cert).Requires(cert), false},
		"AfterIfIncluded":               {step("Store").AfterIfIncluded(cert), false},
		"RestartOn and Requires":        {webStep().RestartOn(cert).Requires(cert), false},
		"RestartOn and AfterIfIncluded": {webStep().RestartOn(cert).AfterIfIncluded(cert), false},
	} {
		_, err := dependent.NewWorkflow(waitfor.NewForClient(testbed.Client(), "test"), dependent.Config{Name: flowName}, cert, probed, installed, proxy, tt.store)
		if tt.isRefused {
			assert.ErrorContains(t, err, "Requires", name)
			assert.ErrorContains(t, err, "AfterIfIncluded", name)
		} else {
			assert.NoError(t, err, name)
		}
	}
}

// whileCounted has obj for as long as the owner's count is not 0.
func whileCounted[T client.Object](blank, obj T) *dependent.Step[*App, []T] {
	return dependent.Objects("Data", blank, from(func(app *App) []T {
		return []T{obj.DeepCopyObject().(T)}[:app.Spec.Count]
	})).ReadyWhen(condition.Exists())
}

func TestDataThatLeavesItsStepStaysUntilItsOwnerGoes(t *testing.T) {
	t.Parallel()
	for name, declare := range map[string]func(ns string) (node, client.Object){
		"a claim": func(ns string) (node, client.Object) {
			claim := claimAt(ns, "data")
			return whileCounted(&corev1.PersistentVolumeClaim{}, claim), claim
		},
		"a volume": func(ns string) (node, client.Object) {
			volume := &corev1.PersistentVolume{ObjectMeta: named("", ns), Spec: corev1.PersistentVolumeSpec{
				Capacity: claimAt("", "").Spec.Resources.Requests, AccessModes: claimAt("", "").Spec.AccessModes, StorageClassName: ns,
				PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "example.com", VolumeHandle: ns}},
			}}
			return whileCounted(&corev1.PersistentVolume{}, volume), volume
		},
		"a Namespace": func(ns string) (node, client.Object) {
			namespace := &corev1.Namespace{ObjectMeta: named("", ns+"-tenant")}
			return whileCounted(&corev1.Namespace{}, namespace), namespace
		},
		"a CRD": func(string) (node, client.Object) {
			crd := testbed.NewKind("Table").CRD()
			return whileCounted(&apiextensionsv1.CustomResourceDefinition{}, crd), crd
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			step, data := declare(o.ns)
			app := o.start(step).create(ownerv1.OwnerSpec{Count: 1})
			awaitReady(t, app)
			data = get(t, data)

			awaitReady(t, patch(t, app, `{"spec":{"count":0}}`))
			o.announces("LeftInPlace", "Normal: .*"+data.GetName())
			awaitReady(t, patch(t, app, `{"spec":{"count":1}}`))
			awaitReady(t, patch(t, app, `{"spec":{"count":0}}`))
			unreplaced(t, data)

			remove(t, app)
			testbed.Eventually(t, func(c *assert.CollectT) {
				last, exists := fetchFor(t.Context(), c, data)
				assert.True(c, !exists || last.GetDeletionTimestamp() != nil)
			})
		})
	}
}

func TestAllowDataLossLetsAClaimGoAndSaysSo(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	claim := claimAt(o.ns, "data")
	app := o.start(whileCounted(&corev1.PersistentVolumeClaim{}, claim).AllowDataLoss()).create(ownerv1.OwnerSpec{Count: 1})
	awaitReady(t, app)
	awaitReady(t, patch(t, app, `{"spec":{"count":0}}`))
	awaitGone(t, claim)
	o.announces("Deleted", "PersistentVolumeClaim.*data")
}

func TestClaimIsReplacedOnlyWithAllowDataLoss(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	step := dependent.Object("Data", &corev1.PersistentVolumeClaim{}, from(func(app *App) *corev1.PersistentVolumeClaim {
		claim := claimAt("", "data")
		claim.Spec.StorageClassName = &app.Spec.Value
		return claim
	})).Replace().ReadyWhen(condition.Exists())
	app := o.start(step).create(ownerv1.OwnerSpec{Value: "slow"})
	awaitReady(t, app)
	claim := get(t, claimAt(o.ns, "data"))

	assert.Contains(t, awaitReason(t, patch(t, app, `{"spec":{"value":"fast"}}`), "Data", "Failed"), "AllowDataLoss")
	unreplaced(t, claim)
	o.start(step.AllowDataLoss())
	awaitReady(t, app)
	assert.Equal(t, "fast", *get(t, claim).Spec.StorageClassName)
}

func TestNamespaceThatHoldsARetainedClaimStays(t *testing.T) {
	o := newOperator(t)
	tenant := &corev1.Namespace{ObjectMeta: named("", o.ns+"-tenant")}
	home := dependent.Object("Home", &corev1.Namespace{}, from(func(*App) *corev1.Namespace { return tenant.DeepCopy() })).IncludeWhen(isOn).AllowDataLoss()
	app := o.start(home, dataStep(tenant.Name).Requires(home).Cleanup(dependent.Retain)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	claim := get(t, claimAt(tenant.Name, "data"))

	awaitReady(t, patch(t, app, turnOff))
	o.announces("LeftInPlace", "Namespace "+tenant.Name)
	unreplaced(t, claim, get(t, tenant))
	remove(t, app)
	awaitGone(t, app)
	unreplaced(t, claim, get(t, tenant))
}

func TestDiscoveryThatAnswersNotFoundDeletesNothing(t *testing.T) {
	t.Parallel()
	for _, mayReadCRDs := range []bool{true, false} {
		t.Run(fmt.Sprint("the right to read CRDs is ", mayReadCRDs), func(t *testing.T) {
			o := newOperator(t)
			kind, all, clock := testbed.NewKind("Monitor"), []string{"*"}, o.useFakeClock()
			testbed.InstallCRD(t, kind.CRD())
			if !mayReadCRDs {
				o.config = testbed.NewUser(t, rbacv1.PolicyRule{APIGroups: []string{"", "events.k8s.io", ownerv1.GroupVersion.Group, kind.Group}, Resources: all, Verbs: all}).Config
			}
			monitor := customStep("Monitor", kind).IfInstalled()
			app := o.start(monitor, configStep("Later", configMapAt("", "later")).Requires(monitor)).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			later := get(t, configMapAt(o.ns, "later"))

			starting := testbed.Match{Where: func(r testbed.Request) bool { return r.Resource == "" || r.Group == kind.Group }}
			started := o.Requests.Intercept(starting, testbed.Fail(404))
			o.Requests.CutWatches(starting)
			discovery := testbed.Match{Where: func(r testbed.Request) bool { return r.Resource == "" }}
			o.Requests.Reset()
			// A poll of discovery and the passes that follow it get the chance to go wrong.
			for range 3 {
				clock.Step(10 * time.Second)
				o.poke(app)
				o.Requests.WaitFor(discovery, 3, 6*time.Second)
			}
			o.poke(app)
			started()
			unreplaced(t, later)
			assert.Empty(t, o.Requests.List(deletes))
		})
	}
}

func TestMovedOwnerThatIsScaledDownBeforeItsFirstPassDropsItsMember(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	app := o.start(shardsStep()).create(ownerv1.OwnerSpec{Count: 3})
	awaitReady(t, app)
	o.Stop()

	old := get(t, app)
	remove(t, patch(t, app, letGo), client.PropagationPolicy(metav1.DeletePropagationOrphan))
	awaitGone(t, app)
	moved := &App{ObjectMeta: named(o.ns, old.Name), Spec: ownerv1.OwnerSpec{Count: 2}}
	moved.Annotations, moved.Finalizers = old.Annotations, old.Finalizers
	create(t, moved)
	var shards []client.Object
	for i := range 3 {
		shard := get(t, configMapAt(o.ns, fmt.Sprint("shard-", i)))
		require.NoError(t, controllerutil.SetControllerReference(moved, shard, testbed.Scheme))
		require.NoError(t, testbed.Client().Update(t.Context(), shard))
		shards = append(shards, shard)
	}

	o.start(shardsStep())
	awaitReady(t, moved)
	awaitGone(t, shards[2])
	unreplaced(t, shards[:2]...)
}

func TestLeftoverWithNoReferenceIsMarkedOnceItsStepHasRetain(t *testing.T) {
	o, elsewhere := newOperator(t), testbed.Namespace(t)
	copyStep := func(name string) *dependent.Step[*App, *corev1.ConfigMap] {
		return configStep("Copy", configMapAt(elsewhere, name))
	}
	app := o.start(copyStep("first")).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.start(copyStep("second").Cleanup(dependent.Retain)).settle(app)

	o.settings.PruneUndeclared = true
	o.start(configStep("Other", configMapAt("", "other"))).settle(app)
	intact(t, configMapAt(elsewhere, "first"), configMapAt(elsewhere, "second"))
}
