package workflows

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

func usersData(namespace, name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: named(namespace, name), Data: map[string]string{"value": "precious"}}
}

// before runs f just before the first request that it is set to intercept.
func before(f func()) testbed.Fault {
	return testbed.Times(1, func(_ context.Context, _ testbed.Request, send testbed.Send) (*http.Response, error) {
		f()
		return send()
	})
}

func TestExistingObjectIsRefusedUnlessAdopted(t *testing.T) {
	o := newOperator(t)
	boss := create(t, &corev1.Secret{ObjectMeta: named(o.ns, "boss")})
	controlled := func(name string) *corev1.ConfigMap {
		cm := usersData(o.ns, name)
		require.NoError(t, controllerutil.SetControllerReference(boss, cm, testbed.Scheme))
		return create(t, cm)
	}
	plain, adopted, taken, wanted := create(t, usersData(o.ns, "plain")), create(t, usersData(o.ns, "adopted")), controlled("taken"), controlled("wanted")
	app := o.start(configStep("Plain", plain), configStep("Adopted", adopted).Adopt(), configStep("Taken", taken), configStep("Wanted", wanted).Adopt()).
		create(ownerv1.OwnerSpec{Value: "ours"})

	assert.Contains(t, awaitReason(t, app, "Plain", "Failed"), "this workflow did not create it")
	assert.Contains(t, awaitReason(t, app, "Taken", "Failed"), "controlled by Secret boss")
	assert.Contains(t, awaitReason(t, app, "Wanted", "Failed"), "controlled by Secret boss")
	awaitReason(t, app, "Adopted", "Met")
	assert.Equal(t, "ours", get(t, adopted).Data["value"])
	assert.True(t, metav1.IsControlledBy(get(t, adopted), app))
	o.settle(app)

	patch(t, wanted, `{"metadata":{"ownerReferences":null}}`)
	awaitReason(t, app, "Wanted", "Met")
	remove(t, app)
	awaitGone(t, app, adopted, wanted)
	assert.Equal(t, plain, get(t, plain))
	assert.Equal(t, taken, get(t, taken))
}

func TestObjectFromAHandWrittenOperatorIsKept(t *testing.T) {
	o := newOperator(t)
	app, config := o.create(ownerv1.OwnerSpec{Value: "ours"}), usersData(o.ns, "config")
	require.NoError(t, controllerutil.SetControllerReference(app, config, testbed.Scheme))
	create(t, config)
	o.start(configStep("Config", config))
	awaitReady(t, app)
	assert.Equal(t, config.UID, get(t, config).UID)
	assert.Equal(t, "ours", get(t, config).Data["value"])
}

func TestObjectThatAppearsJustBeforeARequestIsLeftAlone(t *testing.T) {
	t.Parallel()
	for _, request := range []string{"create", "update", "delete"} {
		t.Run(request, func(t *testing.T) {
			o := newOperator(t)
			theirs := usersData(o.ns, "config")
			o.start(configStep("Config", theirs).IncludeWhen(isOn))
			swap := before(func() {
				if request != "create" {
					assert.NoError(t, testbed.Client().Delete(t.Context(), configMapAt(o.ns, "config")))
				}
				assert.NoError(t, testbed.Client().Create(t.Context(), theirs.DeepCopy()))
			})
			if request == "create" {
				o.Requests.Intercept(applies, swap)
				awaitReason(t, o.create(ownerv1.OwnerSpec{}), "Config", "Failed")
			} else {
				app := o.create(ownerv1.OwnerSpec{})
				awaitReady(t, app)
				o.Requests.Intercept(testbed.Match{Verb: testbed.Write, Resource: "configmaps"}, swap)
				if request == "update" {
					awaitReason(t, patch(t, app, `{"spec":{"value":"new"}}`), "Config", "Failed")
				} else {
					awaitReady(t, patch(t, app, turnOff))
				}
			}
			live := get(t, theirs)
			assert.Equal(t, theirs.Data, live.Data)
			assert.Empty(t, live.Labels)
			assert.Empty(t, live.OwnerReferences)
		})
	}
}

func TestDependentsOutsideTheNamespace(t *testing.T) {
	o := newOperator(t)
	elsewhere := testbed.Namespace(t)
	all := []string{"*"}
	user := testbed.NewUser(t, rbacv1.PolicyRule{APIGroups: []string{ownerv1.GroupVersion.Group}, Resources: all, Verbs: all},
		rbacv1.PolicyRule{APIGroups: []string{rbacv1.GroupName}, Resources: []string{"clusterroles"}, Verbs: all})
	for _, ns := range []string{o.ns, elsewhere} {
		create(t, &rbacv1.Role{ObjectMeta: named(ns, "operator"), Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: all}}})
		create(t, &rbacv1.RoleBinding{ObjectMeta: named(ns, "operator"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "operator"},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user.Name}}})
	}
	o.config = user.Config
	near, far, role := configMapAt(o.ns, "near"), configMapAt(elsewhere, "far"), &rbacv1.ClusterRole{ObjectMeta: named("", o.ns)}
	steps := []node{
		configStep("Near", near).Cleanup(dependent.GarbageCollect),
		configStep("Far", far).Cleanup(dependent.GarbageCollect),
		dependent.Object("Role", &rbacv1.ClusterRole{}, from(func(app *App) *rbacv1.ClusterRole {
			// The namespace and the reference are an author's mistakes.
			return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Namespace,
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(app, ownerv1.GroupVersion.WithKind("Owner"))}}}
		})).Cleanup(dependent.GarbageCollect),
	}
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)

	assert.Equal(t, []string{flowName}, get(t, app).Finalizers)
	assert.True(t, metav1.IsControlledBy(get(t, near), app))
	for step, obj := range map[string]metav1.Object{"Far": get(t, far), "Role": get(t, role)} {
		assert.Empty(t, obj.GetOwnerReferences())
		assert.Equal(t, map[string]string{flowName + ".owner-uid": string(app.UID), flowName + ".step": step}, obj.GetLabels())
	}

	o.Stop()
	remove(t, app)
	o.start(steps...)
	awaitGone(t, app)
	absent(t, far)
	absent(t, role)
	assert.Empty(t, o.Requests.List(testbed.Match{Verb: "delete", Name: "near"}))
}

func TestTwoOwnersNeverShareAnObject(t *testing.T) {
	o := newOperator(t)
	shared := configMapAt(testbed.Namespace(t), "shared")
	first := o.start(configStep("Shared", shared).Adopt().Cleanup(dependent.Retain)).create(ownerv1.OwnerSpec{Value: "first"})
	awaitReady(t, first)
	second := testbed.CreateOwner(t, o.ns, "second", ownerv1.OwnerSpec{Value: "second"})
	assert.Contains(t, awaitReason(t, second, "Shared", "Failed"), "belongs to workflow "+flowName+" of Owner "+o.ns+"/web")
	assert.Equal(t, "first", get(t, shared).Data["value"])

	neighbour := &operator{t: t, ns: testbed.Namespace(t), config: testbed.Config()}
	third := neighbour.start(configStep("Shared", shared)).create(ownerv1.OwnerSpec{Value: "third"})
	assert.Contains(t, awaitReason(t, third, "Shared", "Failed"), "belongs to Owner "+o.ns+"/web")

	remove(t, first)
	awaitGone(t, first)
	o.poke(second)
	awaitReady(t, second)
	assert.Equal(t, "second", get(t, shared).Data["value"])
}

func TestRetainedObjectOutlivesItsOwnerAndIsAdoptedOnlyOnRequest(t *testing.T) {
	o := newOperator(t)
	data := configMapAt(o.ns, "data")
	retained := func() *dependent.Step[*App, *corev1.ConfigMap] {
		return configStep("Data", data).Cleanup(dependent.Retain).IncludeWhen(isOn)
	}
	app := o.start(retained(), new(database).step()).create(ownerv1.OwnerSpec{Value: "first"})
	awaitReady(t, app)
	original := get(t, data)
	assert.Empty(t, original.OwnerReferences)
	awaitReady(t, patch(t, app, turnOff))
	remove(t, app)
	awaitGone(t, app)

	app = o.create(ownerv1.OwnerSpec{Value: "second"})
	assert.Contains(t, awaitReason(t, app, "Data", "Failed"), "left by an earlier Owner")
	assert.Equal(t, original, get(t, data))
	o.start(retained().Adopt())
	awaitReady(t, app)
	assert.Equal(t, original.UID, get(t, data).UID)
	assert.Equal(t, "second", get(t, data).Data["value"])
}

func TestStepThatBecomesRetainedLosesItsReferenceAtTeardown(t *testing.T) {
	o := newOperator(t)
	data := configMapAt(o.ns, "data")
	app := o.start(configStep("Data", data)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.Stop()
	remove(t, app)
	o.start(configStep("Data", data).Cleanup(dependent.Retain))
	awaitGone(t, app)
	assert.Empty(t, get(t, data).OwnerReferences)
}

func TestRetainedObjectFromAHandWrittenOperatorOutlivesItsOwner(t *testing.T) {
	o := newOperator(t)
	app, data := o.create(ownerv1.OwnerSpec{}), usersData(o.ns, "data")
	require.NoError(t, controllerutil.SetControllerReference(app, data, testbed.Scheme))
	create(t, data)
	o.start(configStep("Data", data).Cleanup(dependent.Retain))
	awaitReady(t, app)
	assert.Empty(t, get(t, data).OwnerReferences)
	o.settle(app)
	remove(t, app, client.PropagationPolicy(metav1.DeletePropagationForeground))
	// Nothing refers to the owner, so a garbage collector would only remove its finalizer.
	// The test does that too, as envtest's own binaries have no collector.
	err := testbed.Client().Patch(t.Context(), app, client.RawPatch(types.MergePatchType, []byte(letGo)))
	require.NoError(t, client.IgnoreNotFound(err))
	awaitGone(t, app)
	intact(t, data)
}

func TestErrorDeletesNothing(t *testing.T) {
	o := newOperator(t)
	broken := func(app *App) error {
		if app.Spec.Target == "off" {
			return errors.New("cannot tell")
		}
		return nil
	}
	precondition := func(_ context.Context, app *App) (bool, error) { return broken(app) == nil, broken(app) }
	included, active := configStep("Included", configMapAt("", "a")).IncludeWhen(precondition), configStep("Active", configMapAt("", "b")).ActiveWhen(precondition)
	set := dependent.Objects("Set", &corev1.ConfigMap{}, func(_ context.Context, app *App) ([]*corev1.ConfigMap, error) {
		if err := broken(app); err != nil {
			return nil, err
		}
		return []*corev1.ConfigMap{configMapAt("", "c")}, nil
	})
	app := o.start(included, active, set, configStep("Later", configMapAt("", "d")).Requires(included, active).After(set)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)

	patch(t, app, turnOff)
	for _, step := range []string{"Included", "Active", "Set"} {
		assert.Contains(t, awaitReason(t, app, step, "CheckFailed"), "cannot tell")
	}
	awaitReason(t, app, "Later", "Blocked")
	o.poke(app)
	assert.Empty(t, o.Requests.List(deletes))
}

func TestTwoWorkflowsOnOneOwner(t *testing.T) {
	t.Parallel()
	for name, summary := range map[string]string{"with a summary each": "BackupReady", "sharing Ready": ""} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			backup, login := configMapAt(o.ns, "backup"), secretStep()
			o.second = []node{login, configStep("Backup", backup).After(login)}
			o.secondConfig = dependent.Config{Name: "shop.example.com/backup", Condition: summary}
			app := o.start(shardsStep()).create(ownerv1.OwnerSpec{Count: 1})

			awaitReason(t, app, "Login", "Waiting")
			o.settle(app)
			if summary == "" {
				summary = "Ready"
			} else {
				awaitReady(t, app)
			}
			awaitReason(t, app, summary, "Waiting")
			create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
			awaitReason(t, app, summary, "Met")
			assert.ElementsMatch(t, []string{flowName, "shop.example.com/backup"}, get(t, app).Finalizers)

			patch(t, app, `{"spec":{"count":0}}`)
			awaitGone(t, configMapAt(o.ns, "shard-0"))
			o.settle(app)
			intact(t, backup)
			remove(t, app)
			awaitGone(t, app)
			absent(t, backup)
		})
	}
}

func TestCopiesOfAChildsMetadataAreLeftAlone(t *testing.T) {
	o := newOperator(t)
	app := o.start(shardsStep(), new(database).step()).create(ownerv1.OwnerSpec{Count: 1})
	awaitReady(t, app)
	o.Stop()
	child := get(t, configMapAt(o.ns, "shard-0"))
	format1 := maps.Clone(child.Annotations)
	delete(format1, flowName+".object")
	var copies []*corev1.ConfigMap
	for name, copied := range map[string]metav1.ObjectMeta{
		"labels":    {Labels: child.Labels},
		"format-1":  {Labels: child.Labels, Annotations: format1},
		"shard-1":   {Labels: child.Labels, Annotations: child.Annotations},
		"even-more": {Labels: child.Labels, Annotations: child.Annotations, ManagedFields: child.ManagedFields},
	} {
		theirs := usersData(o.ns, name)
		theirs.Labels, theirs.Annotations, theirs.ManagedFields = copied.Labels, copied.Annotations, copied.ManagedFields
		copies = append(copies, create(t, theirs))
	}

	o.start(shardsStep(), new(database).step()).settle(app)
	assert.Contains(t, awaitReason(t, patch(t, app, `{"spec":{"count":2}}`), "Shards", "Failed"), "did not create it")
	remove(t, app)
	awaitGone(t, app)
	absent(t, child)
	for _, theirs := range copies {
		assert.Equal(t, theirs, get(t, theirs))
	}
}

func TestCopyThatRefersToTheOwnerIsNeitherPrunedNorTakenOver(t *testing.T) {
	o := newOperator(t)
	app := o.start(shardsStep()).create(ownerv1.OwnerSpec{Count: 1})
	awaitReady(t, app)
	o.Stop()
	copyAs := func(name string, change func(*corev1.ConfigMap)) *corev1.ConfigMap {
		whole := get(t, configMapAt(o.ns, "shard-0"))
		whole.Name, whole.UID, whole.ResourceVersion = name, "", ""
		change(whole)
		return create(t, whole)
	}
	whole := copyAs("shard-1", func(*corev1.ConfigMap) {})
	ofFormat1 := copyAs("format-1", func(cm *corev1.ConfigMap) { delete(cm.Annotations, flowName+".object") })

	o.start(shardsStep()).settle(app)
	assert.Contains(t, awaitReason(t, patch(t, app, `{"spec":{"count":2}}`), "Shards", "Failed"), "did not create it")
	awaitReady(t, patch(t, app, `{"spec":{"count":0}}`))
	absent(t, configMapAt(o.ns, "shard-0"))
	assert.Equal(t, whole, get(t, whole))
	assert.Equal(t, ofFormat1, get(t, ofFormat1))
}

func TestRestoredOwnerAdoptsItsRestoredPassword(t *testing.T) {
	o := newOperator(t)
	app := o.start(passwordStep()).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	backup := get(t, &corev1.Secret{ObjectMeta: named(o.ns, "password")})
	remove(t, app)
	awaitGone(t, app, backup)
	backup.UID, backup.ResourceVersion, backup.OwnerReferences = "", "", nil
	create(t, backup)

	app = o.create(ownerv1.OwnerSpec{})
	assert.Contains(t, awaitReason(t, app, "Password", "Failed"), "left by an earlier Owner")
	o.start(passwordStep().Adopt())
	awaitReady(t, app)
	assert.Equal(t, passwordIn(backup), passwordIn(get(t, backup)))
	assert.True(t, metav1.IsControlledBy(get(t, backup), app))
}
