package workflows

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func passwordStep() *dependent.Step[*App, *corev1.Secret] {
	return dependent.Object("Password", &corev1.Secret{}, from(func(*App) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: named("", "password"), StringData: map[string]string{"password": rand.Text()}}
	})).CreateOnly()
}

func passwordIn(secret *corev1.Secret) string { return string(secret.Data["password"]) }

func TestCreateOnlyKeepsTheFirstValue(t *testing.T) {
	o := newOperator(t)
	password := passwordStep()
	steps := []node{password, copyOf("copy", password, passwordIn).After(password)}
	secret := &corev1.Secret{ObjectMeta: named(o.ns, "password")}
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.settle(app)
	first := passwordIn(get(t, secret))

	t.Log("Neither a restart nor the repair of its marks changes it.")
	o.start(steps...)
	patch(t, secret, `{"metadata":{"labels":null,"annotations":null}}`)
	await(t, secret, func(c *assert.CollectT, s *corev1.Secret) { assert.Len(c, s.Labels, 2) })
	assert.Equal(t, first, passwordIn(get(t, secret)))

	t.Log("Its value is the stored one, whoever wrote that.")
	patch(t, secret, `{"stringData":{"password":"rotated"}}`)
	await(t, configMapAt(o.ns, "copy"), func(c *assert.CollectT, cm *corev1.ConfigMap) { assert.Equal(c, "rotated", cm.Data["value"]) })
	assert.Empty(t, o.Requests.List(testbed.Match{Resource: "secrets", Where: applies.Where}))
	assert.Empty(t, o.events(t, "ApplyLoop"))
	remove(t, app)
	awaitGone(t, app, secret)
}

func TestTwoLeadersEndUpWithOnePassword(t *testing.T) {
	first := newOperator(t)
	second := &operator{t: t, ns: first.ns, config: testbed.Config()}
	history := testbed.RecordHistory[*corev1.Secret](t, &corev1.SecretList{}, first.ns)
	var bothCreating sync.WaitGroup
	bothCreating.Add(2)
	passwords := map[*operator]*dependent.Step[*App, *corev1.Secret]{first: passwordStep(), second: passwordStep()}
	// It has its finalizer already, so that neither leader finds it outdated.
	app := patch(t, first.create(ownerv1.OwnerSpec{}), `{"metadata":{"finalizers":["`+flowName+`"]}}`)
	for o, password := range passwords {
		o.prepare(password)
		o.Requests.Intercept(applies, before(func() {
			bothCreating.Done()
			bothCreating.Wait()
		}))
		o.Run()
	}
	awaitReady(t, app)
	for o, password := range passwords {
		o.poke(app)
		await(t, &corev1.Secret{ObjectMeta: named(first.ns, "password")}, func(c *assert.CollectT, s *corev1.Secret) {
			o.waiter.Notify(client.ObjectKeyFromObject(app), 0)
			value, err := password.From(*o.report.Load())
			require.NoError(c, err)
			assert.Equal(c, passwordIn(s), passwordIn(value))
		})
	}
	last := get(t, &corev1.Secret{ObjectMeta: named(first.ns, "password")})
	for _, secret := range history.UpTo(last) {
		assert.Equal(t, passwordIn(last), passwordIn(secret), "a password was stored and then overwritten")
	}
}

func TestAfterIfIncludedOutlivesTheOptionalStep(t *testing.T) {
	o := newOperator(t)
	cert, store, doomed := configMapAt(o.ns, "cert"), configMapAt(o.ns, "store"), configMapAt(o.ns, "doomed")
	certStep := configStep("Cert", cert).IncludeWhen(isOn)
	storeStep := dependent.Object("Store", &corev1.ConfigMap{}, func(ctx context.Context, _ *App) (*corev1.ConfigMap, error) {
		_, err := certStep.Value(ctx)
		return &corev1.ConfigMap{ObjectMeta: named("", "store"), Data: map[string]string{"tls": fmt.Sprint(!errors.Is(err, dependent.ErrNoValue))}}, nil
	}).AfterIfIncluded(certStep)
	app := o.start(certStep, storeStep, configStep("Doomed", doomed).Requires(certStep),
		configStep("Optional", configMapAt("", "optional")).Requires(certStep).IncludeWhen(isOn)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	before := get(t, store)
	assert.Equal(t, "true", before.Data["tls"])

	mend := o.Requests.Intercept(applies, testbed.Fail(500))
	assert.Contains(t, awaitReason(t, patch(t, app, turnOff), "Cert", "Blocked"), "waits for Store")
	o.poke(app)
	intact(t, cert)
	mend()
	awaitReady(t, app)
	absent(t, cert)
	absent(t, doomed)
	assert.Equal(t, before.UID, get(t, store).UID)
	assert.Equal(t, "false", get(t, store).Data["tls"])
	o.announces("Deleted", "Step Doomed deleted ConfigMap .*/doomed, because it requires step Cert, which is switched off")
	o.settle(app)
}

// An action is the function of a Do or OnDelete step.
type action struct {
	calls atomic.Int64
	done  atomic.Bool
}

func (a *action) run(context.Context, *App) (condition.Verdict, error) {
	a.calls.Add(1)
	if a.done.Load() {
		return met, nil
	}
	return pending, nil
}

func TestDoRunsOnceForEachKey(t *testing.T) {
	o := newOperator(t)
	secret, login := create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")}), secretStep()
	var keyed, perSpec action
	var broken atomic.Bool
	steps := []node{login, dependent.Do("PerSpec", perSpec.run, waitfor.Await()),
		dependent.Do("Keyed", keyed.run, waitfor.Await()).After(login).Key(func(app *App) string { return app.Spec.Value }).
			IncludeWhen(func(context.Context, *App) (bool, error) {
				if broken.Load() {
					return false, errors.New("cannot tell")
				}
				return true, nil
			}),
	}
	perSpec.done.Store(true)
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Keyed", "Waiting")
	keyed.done.Store(true)
	o.poke(app)
	awaitReady(t, app)
	calls := keyed.calls.Load()

	t.Log("A restart, an error, being blocked and a new spec do not run it again.")
	broken.Store(true)
	o.start(steps...)
	awaitReason(t, app, "Ready", "CheckFailed")
	broken.Store(false)
	awaitReady(t, app)
	remove(t, secret)
	awaitReason(t, app, "Login", "Waiting")
	create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
	awaitReady(t, app)
	assert.EqualValues(t, 1, perSpec.calls.Load())
	awaitReady(t, patch(t, app, `{"spec":{"count":1}}`))
	assert.Equal(t, calls, keyed.calls.Load())
	assert.EqualValues(t, 2, perSpec.calls.Load())

	awaitReady(t, patch(t, app, `{"spec":{"value":"new"}}`))
	assert.Equal(t, calls+1, keyed.calls.Load())
}

func TestOnceKeepsAStepReadyAndItsValueWhole(t *testing.T) {
	o := newOperator(t)
	create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login"), StringData: map[string]string{"password": "p"}})
	config, login := configMapAt(o.ns, "config"), secretStep().Once()
	steps := []node{login, copyOf("copy", login, passwordIn).After(login), configStep("Config", config).ReadyWhen(condition.Field(".data.approved")).Once()}
	app := o.start(steps...).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReason(t, app, "Config", "Waiting")
	patch(t, config, `{"data":{"approved":"yes"}}`)
	awaitReady(t, app)

	o.start(steps...)
	patch(t, config, `{"data":{"approved":null,"value":"drift"}}`)
	await(t, config, func(c *assert.CollectT, cm *corev1.ConfigMap) { assert.Equal(c, "1", cm.Data["value"]) })
	o.settle(app)
	awaitReady(t, app)
	assert.Equal(t, "p", get(t, configMapAt(o.ns, "copy")).Data["value"])
	awaitReason(t, patch(t, app, `{"spec":{"value":"2"}}`), "Config", "Waiting")
}

func TestStableForHoldsTheStepsAfterIt(t *testing.T) {
	o := newOperator(t)
	clock := o.useFakeClock()
	create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
	login := secretStep().StableFor(5 * time.Minute)
	app := o.start(login, configStep("Config", configMapAt("", "config")).After(login)).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Login", "Waiting")
	clock.Step(4 * time.Minute)
	o.settle(app)
	awaitReason(t, app, "Config", "Blocked")
	clock.Step(time.Minute + time.Second)
	awaitReady(t, app)
}

func TestOnDeleteRunsOnceBeforeEarlierStepsGo(t *testing.T) {
	o := newOperator(t)
	store := configMapAt(o.ns, "store")
	storeStep := configStep("Store", store)
	var backup, skipped action
	steps := []node{storeStep,
		dependent.OnDelete("Backup", func(ctx context.Context, app *App) (condition.Verdict, error) {
			stored, err := storeStep.Value(ctx)
			if err != nil {
				return pending, err
			}
			assert.Equal(t, "precious", stored.Data["value"])
			return backup.run(ctx, app)
		}, waitfor.Await()).After(storeStep),
		dependent.OnDelete("Skipped", skipped.run, waitfor.Await()).After(storeStep).IncludeWhen(from(func(*App) bool { return false })),
	}
	app := o.start(steps...).create(ownerv1.OwnerSpec{Value: "precious"})
	awaitReady(t, app)
	assert.Zero(t, backup.calls.Load())
	assert.Nil(t, meta.FindStatusCondition(get(t, app).Status.Conditions, "Backup"))

	patch(t, store, holdOn)
	o.Stop()
	remove(t, app)
	o.start(steps...)
	assert.Contains(t, awaitReason(t, app, "Ready", "Deleting"), "held by step Backup")
	o.poke(app)
	intact(t, store)

	backup.done.Store(true)
	o.poke(app)
	await(t, store, func(c *assert.CollectT, cm *corev1.ConfigMap) { assert.NotNil(c, cm.DeletionTimestamp) })
	calls := backup.calls.Load()
	o.start(steps...).poke(app)
	patch(t, store, letGo)
	awaitGone(t, app)
	assert.Equal(t, calls, backup.calls.Load())
	assert.Zero(t, skipped.calls.Load())
}

func TestOnDeleteIsGivenUpOnlyByTheProceedPolicy(t *testing.T) {
	o := newOperator(t)
	clock, store := o.useFakeClock(), configMapAt(o.ns, "store")
	storeStep := configStep("Store", store).Cleanup(dependent.GarbageCollect)
	var backup, audit action
	app := o.start(storeStep, dependent.OnDelete("Backup", backup.run, waitfor.Await()).After(storeStep).Timeout(time.Hour, waitfor.Proceed()),
		dependent.OnDelete("Audit", audit.run, waitfor.Await()).Timeout(time.Hour, waitfor.GiveUp())).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	remove(t, app)
	awaitReason(t, app, "Backup", "Waiting")
	o.settle(app)

	clock.Step(time.Hour + time.Second)
	o.announces("GivenUp", "Warning: .*Step Backup is given up")
	assert.Contains(t, awaitReason(t, app, "Ready", "TimedOut"), "held by step Audit")
	o.settle(app)
	audit.done.Store(true)
	clock.Step(time.Minute)
	awaitGone(t, app)
}

func TestOneAtATime(t *testing.T) {
	o := newOperator(t)
	names := []string{"c", "a", "b"}
	step := dependent.Objects("Members", &corev1.ConfigMap{}, from(func(app *App) (members []*corev1.ConfigMap) {
		for _, name := range names[:app.Spec.Count] {
			members = append(members, &corev1.ConfigMap{ObjectMeta: named("", name), Data: map[string]string{"value": app.Spec.Value}})
		}
		return members
	})).OneAtATime().ReadyWhen(condition.Func("running", func(cm *corev1.ConfigMap) condition.Verdict {
		if cm.Data["running"] == cm.Data["value"] {
			return met
		}
		return pending
	}))
	app := o.start(step).create(ownerv1.OwnerSpec{Value: "1", Count: 3})
	run := func(name, version string) { patch(t, configMapAt(o.ns, name), `{"data":{"running":"`+version+`"}}`) }
	expect := func(want string) {
		t.Helper()
		versions := func(c require.TestingT) (all string) {
			for _, name := range names {
				member, _ := fetchFor(t.Context(), c, configMapAt(o.ns, name))
				all += member.Data["value"]
			}
			return all
		}
		testbed.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, want, versions(c)) })
		o.settle(app)
		require.Equal(t, want, versions(t))
	}

	t.Log("Missing members are created together.")
	expect("111")
	for _, name := range names {
		run(name, "1")
	}
	awaitReady(t, app)

	t.Log("They change in the order given, also across a restart.")
	patch(t, app, `{"spec":{"value":"2"}}`)
	expect("211")
	o.start(step)
	expect("211")
	run("c", "2")
	expect("221")

	t.Log("A fix reaches the member that is down, and no other.")
	patch(t, app, `{"spec":{"value":"3"}}`)
	expect("231")
	run("a", "3")
	expect("331")
	run("c", "3")
	expect("333")
	run("b", "3")
	awaitReady(t, app)

	t.Log("A member that is down holds the others, though the cache does not show it.")
	o.settle(app)
	release := o.Requests.HoldWatches(testbed.Match{Resource: "configmaps"})
	run("b", "crashed")
	patch(t, app, `{"spec":{"value":"4"}}`)
	awaitReason(t, app, "Members", "Waiting")
	release()
	expect("334")
	for _, name := range []string{"b", "c", "a"} {
		run(name, "4")
		o.settle(app)
	}
	awaitReady(t, app)

	t.Log("They leave last first, also after a restart, and not while another is down.")
	last := patch(t, configMapAt(o.ns, "b"), holdOn)
	o.Stop()
	run("c", "crashed")
	patch(t, app, `{"spec":{"count":1}}`)
	o.start(step).settle(app)
	intact(t, last)
	run("c", "4")
	await(t, last, func(c *assert.CollectT, cm *corev1.ConfigMap) { assert.NotNil(c, cm.DeletionTimestamp) })
	o.settle(app)
	intact(t, configMapAt(o.ns, "a"))

	t.Log("A member that is leaving holds a change, as one that is down does.")
	assert.Contains(t, awaitReason(t, patch(t, app, `{"spec":{"value":"5"}}`), "Members", "Waiting"), "/b is being deleted")
	expect("444")
	patch(t, last, letGo)
	expect("54")
	run("c", "5")
	awaitGone(t, configMapAt(o.ns, "a"))
}

func TestBeforeEachChangeHoldsEachReadyMember(t *testing.T) {
	o := newOperator(t)
	clock := o.useFakeClock()
	var allowed atomic.Value // the name of the member that may change
	allowed.Store("")
	step := dependent.Objects("Members", &corev1.ConfigMap{}, from(func(app *App) (members []*corev1.ConfigMap) {
		for _, name := range []string{"a", "b"} {
			members = append(members, &corev1.ConfigMap{ObjectMeta: named("", name), Data: map[string]string{"value": app.Spec.Value}})
		}
		return members
	})).OneAtATime().ReadyWhen(condition.Func("up", func(cm *corev1.ConfigMap) condition.Verdict {
		if cm.Data["down"] != "" {
			return pending
		}
		return met
	})).BeforeEachChange(func(_ context.Context, _ *App, next client.ObjectKey) (condition.Verdict, error) {
		switch allowed.Load() {
		case next.Name:
			return met, nil
		case "error":
			return met, errors.New("no answer")
		}
		return condition.Verdict{State: condition.Pending, Message: "still catching up"}, nil
	}, time.Minute)
	a, b := configMapAt(o.ns, "a"), configMapAt(o.ns, "b")
	expect := func(want string) {
		t.Helper()
		testbed.Eventually(t, func(c *assert.CollectT) {
			first, _ := fetchFor(t.Context(), c, a)
			second, _ := fetchFor(t.Context(), c, b)
			assert.Equal(c, want, first.Data["value"]+second.Data["value"])
		})
	}

	t.Log("Creation is not held.")
	app := o.start(step).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReady(t, app)

	t.Log("Each change is, until a retry finds it allowed.")
	assert.Contains(t, awaitReason(t, patch(t, app, `{"spec":{"value":"2"}}`), "Members", "Waiting"), "/a is next: still catching up")
	o.poke(app)
	expect("11")
	allowed.Store("a")
	clock.Step(time.Minute)
	expect("21")
	await(t, app, func(c *assert.CollectT, app *App) {
		assert.Regexp(c, "2 of 2 ready, 1 yet to be changed: .*/b is next", meta.FindStatusCondition(app.Status.Conditions, "Members").Message)
	})
	expect("21")

	t.Log("An error holds it too.")
	allowed.Store("error")
	clock.Step(time.Minute)
	assert.Contains(t, awaitReason(t, app, "Members", "CheckFailed"), "/b is next: no answer")
	expect("21")

	t.Log("A fix still reaches a member that is down.")
	patch(t, b, `{"data":{"down":"yes"}}`)
	expect("22")
}

func TestIfInstalledFollowsItsKindWithNoRightToReadCRDs(t *testing.T) {
	o := newOperator(t)
	kind, all := testbed.NewKind("Monitor"), []string{"*"}
	o.config = testbed.NewUser(t, rbacv1.PolicyRule{APIGroups: []string{"", "events.k8s.io", ownerv1.GroupVersion.Group, kind.Group}, Resources: all, Verbs: all}).Config
	monitor, later := customStep("Monitor", kind).IfInstalled(), configMapAt(o.ns, "later")
	app := o.start(monitor, configStep("Later", later).Requires(monitor)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.settle(app)
	absent(t, later)
	assert.Empty(t, o.events(t, "LeftInPlace"), "a step that has never run leaves nothing")

	testbed.InstallCRD(t, kind.CRD())
	awaitReason(t, app, "Later", "Met")
	intact(t, kind.Object(o.ns, "custom"))
	// Older API servers let an apply create an object whose CRD is terminating, and all do so for a moment.
	o.Requests.Intercept(testbed.Match{Verb: "patch", Resource: kind.Resource()}, testbed.Fail(403))
	remove(t, kind.CRD())
	awaitGone(t, later)
	o.announces("LeftInPlace", "Step Monitor is inactive, as its kind is no longer served")
	awaitReady(t, app)
	remove(t, app)
	awaitGone(t, app)
}

func TestPassWhoseContextHasEndedStoresNothing(t *testing.T) {
	o := newOperator(t)
	o.onReport = func(app *App, report dependent.Report) { app.Status.Note = string(report.Steps()[0].State) }
	app := o.start(configStep("Config", configMapAt("", "config"))).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.settle(app)
	before := get(t, app).DeepCopy()

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	result, err := o.flow.Reconcile(ended, before.DeepCopy()).Result()
	require.NoError(t, err)
	assert.Positive(t, result.RequeueAfter)
	assert.Equal(t, before, get(t, app))
}

func TestOnReportSharesTheWriteAndSeesABlockedStepsObject(t *testing.T) {
	o := newOperator(t)
	secret, login := create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")}), secretStep()
	config := configStep("Config", configMapAt("", "config")).After(login)
	o.onReport = func(app *App, report dependent.Report) {
		app.Status.Note = fmt.Sprint("ready: ", report.Proceed())
		stored, err := config.From(report)
		if isStopping := errors.Is(err, context.Canceled); !isStopping && assert.NoError(t, err) {
			app.Status.Revision = stored.Data["value"]
		}
	}
	history := testbed.RecordHistory[*App](t, &ownerv1.OwnerList{}, o.ns)
	app := o.start(login, config).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReady(t, app)
	assert.Equal(t, "ready: true", get(t, app).Status.Note)

	o.Stop()
	remove(t, secret)
	patch(t, configMapAt(o.ns, "config"), `{"data":{"value":"stored"}}`)
	o.start(login, config)
	awaitReason(t, app, "Config", "Blocked")
	assert.Equal(t, []string{"ready: false", "stored"}, []string{get(t, app).Status.Note, get(t, app).Status.Revision})

	t.Log("A change to the author's fields alone is saved too.")
	patch(t, configMapAt(o.ns, "config"), `{"data":{"value":"edited"}}`)
	await(t, app, func(c *assert.CollectT, app *App) { assert.Equal(c, "edited", app.Status.Revision) })
	o.settle(app)

	for _, version := range history.UpTo(get(t, app)) {
		ready := meta.FindStatusCondition(version.Status.Conditions, "Ready")
		if ready != nil {
			assert.Equal(t, fmt.Sprint("ready: ", ready.Reason == "Met"), version.Status.Note, "they were saved apart")
		}
	}
}

func TestSummaryNamesReleasedSteps(t *testing.T) {
	o := newOperator(t)
	app := o.start(secretStep().Timeout(time.Millisecond, waitfor.Proceed()), shardsStep()).create(ownerv1.OwnerSpec{})
	assert.Equal(t, "released without being ready: Login; every other step is ready", awaitReason(t, app, "Ready", "Met"))
}

func TestPausedOwnerIsLeftAloneAndKeepsItsTime(t *testing.T) {
	o := newOperator(t)
	clock := o.useFakeClock()
	o.options = append(o.options, waitfor.WithPause(func(owner client.Object) bool { return owner.GetAnnotations()["paused"] != "" }))
	config, db := configMapAt(o.ns, "config"), &database{}
	var bootstrap action
	bootstrap.done.Store(true)
	app := o.start(db.step(), dependent.Do("Bootstrap", bootstrap.run, waitfor.Await()),
		configStep("Config", config).ReadyWhen(condition.Field(".data.never")).Timeout(time.Hour, waitfor.GiveUp())).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReason(t, app, "Config", "Waiting")
	clock.Step(40 * time.Minute)
	o.sees(get(t, config))
	o.settle(app)
	const pause, resume = `{"metadata":{"annotations":{"paused":"yes"}}}`, `{"metadata":{"annotations":null}}`

	awaitReason(t, patch(t, app, pause), "Ready", "Paused")
	paused, drifted := get(t, app), get(t, patch(t, config, `{"data":{"value":"drift"}}`))
	o.sees(drifted)
	clock.Step(10 * time.Hour)
	o.poke(app)
	unchanged(t, paused, drifted)
	assert.Nil(t, meta.FindStatusCondition(get(t, app).Status.Conditions, "Reconciling"))

	awaitReason(t, patch(t, app, resume), "Config", "Waiting")
	assert.Equal(t, "1", get(t, config).Data["value"])
	assert.EqualValues(t, 1, bootstrap.calls.Load())
	o.settle(app)
	clock.Step(21 * time.Minute)
	awaitReason(t, app, "Config", "TimedOut")

	t.Log("Teardown waits for the end of the pause too.")
	awaitReason(t, patch(t, app, pause), "Ready", "Paused")
	remove(t, app)
	o.sees(get(t, app))
	o.poke(app)
	intact(t, config)
	assert.True(t, db.exists.Load())
	patch(t, app, resume)
	awaitGone(t, app)
}

func TestWorkflowsDefaultReadiness(t *testing.T) {
	o := newOperator(t)
	ruled, plain := testbed.NewKind("Ruled"), testbed.NewKind("Plain")
	testbed.InstallCRD(t, ruled.CRD())
	testbed.InstallCRD(t, plain.CRD())
	o.settings.ReadyWhen = condition.ReadyByKind(map[schema.GroupKind]condition.Condition{
		ruled.GroupKind(): condition.Field(".spec.value", "good"), {Kind: "ConfigMap"}: condition.Field(".data.never"),
	})
	app := o.start(customStep("Ruled", ruled), customStep("Plain", plain), configStep("Own", configMapAt("", "own")).ReadyWhen(condition.Exists())).
		create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Plain", "Met")
	awaitReason(t, app, "Own", "Met")
	awaitReason(t, app, "Ruled", "Waiting")
	awaitReady(t, patch(t, app, `{"spec":{"value":"good"}}`))
}

func TestNoMemberLeavesWhileAnotherIsDown(t *testing.T) {
	t.Parallel()
	for _, situation := range []string{"the step is released", "the step has Once", "the cache is behind"} {
		t.Run(situation, func(t *testing.T) {
			o := newOperator(t)
			step := shardsStep().OneAtATime().ReadyWhen(condition.Func("up", func(cm *corev1.ConfigMap) condition.Verdict {
				if cm.Data["down"] != "" {
					return pending
				}
				return met
			}))
			clock := o.useFakeClock()
			switch situation {
			case "the step is released":
				step.Timeout(time.Hour, waitfor.Proceed())
			case "the step has Once":
				step.Once()
			}
			app := o.start(step).create(ownerv1.OwnerSpec{Count: 3})
			awaitReady(t, app)
			first, second, last := configMapAt(o.ns, "shard-0"), configMapAt(o.ns, "shard-1"), patch(t, configMapAt(o.ns, "shard-2"), holdOn)
			patch(t, app, `{"spec":{"count":1}}`)
			o.sees(await(t, last, func(c *assert.CollectT, cm *corev1.ConfigMap) { assert.NotNil(c, cm.DeletionTimestamp) }))
			o.poke(app)

			release := func() {}
			if situation == "the cache is behind" {
				o.Stop()
				awaitGone(t, patch(t, last, letGo))
				patch(t, app, `{"spec":{"count":2}}`)
				o.start(step).settle(app)
				release = o.Requests.HoldWatches(testbed.Match{Resource: "configmaps"})
				patch(t, first, `{"data":{"down":"yes"}}`)
				o.sees(patch(t, app, `{"spec":{"count":1}}`))
			} else {
				o.sees(patch(t, first, `{"data":{"down":"yes"}}`))
				o.poke(app)
				clock.Step(2 * time.Hour)
				o.poke(app)
				assert.True(t, o.report.Load().Proceed())
				awaitGone(t, patch(t, last, letGo))
			}
			o.poke(app)
			o.poke(app)
			intact(t, second)
			release()
			patch(t, first, `{"data":null}`)
			awaitGone(t, second)
		})
	}
}

func TestMemberThatCountsAsGoneHoldsNoOther(t *testing.T) {
	o := newOperator(t)
	app := o.start(dependent.Objects("Members", &corev1.ConfigMap{}, from(func(app *App) (members []*corev1.ConfigMap) {
		for _, name := range []string{"a", "b", "c"}[:app.Spec.Count] {
			members = append(members, &corev1.ConfigMap{ObjectMeta: named("", name), Data: map[string]string{"value": app.Spec.Value}})
		}
		return members
	})).OneAtATime().DeletedWhen(condition.Field(".data.drained"))).create(ownerv1.OwnerSpec{Count: 3})
	awaitReady(t, app)
	last := patch(t, configMapAt(o.ns, "c"), holdOn)
	patch(t, app, `{"spec":{"count":1}}`)
	await(t, last, func(c *assert.CollectT, cm *corev1.ConfigMap) { assert.NotNil(c, cm.DeletionTimestamp) })
	patch(t, last, `{"data":{"drained":"yes"}}`)
	awaitGone(t, configMapAt(o.ns, "b"))
	awaitReady(t, patch(t, app, `{"spec":{"value":"new"}}`))
	o.settle(app)
}

func TestStatefulStepsWorkWithEveryCache(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(*operator){
		"WithoutCache": func(o *operator) {
			o.options = append(o.options, waitfor.WithoutCache(&corev1.ConfigMap{}, &corev1.Secret{}))
		},
		"no managedFields": func(o *operator) {
			o.adjust = append(o.adjust, func(m *manager.Options) { m.Cache.DefaultTransform = cache.TransformStripManagedFields() })
		},
		"a selector that hides the objects": func(o *operator) {
			hidden := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{"cached": "yes"})}
			o.adjust = append(o.adjust, func(m *manager.Options) {
				m.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.ConfigMap{}: hidden, &corev1.Secret{}: hidden}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			limit(o)
			password, cert := passwordStep(), configStep("Cert", configMapAt("", "cert")).IncludeWhen(isOn)
			members := dependent.Objects("Members", &corev1.ConfigMap{}, from(func(app *App) (members []*corev1.ConfigMap) {
				for i := range app.Spec.Count {
					members = append(members, &corev1.ConfigMap{ObjectMeta: named("", fmt.Sprint("member-", i)), Data: map[string]string{"tls": app.Spec.Target}})
				}
				return members
			})).OneAtATime().After(password).AfterIfIncluded(cert)
			var backedUp atomic.Value
			backup := dependent.OnDelete("Backup", func(ctx context.Context, _ *App) (condition.Verdict, error) {
				secret, err := password.Value(ctx)
				stored, membersErr := members.Value(ctx)
				if err = errors.Join(err, membersErr); err == nil {
					backedUp.Store(fmt.Sprint(len(stored), " ", passwordIn(secret)))
				}
				return met, err
			}, waitfor.Await()).After(members)
			steps := []node{password, cert, members, backup}
			app := o.start(steps...).create(ownerv1.OwnerSpec{Count: 3})
			awaitReady(t, app)
			secret, member := get(t, &corev1.Secret{ObjectMeta: named(o.ns, "password")}), get(t, configMapAt(o.ns, "member-1"))

			o.Stop()
			patch(t, app, `{"spec":{"count":2,"target":"off"}}`)
			o.start(steps...)
			awaitReady(t, app)
			awaitGone(t, configMapAt(o.ns, "cert"), configMapAt(o.ns, "member-2"))
			assert.Equal(t, member.UID, get(t, member).UID)
			assert.Equal(t, "off", get(t, member).Data["tls"])

			o.Stop()
			remove(t, app)
			o.start(steps...)
			awaitGone(t, app)
			absent(t, secret)
			absent(t, member)
			assert.Equal(t, "2 "+passwordIn(secret), backedUp.Load())
		})
	}
}

func TestOneAtATimeAwaitsNoReactionFromAKindWithNoStatusSubresource(t *testing.T) {
	o, kind := newOperator(t), testbed.NewKind("Member")
	testbed.InstallCRD(t, kind.CRD())
	members := dependent.Objects("Members", kind.Object("", ""), from(func(app *App) []*unstructured.Unstructured {
		all := []*unstructured.Unstructured{kind.Object("", "first"), kind.Object("", "second")}
		for _, member := range all {
			member.Object["spec"] = map[string]any{"value": app.Spec.Value}
		}
		return all
	})).OneAtATime()
	app := o.start(members).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReady(t, app)
	patch(t, kind.Object(o.ns, "first"), `{"status":{"url":"first.example.com"}}`)

	patch(t, app, `{"spec":{"value":"2"}}`)
	awaitReady(t, app)
	assert.Equal(t, map[string]any{"value": "2"}, get(t, kind.Object(o.ns, "second")).Object["spec"])
}
