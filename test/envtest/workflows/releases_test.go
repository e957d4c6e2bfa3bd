package workflows

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

func roleStep(name string) *dependent.Step[*App, *rbacv1.ClusterRole] {
	return dependent.Object("Role", &rbacv1.ClusterRole{}, from(func(*App) *rbacv1.ClusterRole { return &rbacv1.ClusterRole{ObjectMeta: named("", name)} }))
}

func TestStepThatAReleaseDropsIsAnnouncedAndGoesWithItsOwner(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodPending)
	role, db, config := &rbacv1.ClusterRole{ObjectMeta: named("", o.ns)}, &database{}, configStep("Config", configMapAt("", "config"))
	app := o.start(config, roleStep(o.ns), db.step(), jobStep(new(int32(3600)))).create(ownerv1.OwnerSpec{Value: "v1"})
	awaitReason(t, app, "Migration", "Waiting")
	awaitReason(t, app, "Role", "Met")
	awaitReason(t, app, "Database", "Met")

	o.start(config)
	awaitReady(t, app)
	await(t, app, func(c *assert.CollectT, app *App) {
		assert.ElementsMatch(c, []string{"Config", "Ready"}, typesOf(app.Status.Conditions))
	})
	for _, stays := range []string{"ClusterRole.* " + o.ns, "Job.*migration", "Database"} {
		o.announces("LeftInPlace", stays)
	}
	intact(t, role, job)

	o.start(config)
	remove(t, app)
	awaitGone(t, app, role, job)
	assert.True(t, db.exists.Load(), "no code is left that could delete it")
}

func TestDroppedStepIsRememberedUntilItsConditionHasGone(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(o *operator, app *App, mend func(), left node){
		"the operator restarts": func(o *operator, _ *App, _ func(), left node) { o.start(left) },
		"a pass with other work is saved": func(o *operator, app *App, mend func(), _ node) {
			o.sees(patch(o.t, app, `{"spec":{"suspend":true}}`))
			o.poke(app)
			mend()
			awaitReason(o.t, app, "Ready", "Paused")
			patch(o.t, app, `{"spec":{"suspend":false}}`)
		},
	} {
		t.Run("the status write fails, and "+name, func(t *testing.T) {
			o := newOperator(t)
			o.options = append(o.options, waitfor.WithPause(func(owner client.Object) bool { return owner.(*App).Spec.Suspend }))
			config := configStep("Config", configMapAt("", "config"))
			empty := dependent.Objects("Empty", &corev1.ConfigMap{}, from(func(*App) []*corev1.ConfigMap { return nil }))
			app := o.start(config, empty, (&database{}).step()).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)

			o.prepare(config)
			mend := o.Requests.Intercept(statusWrites, testbed.Fail(500))
			o.Run()
			o.poke(app)
			interrupt(o, app, mend, config)
			await(t, app, func(c *assert.CollectT, app *App) {
				assert.ElementsMatch(c, []string{"Config", "Ready"}, typesOf(app.Status.Conditions))
				assert.NotRegexp(c, "Empty|Database", app.Annotations[flowName+".record"])
			})
		})
	}
}

func TestJobOfADroppedStepCanBeDeleted(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodPending)
	app := o.start(jobStep(new(int32(3600)))).create(ownerv1.OwnerSpec{Value: "v1"})
	awaitReason(t, app, "Migration", "Waiting")

	o.start(configStep("Config", configMapAt("", "config")))
	awaitReady(t, app)
	remove(t, job, client.PropagationPolicy(metav1.DeletePropagationBackground))
	awaitGone(t, job)
}

func TestPruneUndeclaredDeletesAllButData(t *testing.T) {
	o := newOperator(t)
	config, kept := configStep("Config", configMapAt("", "config")), configMapAt(o.ns, "kept")
	app := o.start(config, roleStep(o.ns), dataStep(""), configStep("Kept", kept).Cleanup(dependent.Retain)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)

	o.settings.PruneUndeclared = true
	o.start(config)
	awaitGone(t, &rbacv1.ClusterRole{ObjectMeta: named("", o.ns)})
	o.announces("Deleted", "ClusterRole")
	o.settle(app)
	intact(t, claimAt(o.ns, "data"), kept)
}

func TestFormerlyKeepsResourcesAndFinishedWork(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodSucceeded)
	db, seed := &database{}, &action{}
	seed.done.Store(true)
	once := func(*App) string { return "once" }
	migrate := func(name string) *dependent.Step[*App, *batchv1.Job] {
		return dependent.Object(name, &batchv1.Job{}, from(func(*App) *batchv1.Job {
			job := &batchv1.Job{ObjectMeta: named("", "migration"), Spec: batchv1.JobSpec{TTLSecondsAfterFinished: new(int32(0)), Template: podsOf("migration")}}
			job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			return job
		}))
	}
	app := o.start(db.step(), configStep("Config", configMapAt("", "config")), migrate("Migration"), dependent.Do("Seed", seed.run, waitfor.Await()).Key(once)).
		create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	awaitGone(t, job)
	o.settle(app)
	config, seeded := get(t, configMapAt(o.ns, "config")), seed.calls.Load()

	o.settings.PruneUndeclared = true
	o.start(dependent.External("Store", db, waitfor.Await()).Formerly("Database"), configStep("Settings", config).Formerly("Config"),
		migrate("Schema").Formerly("Migration"), dependent.Do("Fill", seed.run, waitfor.Await()).Key(once).Formerly("Seed"))
	await(t, app, func(c *assert.CollectT, app *App) {
		assert.ElementsMatch(c, []string{"Store", "Settings", "Schema", "Fill", "Ready"}, typesOf(app.Status.Conditions))
	})
	awaitReady(t, app)
	assert.True(t, db.exists.Load())
	assert.Equal(t, seeded, seed.calls.Load())
	assert.Zero(t, o.jobRuns())
	assert.Empty(t, o.events(t, "LeftInPlace"))
	unreplaced(t, config)

	remove(t, app)
	awaitGone(t, app, config)
	assert.False(t, db.exists.Load())
}

func TestFinishedJobThatMovesToAnotherStepDoesNotRunAgain(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodSucceeded)
	holder := func(name string) node {
		return dependent.Objects(name, &batchv1.Job{}, from(func(app *App) []*batchv1.Job {
			if app.Spec.Target != name {
				return nil
			}
			job := &batchv1.Job{ObjectMeta: named("", "migration"), Spec: batchv1.JobSpec{TTLSecondsAfterFinished: new(int32(0)), Template: podsOf("migration")}}
			job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			return []*batchv1.Job{job}
		}))
	}
	app := o.start(holder("Early"), holder("Late")).create(ownerv1.OwnerSpec{Target: "Early"})
	awaitReady(t, app)
	awaitGone(t, job)
	awaitReady(t, patch(t, app, `{"spec":{"target":"Late"}}`))
	assert.Equal(t, 1, o.jobRuns())
}

func TestContentOfAnOverlappingReleaseIsPutRight(t *testing.T) {
	current := newOperator(t)
	outgoing := &operator{t: t, ns: current.ns, config: testbed.Config()}
	release := func(version string) []node {
		data := map[string]string{"release": version}
		return []node{
			dependent.Object("Config", &corev1.ConfigMap{}, from(func(*App) *corev1.ConfigMap { return &corev1.ConfigMap{ObjectMeta: named("", "config"), Data: data} })),
			dependent.Object("Login", &corev1.Secret{}, from(func(*App) *corev1.Secret { return &corev1.Secret{ObjectMeta: named("", "login"), StringData: data} })),
		}
	}
	hasRelease := func(version string) {
		t.Helper()
		await(t, configMapAt(current.ns, "config"), func(c *assert.CollectT, config *corev1.ConfigMap) { assert.Equal(c, version, config.Data["release"]) })
		await(t, &corev1.Secret{ObjectMeta: named(current.ns, "login")}, func(c *assert.CollectT, login *corev1.Secret) {
			assert.Equal(c, version, string(login.Data["release"]))
		})
	}
	app := current.start(release("new")...).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	current.settle(app)

	outgoing.start(release("old")...)
	outgoing.poke(app)
	current.Requests.WaitFor(applies, 4, 10*time.Second)
	// The outgoing release has the last word.
	catchUp := current.Requests.HoldWatches(testbed.Match{})
	hasRelease("old")
	outgoing.Stop()
	catchUp()
	hasRelease("new")
	awaitReady(t, app)
}

func TestConfigFinalizerKeepsAnOperatorsOwnName(t *testing.T) {
	o := newOperator(t)
	o.settings.Finalizer = oldFinalizer
	inherited, db := patch(t, o.create(ownerv1.OwnerSpec{}), `{"metadata":{"finalizers":["`+oldFinalizer+`"]}}`), &database{}
	o.start(db.step())
	for _, app := range []*App{inherited, testbed.CreateOwner(t, o.ns, "new", ownerv1.OwnerSpec{})} {
		awaitReady(t, app)
		assert.Equal(t, []string{oldFinalizer}, get(t, app).Finalizers)
	}
	remove(t, &App{ObjectMeta: named(o.ns, "new")})
	awaitGone(t, &App{ObjectMeta: named(o.ns, "new")})
	remove(t, inherited)
	awaitGone(t, inherited)
	assert.False(t, db.exists.Load())
}

func TestOwnerWithTheDefaultFinalizerGoesAfterConfigFinalizerIsSet(t *testing.T) {
	o, db := newOperator(t), &database{}
	app := o.start(db.step()).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.Stop()
	remove(t, app)

	o.settings.Finalizer = oldFinalizer
	o.start(db.step())
	awaitGone(t, app)
	assert.False(t, db.exists.Load())
}

func TestFormerHandsEachObjectOverOnce(t *testing.T) {
	o, app := newSuccessor(t)
	config := configMapAt(o.ns, "config")
	config.Data = map[string]string{"obsolete": "old"}
	createAs(t, oldManager, app, config)
	steps := []node{configStep("Config", config), configStep("Fresh", configMapAt("", "fresh"))}
	o.start(steps...)
	awaitReady(t, app)
	require.Equal(t, map[string]string{"value": "ours"}, get(t, config).Data)

	objects := []*corev1.ConfigMap{config, configMapAt(o.ns, "fresh")}
	for _, obj := range objects {
		unported := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":{"example.com/unported":"yes"}}}`))
		require.NoError(t, testbed.Client().Patch(t.Context(), obj, unported, client.FieldOwner(oldManager)))
	}
	awaitReady(t, patch(t, app, `{"spec":{"value":"changed"}}`))
	o.start(steps...)
	awaitReady(t, patch(t, app, `{"spec":{"value":"changed again"}}`))
	for _, obj := range objects {
		assert.Equal(t, "yes", get(t, obj).Annotations["example.com/unported"], obj.Name)
	}
}

func TestStepThatChangesItsKindLeavesNothingBehind(t *testing.T) {
	o := newOperator(t)
	app := o.start(roleStep(o.ns)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.start(configStep("Role", configMapAt("", "role")))
	o.announces("LeftInPlace", "ClusterRole.* "+o.ns)
	awaitReason(t, app, "Role", "Met")

	remove(t, app)
	awaitGone(t, app, configMapAt(o.ns, "role"), &rbacv1.ClusterRole{ObjectMeta: named("", o.ns)})
}

func TestObjectMovesToAStepThatItsHolderComesAfter(t *testing.T) {
	o := newOperator(t)
	holder := func(name string) *dependent.Step[*App, []*corev1.ConfigMap] {
		return dependent.Objects(name, &corev1.ConfigMap{}, from(func(app *App) []*corev1.ConfigMap {
			if app.Spec.Target != name {
				return nil
			}
			return []*corev1.ConfigMap{configMapAt("", "config")}
		}))
	}
	early := holder("Early")
	app := o.start(early, holder("Late").After(early)).create(ownerv1.OwnerSpec{Target: "Late"})
	awaitReady(t, app)
	config := get(t, configMapAt(o.ns, "config"))
	awaitReady(t, patch(t, app, `{"spec":{"target":"Early"}}`))
	unreplaced(t, config)
}
