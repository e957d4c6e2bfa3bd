package workflows

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

// preview plans as a command-line tool would, and asserts that this wrote nothing.
func (o *operator) preview(app *App, steps ...node) ([]dependent.Change, error) {
	o.t.Helper()
	requests := &testbed.Recorder{}
	c, err := client.New(requests.Wrap(o.config), client.Options{Scheme: testbed.Scheme})
	require.NoError(o.t, err)
	o.settings.Name = flowName
	flow, err := dependent.NewWorkflow(waitfor.NewForClient(c, "preview", o.options...), o.settings, steps...)
	require.NoError(o.t, err)
	given := app.DeepCopy()
	plan, err := flow.Plan(o.t.Context(), given)
	assert.Equal(o.t, app, given, "the owner is the caller's")
	// A deletion says in its body that it is a dry run, so the tests look for the object instead.
	isReal := func(r testbed.Request) bool { return !r.Query.Has("dryRun") && r.Verb != "delete" }
	assert.Empty(o.t, requests.List(testbed.Match{Verb: testbed.Write, Where: isReal}))
	return plan, err
}

func (o *operator) planOf(app *App, steps ...node) []dependent.Change {
	o.t.Helper()
	plan, err := o.preview(app, steps...)
	require.NoError(o.t, err)
	return plan
}

// outline gives each change as "Step Action name", with a "!" if it restarts Pods.
func outline(changes []dependent.Change) (lines []string) {
	for _, c := range changes {
		line := strings.TrimSpace(fmt.Sprint(c.Step, " ", c.Action, " ", c.Key.Name))
		if c.RestartsPods {
			line += "!"
		}
		lines = append(lines, line)
	}
	return lines
}

// collectChanges returns a function that gives what the passes have reported since its last call.
func (o *operator) collectChanges() func() []dependent.Change {
	var mu sync.Mutex
	var changes []dependent.Change
	o.onReport = func(_ *App, report dependent.Report) {
		mu.Lock()
		defer mu.Unlock()
		changes = append(changes, report.Changes()...)
	}
	return func() (taken []dependent.Change) {
		mu.Lock()
		defer mu.Unlock()
		taken, changes = changes, nil
		return taken
	}
}

func TestPlanOfANewOwnerCallsNothingAndAssumesThatStepsBecomeReady(t *testing.T) {
	o, db, seed, backup := newOperator(t), &database{}, &action{}, &action{}
	config, store := configStep("Config", configMapAt("", "config")), db.step()
	web := webStep().After(config, store)
	steps := []node{config, store, web,
		copyOf("echo", config, func(config *corev1.ConfigMap) string { return config.Data["value"] }).After(config),
		copyOf("address", store, func(address string) string { return address }).After(store),
		dependent.Do("Seed", seed.run, waitfor.Await()).After(web), dependent.OnDelete("Backup", backup.run, waitfor.Await()).After(web)}
	plan := o.planOf(o.create(ownerv1.OwnerSpec{Value: "1"}), steps...)

	assert.ElementsMatch(t, []string{"Config Create config", "Database Run", "Web Create web", "echo Create echo", "address Unknown", "Seed Run"}, outline(plan))
	assert.False(t, db.exists.Load())
	assert.Zero(t, seed.calls.Load()+backup.calls.Load())
	assert.Regexp(t, `(?m)^Web +Create +Deployment.*`+o.ns+`/web`, dependent.Changes(plan).String())
}

func TestPlanOfAnEditedSpecIsWhatThePassesThenReport(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodDefault)
	reported, seed := o.collectChanges(), &action{}
	seed.done.Store(true)
	steps := []node{shardsStep(), webStep(), jobStep(nil).Replace(), dependent.Do("Seed", seed.run, waitfor.Await())}
	app := o.start(steps...).create(ownerv1.OwnerSpec{Value: "1", Count: 2})
	awaitReady(t, app)
	o.settle(app)
	assert.Empty(t, o.planOf(get(t, app), steps...))

	edited := get(t, app)
	edited.Spec = ownerv1.OwnerSpec{Value: "2", Count: 1}
	doomed := []client.Object{get(t, configMapAt(o.ns, "shard-1")), get(t, job)}
	plan := o.planOf(edited, steps...)
	unreplaced(t, doomed...)
	ofJob := func(c dependent.Change) bool { return c.Step == "Migration" }
	require.Equal(t, dependent.Replace, plan[slices.IndexFunc(plan, ofJob)].Action)
	assert.ElementsMatch(t, []string{"Shards Delete shard-1", "Web Update web!", "Seed Run"}, outline(slices.DeleteFunc(slices.Clone(plan), ofJob)))
	update := plan[slices.IndexFunc(plan, func(c dependent.Change) bool { return c.Step == "Web" })]
	assert.Equal(t, appsv1.SchemeGroupVersion.WithKind("Deployment"), update.Kind)
	require.Len(t, update.Fields, 1)
	assert.Regexp(t, `spec\.template\.spec\.containers.*image$`, update.Fields[0])

	reported()
	require.NoError(t, testbed.Client().Update(t.Context(), edited))
	awaitReady(t, app)
	o.settle(app)
	assert.ElementsMatch(t, plan, reported())
	o.announces("Deleted", "ConfigMap.*shard-1")
	o.announces("Replaced", "Job.*migration")
	assert.NotEmpty(t, o.Log.Lines(`"level"=0`, "Update", "Web"))
	assert.NotEmpty(t, o.Log.Lines(`"level"=0`, "Create", "shard-0"))
}

func TestPlanShowsWhatATakeoverRemovesAndWhetherPodsRestart(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		leave func(*appsv1.Deployment)
		want  string
	}{
		"nothing": {func(*appsv1.Deployment) {}, "Web TakeOver web"},
		"an annotation": {func(web *appsv1.Deployment) {
			web.Annotations = map[string]string{"stamp": "old"}
		}, "Web TakeOver web"},
		"a timestamp in the Pod template": {func(web *appsv1.Deployment) {
			web.Spec.Template.Annotations = map[string]string{"stamp": "old"}
		}, "Web TakeOver web!"},
	} {
		t.Run(name, func(t *testing.T) {
			o, app := newSuccessor(t)
			reported, web := o.collectChanges(), webAt(o.ns)
			web.Spec = appsv1.DeploymentSpec{Selector: selecting("web"), Template: podsOf("web")}
			tt.leave(web)
			createAs(t, oldManager, app, web)
			step := webStepWith(func(*App, *appsv1.Deployment) {}).ReadyWhen(condition.Exists())

			plan := o.planOf(app, step)
			require.Equal(t, []string{tt.want}, outline(plan))
			o.start(step)
			awaitReady(t, app)
			assert.Equal(t, plan, reported())
			assert.Equal(t, plan[0].RestartsPods, !equality.Semantic.DeepEqual(web.Spec.Template, get(t, web).Spec.Template))
			if name == "nothing" {
				assert.Empty(t, plan[0].Fields)
				assert.Empty(t, o.Log.Lines("TakenOver"))
			} else {
				assert.Regexp(t, "annotations", plan[0].Fields)
				o.announces("TakenOver", "Deployment.*web.*annotations")
			}
		})
	}
}

func TestPlanRestartsOnlyPodsThatWouldBeRestarted(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		change   func(value string, web *appsv1.Deployment)
		restarts bool
	}{
		"a label of the Pods":     {func(value string, web *appsv1.Deployment) { web.Spec.Template.Labels["v"] = value }, true},
		"a label of the workload": {func(value string, web *appsv1.Deployment) { web.Labels = map[string]string{"v": value} }, false},
		"the size":                {func(value string, web *appsv1.Deployment) { web.Spec.Replicas = new(int32(len(value))) }, false},
		"a default that is spelt out": {func(value string, web *appsv1.Deployment) {
			if value == "after" {
				web.Spec.Template.Spec.DNSPolicy = corev1.DNSClusterFirst
			}
		}, false},
		"no replicas": {func(value string, web *appsv1.Deployment) {
			web.Spec.Template.Labels["v"], web.Spec.Replicas = value, new(int32(0))
		}, false},
		"paused": {func(value string, web *appsv1.Deployment) {
			web.Spec.Template.Labels["v"], web.Spec.Paused = value, true
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			step := webStepWith(func(app *App, web *appsv1.Deployment) { tt.change(app.Spec.Value, web) }).ReadyWhen(condition.Exists())
			app := o.start(step).create(ownerv1.OwnerSpec{Value: "v"})
			awaitReady(t, app)
			edited := get(t, app)
			edited.Spec.Value = "after"
			assert.Equal(t, tt.restarts, slices.Contains(outline(o.planOf(edited, step)), "Web Update web!"))
		})
	}
}

func TestPlanNamesAStepThatWouldFail(t *testing.T) {
	o := newOperator(t)
	foreign := create(t, usersData(o.ns, "config"))
	plan, err := o.preview(o.create(ownerv1.OwnerSpec{}), configStep("Config", foreign), configStep("Other", configMapAt("", "other")))
	assert.ErrorContains(t, err, "Adopt")
	assert.Regexp(t, "Config Unknown", outline(plan))
	assert.Contains(t, outline(plan), "Other Create other")
}

func TestPlanOfAPausedOwnerIsEmpty(t *testing.T) {
	o := newOperator(t)
	o.options = append(o.options, waitfor.WithPause(func(owner client.Object) bool { return owner.(*App).Spec.Suspend }))
	assert.Empty(t, o.planOf(o.create(ownerv1.OwnerSpec{Suspend: true}), webStep()))
}

func TestPlanOfADeletedOwnerIsItsTeardown(t *testing.T) {
	o, db, backup := newOperator(t), &database{}, &action{}
	config := configStep("Config", configMapAt("", "config"))
	steps := []node{config, db.step(), configStep("Kept", configMapAt("", "kept")).Cleanup(dependent.Retain), dependent.OnDelete("Backup", backup.run, waitfor.Await()).After(config)}
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.Stop()
	remove(t, app)

	assert.ElementsMatch(t, []string{"Backup Run", "Config Delete config", "Database Delete"}, outline(o.planOf(get(t, app), steps...)))
	intact(t, configMapAt(o.ns, "config"))
	assert.True(t, db.exists.Load())
	assert.Zero(t, backup.calls.Load())
}

func TestChangesToASecretNameItsKeysAndNoValue(t *testing.T) {
	const former, first, second = "former-password", "first-password", "second-password"
	o, app := newSuccessor(t)
	reported := o.collectChanges()
	createAs(t, oldManager, app, &corev1.Secret{ObjectMeta: named(o.ns, "login"), StringData: map[string]string{"obsolete": former}})
	step := dependent.Object("Login", &corev1.Secret{}, from(func(app *App) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: named("", "login"), Type: corev1.SecretType(app.Spec.Data["type"]), StringData: map[string]string{"password": []string{first, second}[app.Spec.Count]}}
	})).Replace().IncludeWhen(isOn)
	changes := o.planOf(app, step)
	o.start(step)
	awaitReady(t, app)
	for _, edit := range []string{`{"spec":{"count":1}}`, `{"spec":{"data":{"type":"example.com/login"}}}`, turnOff} {
		awaitReady(t, patch(t, app, edit))
	}
	o.announces("Deleted", "Secret.*login")

	changes = append(changes, reported()...)
	assert.Equal(t, []string{"Login TakeOver login", "Login TakeOver login", "Login Update login", "Login Replace login", "Login Delete login"}, outline(changes))
	assert.Regexp(t, "obsolete", changes[1].Fields)
	assert.Regexp(t, "password", changes[2].Fields)
	for _, value := range []string{former, first, second} {
		assert.NotContains(t, fmt.Sprintf("%#v %s", changes, dependent.Changes(changes)), value)
		o.neverShowed(app, value)
	}
}

func TestPlanForeseesARestartOnAnAwaitedSecret(t *testing.T) {
	o, source := newOperator(t), secretStep()
	login := create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login"), StringData: map[string]string{"password": "first"}})
	steps := []node{source, steadyWebStep().RestartOn(source)}
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.Stop()
	assert.Empty(t, o.planOf(get(t, app), steps...))

	patch(t, login, `{"stringData":{"password":"second"}}`)
	assert.Equal(t, []string{"Web Update web!"}, outline(o.planOf(get(t, app), steps...)))
}

func TestPlanKnowsWhichChangesRestartAStatefulSetsPods(t *testing.T) {
	t.Parallel()
	testbed.RequireWorkloads(t)
	newImage := func(store *appsv1.StatefulSet) { store.Spec.Template.Spec.Containers[0].Image = "store:2" }
	newClaim := func(store *appsv1.StatefulSet) {
		store.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{*claimAt("", "data")}
	}
	newPolicy := func(store *appsv1.StatefulSet) { store.Spec.PodManagementPolicy = appsv1.ParallelPodManagement }
	for name, tt := range map[string]struct {
		change  func(*appsv1.StatefulSet)
		orphans bool
		want    string
	}{
		"a new image": {newImage, false, "Store Update store!"},
		"a new image under OnDelete": {func(store *appsv1.StatefulSet) {
			newImage(store)
			store.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
		}, false, "Store Update store"},
		"a new image behind a partition": {func(store *appsv1.StatefulSet) {
			newImage(store)
			store.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
		}, false, "Store Update store"},
		"a replacement":              {newClaim, false, "Store Replace store!"},
		"a replacement that orphans": {newPolicy, true, "Store Replace store"},
		"a replacement that orphans, with a new image": {func(store *appsv1.StatefulSet) {
			newPolicy(store)
			newImage(store)
		}, true, "Store Replace store!"},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			step := dependent.Object("Store", &appsv1.StatefulSet{}, from(func(app *App) *appsv1.StatefulSet {
				store := &appsv1.StatefulSet{ObjectMeta: named("", "store"), Spec: appsv1.StatefulSetSpec{Selector: selecting("store"), Template: podsOf("store")}}
				if app.Spec.Value != "" {
					tt.change(store)
				}
				return store
			}))
			if tt.orphans {
				step.ReplaceOrphaning()
			} else {
				step.Replace()
			}
			app := o.start(step).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			edited := get(t, app)
			edited.Spec.Value = "changed"
			assert.Equal(t, []string{tt.want}, outline(o.planOf(edited, step)))
		})
	}
}

func TestPlanOfObjectsWhoseNamespaceOrKindItHasYetToCreate(t *testing.T) {
	o, kind := newOperator(t), testbed.NewKind("Table")
	home := dependent.Object("Home", &corev1.Namespace{}, from(func(*App) *corev1.Namespace { return &corev1.Namespace{ObjectMeta: named("", o.ns+"-tenant")} }))
	definition := dependent.Object("Kind", &apiextensionsv1.CustomResourceDefinition{}, from(func(*App) *apiextensionsv1.CustomResourceDefinition { return kind.CRD() }))
	plan := o.planOf(o.create(ownerv1.OwnerSpec{}), home, dataStep(o.ns+"-tenant").After(home), definition,
		customStep("Table", kind).After(definition), customStep("Optional", kind).After(definition).IfInstalled())
	assert.ElementsMatch(t, []string{"Home Create " + o.ns + "-tenant", "Data Create data", "Kind Create " + kind.CRD().Name, "Table Unknown", "Optional Unknown"}, outline(plan))
}

func TestPlanWithAPlainClientLeavesOutAStepWhoseKindIsNotInstalled(t *testing.T) {
	o := newOperator(t)
	assert.Empty(t, o.planOf(o.create(ownerv1.OwnerSpec{}), customStep("Monitor", testbed.NewKind("Monitor")).IfInstalled()))
}
