package workflows

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/suffix"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// everyForm has seven objects: typed, unstructured and apply configurations.
func everyForm() []node {
	quota := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "LimitRange", "metadata": map[string]any{"name": "limits"},
		"spec": map[string]any{"limits": []any{map[string]any{"type": "Container", "max": map[string]any{"cpu": "2000m"}}}},
	}}
	return []node{
		webStep(),
		shardsStep(),
		dependent.Object("Service", &corev1.Service{}, from(func(*App) *corev1.Service {
			return &corev1.Service{ObjectMeta: named("", "web"), Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Port: 80}}}}
		})),
		dependent.Object("Secret", &corev1.Secret{}, from(func(app *App) *corev1.Secret {
			return &corev1.Secret{ObjectMeta: named("", "web"), StringData: app.Spec.Data}
		})),
		dependent.Object("Account", &corev1.ServiceAccount{}, from(func(app *App) *corev1ac.ServiceAccountApplyConfiguration {
			return corev1ac.ServiceAccount("web", app.Namespace).WithAutomountServiceAccountToken(false)
		})),
		dependent.Object("Limits", quota, from(func(*App) *unstructured.Unstructured { return quota })),
		configStep("Off", configMapAt("", "off")).IncludeWhen(from(func(*App) bool { return false })),
	}
}

var everyFormSpec = ownerv1.OwnerSpec{Count: 2, Data: map[string]string{"user": "u", "password": "p"}}

// addOthersFields scales everyForm's Deployment and adds to one of its ConfigMaps, as other controllers would.
func (o *operator) addOthersFields() {
	o.t.Helper()
	scale := client.WithSubResourceBody(&autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: 3}})
	scaler := testbed.Client().SubResource("scale")
	require.NoError(o.t, scaler.Update(o.t.Context(), webAt(o.ns), scale, client.FieldOwner("autoscaler")))
	o.sees(patch(o.t, configMapAt(o.ns, "shard-0"), `{"metadata":{"labels":{"theirs":"x"}},"data":{"theirs":"x"}}`))
	o.sees(await(o.t, webAt(o.ns), func(c *assert.CollectT, web *appsv1.Deployment) {
		assert.EqualValues(c, 3, web.Status.AvailableReplicas)
	}))
}

func TestFieldsThatDesiredLeavesUnsetAreLeftToOthers(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t).start(everyForm()...)
	app := o.create(everyFormSpec)
	awaitReady(t, app)
	o.settle(app)

	web := get(t, &appsv1.Deployment{ObjectMeta: named(o.ns, "web")})
	for _, obj := range []client.Object{web, get(t, &corev1.Service{ObjectMeta: named(o.ns, "web")})} {
		for _, entry := range obj.GetManagedFields() {
			if entry.Manager == flowName {
				assert.EqualValues(t, "Apply", entry.Operation)
				assert.NotRegexp(t, "f:replicas|f:strategy|f:status|f:targetPort", entry.FieldsV1.String())
			}
		}
	}

	o.addOthersFields()
	o.poke(app)
	awaitReady(t, app)

	t.Log("A restart changes nothing.")
	o.Stop()
	owner, shard := get(t, app), get(t, configMapAt(o.ns, "shard-0"))
	o.start(everyForm()...).settle(app)
	unchanged(t, owner, shard)
	assert.EqualValues(t, 3, *get(t, web).Spec.Replicas)
	assert.Equal(t, "x", get(t, configMapAt(o.ns, "shard-0")).Data["theirs"])
}

// managedFieldsSettings have the manager's cache keep managedFields, or strip them.
var managedFieldsSettings = map[string]func(*manager.Options){
	"with managedFields": func(*manager.Options) {},
	"without managedFields": func(o *manager.Options) {
		o.Cache.DefaultTransform = cache.TransformStripManagedFields()
	},
}

func TestDriftAndDeletionAreRepaired(t *testing.T) {
	t.Parallel()
	testbed.RequireWorkloads(t)
	for name, adjust := range managedFieldsSettings {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			o.adjust = append(o.adjust, adjust)
			app := o.start(everyForm()...).create(everyFormSpec)
			awaitReady(t, app)
			secret, service := &corev1.Secret{ObjectMeta: named(o.ns, "web")}, &corev1.Service{ObjectMeta: named(o.ns, "web")}
			want := map[string][]byte{"user": []byte("u"), "password": []byte("p")}

			for _, drift := range []string{`{"data":{"user":"eA=="}}`, `{"data":{"user":null}}`, `{"metadata":{"labels":null,"annotations":null,"ownerReferences":null}}`} {
				o.settle(app)
				patch(t, get(t, secret), drift)
				await(t, secret, func(c *assert.CollectT, s *corev1.Secret) {
					assert.Equal(c, want, s.Data)
					assert.Len(c, s.Labels, 2)
					assert.Len(c, s.OwnerReferences, 1)
				})
			}
			patch(t, service, `{"spec":{"selector":{"extra":"x"}}}`) // The selector is one field.
			await(t, service, func(c *assert.CollectT, s *corev1.Service) { assert.Len(c, s.Spec.Selector, 1) })

			o.settle(app)
			remove(t, secret)
			await(t, secret, func(c *assert.CollectT, s *corev1.Secret) { assert.Equal(c, want, s.Data) })
			patch(t, app, `{"spec":{"data":{"user":null}}}`)
			await(t, secret, func(c *assert.CollectT, s *corev1.Secret) { assert.NotContains(c, s.Data, "user") })
		})
	}
}

// hideConfigMaps gives the manager's cache a selector that no ConfigMap of a test matches.
func hideConfigMaps(m *manager.Options) {
	selector := labels.SelectorFromSet(labels.Set{"cached": "yes"})
	m.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Label: selector}}
}

func TestCacheWithASelectorThatHidesTheDependent(t *testing.T) {
	o := newOperator(t)
	o.adjust = append(o.adjust, hideConfigMaps)
	config := configMapAt(o.ns, "config")
	theirs := create(t, usersData(o.ns, "theirs"))
	steps := []node{configStep("Config", config), configStep("Theirs", theirs)}
	app := o.start(steps...).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReason(t, app, "Config", "Met")
	assert.Contains(t, awaitReason(t, app, "Theirs", "Failed"), "did not create it")
	applied := get(t, config)
	o.poke(app)
	o.start(steps...).poke(app)
	unchanged(t, applied)

	patch(t, config, `{"data":{"value":"drift"}}`)
	await(t, config, func(c *assert.CollectT, cm *corev1.ConfigMap) { assert.Equal(c, "1", cm.Data["value"]) })
	patch(t, app, turnOff)
	remove(t, app)
	awaitGone(t, app)
	absent(t, config)
	assert.Equal(t, theirs, get(t, theirs))
}

func TestTerminatingDependentIsNotReadyAndComesBack(t *testing.T) {
	o := newOperator(t)
	config := configMapAt(o.ns, "config")
	app := o.start(configStep("Config", config)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	first := patch(t, config, holdOn).UID
	remove(t, config)
	assert.Contains(t, awaitReason(t, app, "Config", "Waiting"), "will be created again")
	patch(t, config, letGo)
	awaitReady(t, app)
	assert.NotEqual(t, first, get(t, config).UID)
}

func TestObjectsReportsItsGravestMemberAndAppliesTheRest(t *testing.T) {
	o := newOperator(t)
	create(t, usersData(o.ns, "shard-2"))
	o.start(shardsStep().ReadyWhen(condition.Field(".data.done")))
	mend := o.Requests.Intercept(testbed.Match{Where: func(r testbed.Request) bool { return r.Apply && r.Name < "shard-2" }}, testbed.Fail(500))
	app := o.create(ownerv1.OwnerSpec{Count: 4})
	assert.Regexp(t, `shard-0: applying: .*\(and 1 more\)`, awaitReason(t, app, "Shards", "CheckFailed"))

	patch(t, configMapAt(o.ns, "shard-3"), `{"data":{"done":"yes"}}`)
	o.sees(get(t, configMapAt(o.ns, "shard-3")))
	o.poke(app)
	mend()
	assert.Regexp(t, `1 of 4 ready: ConfigMap \S+/shard-2: it already exists`, awaitReason(t, app, "Shards", "Failed"))
}

func TestInvalidObjectFailsUntilItIsMended(t *testing.T) {
	o := newOperator(t)
	app := o.start(versionedStep(), dependent.Object("Login", &corev1.Secret{}, from(func(app *App) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: named("", "login"), StringData: map[string]string{app.Spec.Value: "hunter2"}}
	}))).create(ownerv1.OwnerSpec{Value: "not valid"})
	assert.Contains(t, awaitReason(t, app, "Config", "Failed"), "metadata.name: Invalid value")
	assert.Contains(t, awaitReason(t, app, "Login", "Failed"), "finds data[not valid] invalid")
	awaitReady(t, patch(t, app, `{"spec":{"value":"valid"}}`))
}

func TestStaleCacheIsNeverJudgedAndCausesNoSecondCreate(t *testing.T) {
	o := newOperator(t)
	config, later := configMapAt(o.ns, "config"), &corev1.Secret{ObjectMeta: named(o.ns, "later")}
	first := configStep("Config", config).IncludeWhen(isOn).ReadyWhen(condition.Field(".data.value", "good"))
	app := o.start(first, dependent.Object("Later", &corev1.Secret{}, from(func(app *App) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: named("", "later"), StringData: map[string]string{"value": app.Spec.Value}}
	})).Requires(first)).create(ownerv1.OwnerSpec{Value: "good"})
	awaitReady(t, app)
	o.settle(app)
	defer o.Requests.HoldWatches(testbed.Match{Resource: "configmaps"})()

	t.Log("The cache goes on showing the ready object.")
	patch(t, app, `{"spec":{"value":"bad"}}`)
	awaitReason(t, app, "Config", "Waiting")
	o.poke(app)
	assert.Equal(t, "good", string(get(t, later).Data["value"]))

	t.Log("It goes on showing it after it has been deleted.")
	patch(t, app, `{"spec":{"value":"good","target":"off"}}`)
	awaitGone(t, config)
	awaitReady(t, app)
	patch(t, app, turnOn)
	awaitReady(t, app)
	created := get(t, config)
	o.poke(app)
	unreplaced(t, created)
}

func TestLaggingCacheTimesNoStepOut(t *testing.T) {
	o := newOperator(t)
	config := configMapAt(o.ns, "config")
	step := configStep("Config", config).ReadyWhen(condition.Field(".data.approved"))
	app := o.start(step.Timeout(time.Hour, waitfor.Fail())).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Config", "Waiting")
	o.settle(app)
	defer o.Requests.HoldWatches(testbed.Match{Resource: "configmaps"})()
	patch(t, config, `{"data":{"approved":"yes"}}`)

	t.Log("The deadline passes while the cache still shows the object unapproved.")
	app = get(t, app)
	stored := meta.FindStatusCondition(app.Status.Conditions, "Config")
	progress, _ := reschedule.ProgressOf(*stored)
	progress.Since = progress.Since.Add(-time.Hour)
	stored.Message = suffix.Join(reschedule.TextOf(*stored), suffix.Fields{Since: progress.Since, KeyHash: progress.KeyHash})
	require.NoError(t, testbed.Client().Status().Update(t.Context(), app))
	o.sees(app)
	o.poke(app)
	assert.Equal(t, waitfor.ReasonMet, meta.FindStatusCondition(get(t, app).Status.Conditions, "Config").Reason)
}

func TestLostReplyIsNotTakenForAForeignObject(t *testing.T) {
	o := newOperator(t)
	o.start(configStep("Config", configMapAt("", "config")))
	o.Requests.Intercept(applies, testbed.Times(1, testbed.LoseReply()))
	app := o.create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.settle(app)
}

func TestKindWithNoStatusSubresourceIsReadyWhenItExists(t *testing.T) {
	o := newOperator(t)
	plain, reporting := testbed.NewKind("Plain"), testbed.NewKind("Reporting")
	reporting.Status = true
	testbed.InstallCRD(t, reporting.CRD())
	app := o.start(customStep("Plain", plain), customStep("Reporting", reporting)).create(ownerv1.OwnerSpec{})

	awaitReason(t, app, "Reporting", "Waiting")
	assert.Contains(t, awaitReason(t, app, "Plain", "Waiting"), "its kind is not installed")
	testbed.InstallCRD(t, plain.CRD())
	awaitReason(t, app, "Plain", "Met")
	o.settle(app)
	awaitReason(t, app, "Reporting", "Waiting")

	require.NoError(t, testbed.Client().Status().Patch(t.Context(), reporting.Object(o.ns, "custom"),
		client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`))))
	awaitReady(t, app)
}

// runInOtherModes takes an owner through its life, with one step under Reschedule and one under Poll.
func (o *operator) runInOtherModes() {
	t := o.t
	t.Helper()
	paced, polled := configMapAt(o.ns, "paced"), configMapAt(o.ns, "polled")
	done := condition.Field(".data.done")
	first := configStep("Paced", paced).ReadyWhen(done).
		Mode(waitfor.Reschedule(reschedule.Every(100*time.Millisecond))).Timeout(time.Hour, waitfor.Fail())
	second := configStep("Polled", polled).After(first).ReadyWhen(done).
		Mode(waitfor.Poll(100*time.Millisecond)).Timeout(time.Hour, waitfor.Fail())
	app := o.start(first, second).create(ownerv1.OwnerSpec{})

	awaitReason(t, app, "Paced", "Waiting")
	patch(t, paced, `{"data":{"done":"yes"}}`)
	awaitReason(t, app, "Polled", "Waiting")
	patch(t, polled, `{"data":{"done":"yes"}}`)
	awaitReady(t, app)
	remove(t, app)
	awaitGone(t, app)
	absent(t, paced)
}

func TestStepsInOtherModesBecomeReadyAndGo(t *testing.T) { newOperator(t).runInOtherModes() }

// statefulSetStep has claim templates. They are one immutable field that the server defaults,
// and Go gives each an empty status.
func statefulSetStep() node {
	return dependent.Object("Store", &appsv1.StatefulSet{}, from(func(*App) *appsv1.StatefulSet {
		labels := map[string]string{"app": "store"}
		return &appsv1.StatefulSet{ObjectMeta: named("", "store"), Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(0)),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "store", Image: "store:1", Ports: []corev1.ContainerPort{{ContainerPort: 80}}}}}},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: named("", "data"), Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1024Mi")}},
			}}},
		}}
	})).ReadyWhen(condition.Exists())
}

func TestRestartLeavesAStatefulSetAsItIs(t *testing.T) {
	o := newOperator(t)
	app := o.start(statefulSetStep()).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.settle(app)

	o.start(statefulSetStep()).poke(app)
	awaitReady(t, app)
	o.settle(app)
	store := get(t, &appsv1.StatefulSet{ObjectMeta: named(o.ns, "store")})
	assert.EqualValues(t, 1, store.Generation)
	assert.Zero(t, *store.Spec.Replicas)
}

func TestWorkflowInstallsAKindAndThenUsesIt(t *testing.T) {
	o := newOperator(t)
	kind := testbed.NewKind("Gadget")
	crd := dependent.Object("Definition", &apiextensionsv1.CustomResourceDefinition{}, from(func(*App) *apiextensionsv1.CustomResourceDefinition {
		return kind.CRD()
	}))
	app := o.start(crd, customStep("Gadget", kind).After(crd)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.settle(app)
	remove(t, app)
	awaitGone(t, app)
	absent(t, kind.CRD())
}

func TestMissingPermissionIsNamedAndMended(t *testing.T) {
	o := newOperator(t)
	all := []string{"*"}
	onConfigMaps := func(verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: verbs}
	}
	user := testbed.NewUser(t, rbacv1.PolicyRule{APIGroups: []string{ownerv1.GroupVersion.Group}, Resources: all, Verbs: all})
	o.config = user.Config
	app := o.start(configStep("Config", configMapAt("", "config"))).create(ownerv1.OwnerSpec{})
	says := func(want string) {
		t.Helper()
		testbed.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, fmt.Sprint(o.report.Load()), want) })
	}

	assert.Contains(t, awaitReason(t, app, "Config", "CheckFailed"), "get, list and watch on ConfigMap")
	user.Grant(t, onConfigMaps("get", "list", "watch"))
	says(`cannot patch resource "configmaps"`)
	user.Grant(t, onConfigMaps("create", "patch"))
	awaitReady(t, app)
	remove(t, app)
	says(`cannot delete resource "configmaps"`)
	user.Grant(t, onConfigMaps("delete"))
	awaitGone(t, app)
}

func TestNothingStoredDependsOnASecretsValue(t *testing.T) {
	o := newOperator(t)
	step := func(password string) node {
		return dependent.Object("Secret", &corev1.Secret{}, from(func(*App) *corev1.Secret {
			return &corev1.Secret{ObjectMeta: named("", "login"), StringData: map[string]string{"password": password}}
		})).ReadyWhen(condition.Field(".data.never"))
	}
	app, secret := o.start(step("first")).create(ownerv1.OwnerSpec{}), &corev1.Secret{ObjectMeta: named(o.ns, "login")}
	awaitReason(t, app, "Secret", "Waiting")
	ownerBefore, before := get(t, app), get(t, secret)

	o.start(step("second"))
	after := await(t, secret, func(c *assert.CollectT, s *corev1.Secret) { assert.Equal(c, "second", passwordIn(s)) })
	o.settle(app)
	assert.Equal(t, before.Annotations, after.Annotations)
	assert.Equal(t, before.Labels, after.Labels)
	assert.Equal(t, ownerBefore, get(t, app))
}

func TestNewObjectsAreAppliedConcurrentlyWithinTheLimit(t *testing.T) {
	const limit, count = 4, 20
	o := newOperator(t)
	o.settings.Concurrency = limit
	secrets := dependent.Objects("Secrets", &corev1.Secret{}, from(func(*App) (secrets []*corev1.Secret) {
		for i := range count {
			secrets = append(secrets, &corev1.Secret{ObjectMeta: named("", fmt.Sprint("secret-", i))})
		}
		return secrets
	}))
	o.start(shardsStep(), secrets)

	var inFlight atomic.Int64
	full := make(chan struct{})
	reachedLimit := sync.OnceFunc(func() { close(full) })
	o.Requests.Intercept(applies, func(ctx context.Context, _ testbed.Request, send testbed.Send) (*http.Response, error) {
		now := inFlight.Add(1)
		defer inFlight.Add(-1)
		if assert.LessOrEqual(t, now, int64(limit)); now == limit {
			reachedLimit()
		}
		select { // No apply is answered until the limit has been reached.
		case <-full:
		case <-ctx.Done():
		}
		return send()
	})
	awaitReady(t, o.create(ownerv1.OwnerSpec{Count: count}))
}

func TestStepOfAKindWithoutCache(t *testing.T) {
	o := newOperator(t)
	o.options = append(o.options, waitfor.WithoutCache(&corev1.Secret{}))
	o.adjust = append(o.adjust, func(m *manager.Options) {
		m.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {Transform: func(obj any) (any, error) {
			t.Errorf("the manager's cache holds a %T", obj)
			return obj, nil
		}}}
	})
	app := o.start(dependent.Object("Secret", &corev1.Secret{}, from(func(*App) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: named("", "login"), StringData: map[string]string{"password": "p"}}
	}))).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.settle(app)

	secret := patch(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")}, `{"stringData":{"password":"drift"}}`)
	await(t, secret, func(c *assert.CollectT, s *corev1.Secret) { assert.Equal(c, "p", passwordIn(s)) })
	o.settle(app)
	remove(t, app)
	awaitGone(t, app)
	absent(t, secret)
}
