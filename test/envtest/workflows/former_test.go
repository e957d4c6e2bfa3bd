package workflows

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

const (
	oldManager   = "old-operator"
	oldFinalizer = "shop.example.com/cleanup"
)

// newSuccessor returns an operator that is yet to start, and an owner as its earlier code left it.
func newSuccessor(t *testing.T) (*operator, *App) {
	o := newOperator(t)
	o.settings.Former = &dependent.Former{FieldManagers: []string{oldManager}, Finalizers: []string{oldFinalizer}}
	return o, patch(t, o.create(ownerv1.OwnerSpec{Value: "ours"}), `{"metadata":{"finalizers":["`+oldFinalizer+`"]}}`)
}

func createAs[T client.Object](t *testing.T, fieldManager string, app *App, obj T) T {
	require.NoError(t, controllerutil.SetControllerReference(app, obj, testbed.Scheme))
	require.NoError(t, testbed.Client().Create(t.Context(), obj, client.FieldOwner(fieldManager)))
	return obj
}

func TestFormerFieldsAreTakenOverAndOthersStay(t *testing.T) {
	o, app := newSuccessor(t)
	config := configMapAt(o.ns, "config")
	config.Data = map[string]string{"value": "old", "obsolete": "old"}
	patch(t, createAs(t, oldManager, app, config), `{"data":{"theirs":"x"}}`)
	web := createAs(t, oldManager, app, &appsv1.Deployment{ObjectMeta: named(o.ns, "web"),
		Spec: appsv1.DeploymentSpec{Replicas: new(int32(2)), Selector: selecting("web"), Template: podsOf("web")}})

	o.start(configStep("Config", config), webStepWith(func(*App, *appsv1.Deployment) {}).ReadyWhen(condition.Exists()))
	awaitReady(t, app)
	assert.Equal(t, map[string]string{"value": "ours", "theirs": "x"}, get(t, config).Data)
	assert.Equal(t, web.Spec, get(t, web).Spec, "no rollout, and no change of size")
	assert.Equal(t, []string{flowName}, get(t, app).Finalizers)
	o.settle(app)
}

func TestOwnerDeletedDuringTheUpgradeIsTornDown(t *testing.T) {
	o, app := newSuccessor(t)
	db := &database{}
	db.exists.Store(true)
	config, data := createAs(t, oldManager, app, configMapAt(o.ns, "config")), createAs(t, oldManager, app, configMapAt(o.ns, "data"))
	secret := createAs(t, oldManager, app, &corev1.Secret{ObjectMeta: named(o.ns, "address")})
	// While the owner is held, the garbage collector cannot do the workflow's work.
	remove(t, patch(t, app, `{"metadata":{"finalizers":["`+oldFinalizer+`","example.com/hold"]}}`))

	dbStep := db.step()
	needsAValue := dependent.Object("Address", &corev1.Secret{}, func(ctx context.Context, _ *App) (*corev1.Secret, error) {
		_, err := dbStep.Value(ctx)
		return &corev1.Secret{ObjectMeta: named("", "address")}, err
	}).After(dbStep)
	o.start(dbStep, needsAValue, configStep("Config", config).After(dbStep), configStep("Data", data).Cleanup(dependent.Retain))
	await(t, app, func(c *assert.CollectT, app *App) { assert.Equal(c, []string{"example.com/hold"}, app.Finalizers) })
	assert.False(t, db.exists.Load())
	absent(t, config)
	absent(t, secret)
	intact(t, data)
	assert.Empty(t, get(t, data).OwnerReferences)
}

func TestFormerWaitOfAStepsNameDoesNotHideItsObject(t *testing.T) {
	o, app := newSuccessor(t)
	data := createAs(t, oldManager, app, usersData(o.ns, "data"))
	app.Status.Conditions = []metav1.Condition{{Type: "Data", Status: "True", Reason: "Met", LastTransitionTime: metav1.Now(), ObservedGeneration: app.Generation}}
	require.NoError(t, testbed.Client().Status().Update(t.Context(), app))
	remove(t, app)
	o.start(configStep("Data", data).Cleanup(dependent.Retain))
	awaitGone(t, app)
	assert.Empty(t, get(t, data).OwnerReferences)
}

func TestExcludedStepRemovesTheFormerObjectOnlyOnProof(t *testing.T) {
	o, app := newSuccessor(t)
	proven, anothers := createAs(t, oldManager, app, configMapAt(o.ns, "proven")), createAs(t, "another", app, configMapAt(o.ns, "anothers"))
	uncontrolled := usersData(o.ns, "uncontrolled")
	require.NoError(t, testbed.Client().Create(t.Context(), uncontrolled, client.FieldOwner(oldManager)))

	off := from(func(*App) bool { return false })
	o.start(configStep("A", proven).IncludeWhen(off), configStep("B", anothers).IncludeWhen(off), configStep("C", uncontrolled).IncludeWhen(off))
	awaitReady(t, app)
	absent(t, proven)
	intact(t, anothers, uncontrolled)
	o.settle(app)
}

func TestObjectsOfFormat1AreCarriedOnUntouched(t *testing.T) {
	o := newOperator(t)
	app := patch(t, o.create(ownerv1.OwnerSpec{Value: "1"}), `{"metadata":{"finalizers":["`+flowName+`"]}}`)
	applyAsFormat1 := func(step, manifest string) {
		obj := &unstructured.Unstructured{}
		require.NoError(t, obj.UnmarshalJSON([]byte(manifest)))
		obj.SetNamespace(o.ns)
		obj.SetLabels(map[string]string{flowName + ".owner-uid": string(app.UID), flowName + ".step": step})
		obj.SetAnnotations(map[string]string{flowName + ".owner": fmt.Sprintf(
			`{"apiVersion":"testbed.kubewait.example/v1","kind":"Owner","namespace":%q,"name":"web","uid":%q}`, o.ns, app.UID)})
		obj.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(app, ownerv1.GroupVersion.WithKind("Owner"))})
		require.NoError(t, testbed.Client().Apply(t.Context(), client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner(flowName)))
	}
	applyAsFormat1("Web", `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{"selector":{"matchLabels":{"app":"web"}},
		"template":{"metadata":{"labels":{"app":"web"}},"spec":{"containers":[{"name":"web","image":"web:v1","resources":{"limits":{"cpu":"1"}}}]}}}}`)
	applyAsFormat1("Shards", `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"shard-0"}}`)

	o.start(webStep().ReadyWhen(condition.Exists()), shardsStep())
	awaitReady(t, app)
	assert.Empty(t, o.Requests.List(applies), "an object was written")
	absent(t, configMapAt(o.ns, "shard-0"))
	web := get(t, &appsv1.Deployment{ObjectMeta: named(o.ns, "web")})
	assert.EqualValues(t, 1, web.Generation)

	o.Stop()
	patch(t, app, `{"spec":{"value":"2"}}`)
	o.start(webStep().ReadyWhen(condition.Exists()))
	awaitReady(t, app)
	assert.Equal(t, "web:v2", get(t, web).Spec.Template.Spec.Containers[0].Image)
}

func TestOwnerOrphanedDuringTheUpgradeKeepsTheFormerObjects(t *testing.T) {
	o, app := newSuccessor(t)
	// This is how the garbage collector leaves it after --cascade=orphan.
	data := patch(t, createAs(t, oldManager, app, usersData(o.ns, "data")), `{"metadata":{"ownerReferences":null}}`)
	far := usersData(testbed.Namespace(t), "far")
	require.NoError(t, testbed.Client().Create(t.Context(), far, client.FieldOwner(oldManager)))
	db := &database{}
	db.exists.Store(true)
	remove(t, app)

	o.start(db.step(), configStep("Data", data).Adopt(), configStep("Far", far).Adopt())
	awaitGone(t, app)
	intact(t, data, far)
	assert.True(t, db.exists.Load())
	o.announces("LeftInPlace", "Step Database leaves .* because ConfigMap .*/data has lost its owner reference")
}

func TestExcludedStepLeavesAFormerObjectThatABlockedStepMayDeclare(t *testing.T) {
	o, app := newSuccessor(t)
	data, unused := createAs(t, oldManager, app, configMapAt(o.ns, "data")), createAs(t, oldManager, app, configMapAt(o.ns, "unused"))
	login, off := secretStep(), from(func(*App) bool { return false })
	o.start(login, configStep("Clustered", data).After(login), configStep("Single", data).IncludeWhen(off), configStep("Unused", unused).IncludeWhen(off))
	awaitReason(t, app, "Clustered", "Blocked")
	o.poke(app)
	intact(t, data)

	create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
	awaitReady(t, app)
	assert.Equal(t, data.UID, get(t, data).UID)
	absent(t, unused)
}

func TestAdoptingStepRemovesAFormerObjectThatHasNoController(t *testing.T) {
	o, app := newSuccessor(t)
	old, anothers := usersData(o.ns, "old"), create(t, usersData(o.ns, "anothers"))
	require.NoError(t, testbed.Client().Create(t.Context(), old, client.FieldOwner(oldManager)))
	off := from(func(*App) bool { return false })
	o.start(configStep("Old", old).Adopt().IncludeWhen(off), configStep("Anothers", anothers).Adopt().IncludeWhen(off))
	awaitReady(t, app)
	absent(t, old)
	intact(t, anothers)
}
