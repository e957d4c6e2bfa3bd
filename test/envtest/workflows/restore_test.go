package workflows

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

// A shop is a claim, and work that must be done on it exactly once.
type shop struct {
	*operator
	bootstrap action
	app       *App
}

func (s *shop) steps() []node {
	config, data := configStep("Config", configMapAt("", "config")), dataStep("")
	job := jobStep(nil).After(config, data)
	return []node{config, data, job, dependent.Do("Bootstrap", s.bootstrap.run, waitfor.Await()).After(job).Key(func(*App) string { return "first" })}
}

func openShop(t *testing.T) *shop {
	testbed.RequireWorkloads(t)
	o, _, _ := jobOperator(t, envtest.PodSucceeded)
	s := &shop{operator: o}
	s.bootstrap.done.Store(true)
	s.app = o.start(s.steps()...).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReady(t, s.app)
	return s
}

// backUp returns the owner and its objects, but for the finished Job, which backups leave out.
func (s *shop) backUp() []client.Object {
	return []client.Object{get(s.t, configMapAt(s.ns, "config")), get(s.t, claimAt(s.ns, "data")), get(s.t, s.app)}
}

// lose stops the operator, and deletes the owner and its objects behind its back.
func (s *shop) lose(backup []client.Object) {
	s.Stop()
	remove(s.t, patch(s.t, get(s.t, s.app), letGo))
	awaitGone(s.t, append(backup, &batchv1.Job{ObjectMeta: named(s.ns, "migration")})...)
}

// restoreIn creates copies with new UIDs, and no status or references, as Velero does. It returns the last, which is the owner.
func restoreIn(t *testing.T, namespace string, backup ...client.Object) *App {
	var restored client.Object
	for _, obj := range backup {
		restored = obj.DeepCopyObject().(client.Object)
		restored.SetNamespace(namespace)
		restored.SetUID("")
		restored.SetResourceVersion("")
		restored.SetOwnerReferences(nil)
		restored.SetManagedFields(nil)
		if claim, isClaim := restored.(*corev1.PersistentVolumeClaim); isClaim {
			claim.Spec.VolumeName = ""
		}
		create(t, restored)
	}
	return restored.(*App)
}

func TestARestoredOwnerTakesOverItsObjectsAndDoesNoWorkAgain(t *testing.T) {
	s := openShop(t)
	for range 2 {
		backup := s.backUp()
		s.lose(backup)
		s.app = restoreIn(t, s.ns, backup...)
		claim := get(t, claimAt(s.ns, "data"))
		s.start(s.steps()...)
		awaitReady(t, s.app)
		assert.Zero(t, s.jobRuns())
		assert.EqualValues(t, 1, s.bootstrap.calls.Load())
		unreplaced(t, claim)
		assert.True(t, metav1.IsControlledBy(get(t, claim), s.app))
	}
}

func TestFinishedWorkDoesNotCountOverANewClaim(t *testing.T) {
	t.Parallel()
	for title, restored := range map[string][]int{"an exported manifest": {2}, "a backup that lacks the claim": {0, 2}} {
		t.Run(title, func(t *testing.T) {
			s := openShop(t)
			backup := s.backUp()
			s.lose(backup)
			var part []client.Object
			for _, i := range restored {
				part = append(part, backup[i])
			}
			s.app = restoreIn(t, s.ns, part...)
			for _, runs := range []int{1, 0} {
				s.start(s.steps()...)
				awaitReady(t, s.app)
				s.poke(s.app)
				assert.Equal(t, runs, s.jobRuns())
				assert.EqualValues(t, 2, s.bootstrap.calls.Load())
			}
		})
	}
}

func TestARestoreBesideTheLivingOriginalTakesOnlyItsOwnCopies(t *testing.T) {
	s := openShop(t)
	other, backup := testbed.Namespace(t), s.backUp()
	s.adjust = append(s.adjust, func(m *manager.Options) { m.Cache.DefaultNamespaces[other] = cache.Config{} })
	s.start(s.steps()...)
	restored := restoreIn(t, other, backup...)
	awaitReady(t, restored)
	assert.Zero(t, s.jobRuns())
	assert.EqualValues(t, 1, s.bootstrap.calls.Load())
	assert.True(t, metav1.IsControlledBy(get(t, claimAt(other, "data")), restored))
	remove(t, restored)
	awaitGone(t, restored, claimAt(other, "data"))
	unreplaced(t, backup...)
}

func TestOutsideItsNamespaceARestoredOwnerWaitsForTheOriginalToGo(t *testing.T) {
	o, other := newOperator(t), testbed.Namespace(t)
	shared := configMapAt(testbed.Namespace(t), "shared")
	o.adjust = append(o.adjust, func(m *manager.Options) { m.Cache.DefaultNamespaces[other] = cache.Config{} })
	app := o.start(configStep("Shared", shared)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	shared = get(t, shared)
	restored := restoreIn(t, other, get(t, app))
	assert.Contains(t, awaitReason(t, restored, "Shared", "Failed"), "it belongs to")
	unchanged(t, shared)

	o.Stop()
	remove(t, patch(t, app, letGo))
	o.start(configStep("Shared", shared))
	awaitReady(t, restored)
	unreplaced(t, shared)
}

func TestARestoredOwnerTakesNoRetainedObjectWithoutAdopt(t *testing.T) {
	o := newOperator(t)
	app := o.start(dataStep("").Cleanup(dependent.Retain)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	exported := get(t, app)
	remove(t, app)
	awaitGone(t, app)
	app = restoreIn(t, o.ns, exported)
	assert.Contains(t, awaitReason(t, app, "Data", "Failed"), "Adopt")
	o.start(dataStep("").Cleanup(dependent.Retain).Adopt())
	awaitReady(t, app)
}

func TestAnotherControllerThatRebuildsTheConditionsRepeatsNoWork(t *testing.T) {
	o, bootstrap := newOperator(t), &action{}
	bootstrap.done.Store(true)
	clock := o.useFakeClock()
	app := o.start(dependent.Do("Bootstrap", bootstrap.run, waitfor.Await()), secretStep().Timeout(15*time.Second, waitfor.Fail())).
		create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Login", "Waiting")
	for range 6 {
		require.NoError(t, testbed.Client().Status().Patch(t.Context(), app, client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":null}}`))))
		o.sees(app)
		o.poke(app)
		clock.Step(3 * time.Second)
	}
	testbed.Eventually(t, func(c *assert.CollectT) {
		assert.Len(c, o.events(c, "TimedOut"), 1)
		assert.Len(c, o.events(c, "ConditionOverwritten"), 1)
	})
	assert.EqualValues(t, 1, bootstrap.calls.Load())
}

func TestWorkThatAwaitsTheFieldsOfOnReportIsNotRepeatedIfItsConditionIsErased(t *testing.T) {
	o, bootstrap := newOperator(t), &action{}
	bootstrap.done.Store(true)
	o.onReport = func(app *App, _ dependent.Report) { app.Status.Note = "reported" }
	o.prepare(dependent.Do("Bootstrap", bootstrap.run, waitfor.Await()))
	app := o.create(ownerv1.OwnerSpec{})
	o.Requests.Intercept(statusWrites, testbed.Times(1, func(ctx context.Context, _ testbed.Request, send testbed.Send) (*http.Response, error) {
		reply, err := send()
		erase := client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":null}}`))
		assert.NoError(t, testbed.Client().Status().Patch(ctx, app.DeepCopy(), erase))
		time.Sleep(200 * time.Millisecond) // The next pass reads the erased owner.
		return reply, err
	}))
	o.Run()
	o.poke(app)
	await(t, app, func(c *assert.CollectT, app *App) { assert.Contains(c, app.Annotations[flowName+".record"], `"done"`) })
	assert.EqualValues(t, 1, bootstrap.calls.Load())
}

func TestAnImmutableSecretThatAWebhookHasFilledInOutlastsARestart(t *testing.T) {
	o := newOperator(t)
	uninstall, err := testbed.InstallWebhook(t.Context(), o.ns, []string{"secrets"}, func(req admission.Request) admission.Response {
		var secret corev1.Secret
		if req.Operation != "CREATE" || json.Unmarshal(req.Object.Raw, &secret) != nil {
			return admission.Allowed("")
		}
		secret.Data["token"] = []byte("from the vault")
		return admission.PatchResponseFromRaw(req.Object.Raw, []byte(asJSON(t, &secret)))
	})
	require.NoError(t, err)
	defer uninstall()
	step := dependent.Object("Login", &corev1.Secret{}, from(func(app *App) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: named("", "login"), Immutable: new(true), StringData: map[string]string{"token": "vault:login", "password": app.Spec.Value}}
	}))
	app := o.start(step).create(ownerv1.OwnerSpec{Value: "first"})
	awaitReady(t, app)
	o.start(step).poke(app)
	assert.True(t, o.report.Load().Met(), o.report.Load())

	o.Stop()
	app = patch(t, app, `{"spec":{"value":"second"}}`)
	o.start(step)
	assert.Contains(t, awaitReason(t, app, "Login", "Failed"), "immutable")
}

func TestTheMarksOfAnOwnersOwnWorkflowRestartNoPods(t *testing.T) {
	const outer = "outer.example.com/flow"
	marksWith := func(hash string) string {
		return asJSON(t, map[string]string{outer + ".applied": hash, outer + ".owner": `{"kind":"Fleet","name":"all","uid":"1"}`, "team": "shop"})
	}
	o := newOperator(t)
	var isCopiedAsInFormat3 atomic.Bool
	step := dependent.Object("Web", &appsv1.Deployment{}, from(func(app *App) *appsv1.Deployment {
		web := deploymentOf(app)
		web.Spec.Template.Annotations = maps.Clone(app.Annotations)
		if isCopiedAsInFormat3.Load() {
			assert.NoError(t, json.Unmarshal([]byte(marksWith("1")), &web.Spec.Template.Annotations))
		}
		return web
	})).ReadyWhen(condition.Exists())
	app := patch(t, o.create(ownerv1.OwnerSpec{Value: "1"}), `{"metadata":{"annotations":`+marksWith("1")+`}}`)
	isCopiedAsInFormat3.Store(true)
	o.start(step)
	awaitReady(t, app)
	before := get(t, webAt(o.ns)).Spec.Template

	isCopiedAsInFormat3.Store(false)
	app = patch(t, app, `{"metadata":{"annotations":`+marksWith("2")+`},"spec":{"count":2}}`)
	awaitReady(t, app)
	assert.Equal(t, before, get(t, webAt(o.ns)).Spec.Template)
}

func TestAClaimThatAnEditAddsAfterARestoreIsNotTakenForALostOne(t *testing.T) {
	testbed.RequireWorkloads(t)
	o, bootstrap := newOperator(t), &action{}
	bootstrap.done.Store(true)
	data := dependent.Objects("Data", &corev1.PersistentVolumeClaim{}, from(func(app *App) (claims []*corev1.PersistentVolumeClaim) {
		for i := range app.Spec.Count {
			claims = append(claims, claimAt("", fmt.Sprint("data-", i)))
		}
		return claims
	})).ReadyWhen(condition.Exists())
	steps := []node{data, secretStep(), dependent.Do("Bootstrap", bootstrap.run, waitfor.Await()).After(data).Key(func(*App) string { return "first" })}
	login := create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
	app := o.start(steps...).create(ownerv1.OwnerSpec{Count: 1})
	awaitReady(t, app)
	backup := []client.Object{get(t, claimAt(o.ns, "data-0")), get(t, app)}
	remove(t, app)
	awaitGone(t, backup...)
	o.Stop()
	remove(t, login) // That keeps the restored owner from becoming ready.
	app = restoreIn(t, o.ns, backup...)
	o.start(steps...)
	awaitReason(t, app, "Bootstrap", "Met")
	o.Stop()
	patch(t, app, `{"spec":{"count":2}}`)
	o.start(steps...).poke(app)
	intact(t, claimAt(o.ns, "data-1"))
	assert.EqualValues(t, 1, bootstrap.calls.Load())
}

func TestWorkThatWasDoneAgainAfterARestoreOutlastsTheLossOfTheRecord(t *testing.T) {
	s := openShop(t)
	backup := s.backUp()
	s.lose(backup)
	s.app = restoreIn(t, s.ns, backup[2])
	s.start(s.steps()...)
	awaitReady(t, s.app)
	require.EqualValues(t, 2, s.bootstrap.calls.Load())
	s.Stop()
	patch(t, s.app, `{"metadata":{"annotations":null,"finalizers":null}}`)
	s.start(s.steps()...).poke(s.app)
	assert.EqualValues(t, 2, s.bootstrap.calls.Load())
}

func TestARollbackWithASavedManifestDoesTheWorkOfItsSpecAgain(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodSucceeded)
	var applied atomic.Value
	set := dependent.Do("Set", func(_ context.Context, app *App) (condition.Verdict, error) {
		applied.Store(app.Spec.Value)
		return met, nil
	}, waitfor.Await()).Key(func(app *App) string { return app.Spec.Value })
	app := o.start(set, jobStep(new(int32(0)))).create(ownerv1.OwnerSpec{Value: "v1"})
	awaitReady(t, app)
	awaitGone(t, job)
	saved := get(t, app)
	awaitReady(t, patch(t, app, `{"spec":{"value":"v2"}}`))
	awaitGone(t, job)
	o.poke(app)
	saved.ResourceVersion = get(t, app).ResourceVersion
	require.NoError(t, testbed.Client().Update(t.Context(), saved))
	awaitReady(t, saved)
	assert.Equal(t, "v1", applied.Load())
	assert.Equal(t, 3, o.jobRuns())
}
