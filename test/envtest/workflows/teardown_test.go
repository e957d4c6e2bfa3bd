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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

func TestTeardownResumesAfterARestartWithItsInputsGone(t *testing.T) {
	o := newOperator(t)
	o.useFakeClock()
	secret := create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
	first, middle, last := configMapAt(o.ns, "first"), configMapAt(o.ns, "middle"), configMapAt(o.ns, "last")
	db, login := &database{}, secretStep()
	dbStep := db.step().After(login)
	firstStep := dependent.Object("First", &corev1.ConfigMap{}, func(ctx context.Context, app *App) (*corev1.ConfigMap, error) {
		assert.Nil(t, app.DeletionTimestamp, "desired is called in teardown")
		_, err := login.Value(ctx)
		return configMapAt("", "first"), err
	}).After(dbStep)
	middleStep := configStep("Middle", middle).After(firstStep)
	steps := []node{login, dbStep, firstStep, middleStep, configStep("Last", last).After(middleStep)}
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)

	patch(t, middle, holdOn)
	remove(t, secret)
	awaitReason(t, app, "Login", "Waiting")
	remove(t, app)
	message := awaitReason(t, app, "Ready", "Deleting")
	assert.Contains(t, message, "held by step Middle")
	assert.Contains(t, message, "example.com/hold")
	assert.Contains(t, awaitReason(t, app, "First", "Blocked"), "deletion of Middle")
	awaitReason(t, app, "Last", "Deleted")
	absent(t, last)

	o.start(steps...).poke(app)
	intact(t, first)
	assert.True(t, db.exists.Load())
	o.awaitIdle()
	patch(t, middle, letGo)
	awaitGone(t, app)
	absent(t, first)
	assert.False(t, db.exists.Load())
}

func TestTeardownWhenACRDIsGone(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]bool{"known to the operator": false, "after a restart": true} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			kind := testbed.NewKind("Widget")
			testbed.InstallCRD(t, kind.CRD())
			db := &database{}
			dbStep := db.step()
			steps := []node{dbStep, customStep("Widget", kind).After(dbStep)}
			app := o.start(steps...).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)

			remove(t, kind.CRD())
			awaitGone(t, kind.CRD())
			if restart {
				o.start(steps...)
			}
			remove(t, app)
			awaitGone(t, app)
			assert.False(t, db.exists.Load())
		})
	}
}

func TestInactiveStepIsNeverTouched(t *testing.T) {
	o := newOperator(t)
	app := o.start(configStep("Config", configMapAt("", "config")).ActiveWhen(isOn)).create(ownerv1.OwnerSpec{Target: "off"})
	awaitReady(t, app)
	remove(t, app)
	awaitGone(t, app)
	assert.Empty(t, o.Requests.List(testbed.Match{Resource: "configmaps"}))
}

func TestErrorFromActiveWhenHoldsTeardown(t *testing.T) {
	o := newOperator(t)
	var broken atomic.Bool
	config := configMapAt(o.ns, "config")
	app := o.start(configStep("Config", config).ActiveWhen(func(context.Context, *App) (bool, error) {
		if broken.Load() {
			return false, errors.New("cannot tell")
		}
		return true, nil
	})).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	broken.Store(true)
	remove(t, app)
	assert.Contains(t, awaitReason(t, app, "Ready", "Deleting"), "held by step Config: ActiveWhen: cannot tell")
	intact(t, config)
	broken.Store(false)
	awaitGone(t, app)
	absent(t, config)
}

func TestDeletedWhenLetsATerminatingObjectCount(t *testing.T) {
	o := newOperator(t)
	o.useFakeClock()
	config := configMapAt(o.ns, "config")
	app := o.start(configStep("Config", config).DeletedWhen(condition.Field(".data.drained"))).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	patch(t, config, holdOn)
	remove(t, app)
	awaitReason(t, app, "Ready", "Deleting")
	o.awaitIdle()
	patch(t, config, `{"data":{"drained":"yes"}}`)
	awaitGone(t, app)
	assert.NotNil(t, get(t, config).DeletionTimestamp)
}

func TestDeleteInForegroundWaitsForPods(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	o.useFakeClock()
	db := &database{}
	dbStep := db.step()
	app := o.start(dbStep, webStep().After(dbStep).DeleteInForeground()).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	var pods corev1.PodList
	require.NoError(t, testbed.Client().List(t.Context(), &pods, client.InNamespace(o.ns)))
	pod := patch(t, &pods.Items[0], holdOn)

	remove(t, app)
	await(t, pod, func(c *assert.CollectT, pod *corev1.Pod) { assert.NotNil(c, pod.DeletionTimestamp) })
	o.poke(app)
	assert.True(t, db.exists.Load())
	o.awaitIdle()
	patch(t, pod, letGo)
	awaitGone(t, app)
}

func TestOrphanDeletionLeavesEverything(t *testing.T) {
	t.Parallel()
	testbed.RequireWorkloads(t)
	for _, operator := range []string{"running", "down", "behind on the owner"} {
		t.Run(operator, func(t *testing.T) {
			o := newOperator(t)
			db, near, far := &database{}, configMapAt(o.ns, "near"), configMapAt(testbed.Namespace(t), "far")
			steps := []node{db.step(), configStep("Near", near), configStep("Far", far)}
			app := o.start(steps...).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			o.poke(app)

			resume := func() {}
			switch operator {
			case "down":
				o.Stop()
				resume = func() { o.start(steps...) }
			case "behind on the owner":
				release := o.Requests.HoldWatches(testbed.Match{Resource: "owners"})
				resume = func() {
					o.sees(get(t, near))
					o.poke(app)
					release()
				}
			}
			remove(t, app, client.PropagationPolicy(metav1.DeletePropagationOrphan))
			if operator != "running" {
				await(t, app, func(c *assert.CollectT, app *App) { assert.Equal(c, []string{flowName}, app.Finalizers) })
			}
			resume()
			awaitGone(t, app)
			intact(t, near, far)
			assert.Empty(t, get(t, near).OwnerReferences)
			o.announces("LeftInPlace", "Step Database leaves its external resource in place, because .*Orphan policy")
			assert.True(t, db.exists.Load())
		})
	}
}

func TestOrphanDeletionIsSeenByABusyOperatorWithNoOwnedObject(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	db, busy, free := &database{}, make(chan struct{}, 1), make(chan struct{})
	app := o.start(db.step().IncludeWhen(func(ctx context.Context, app *App) (bool, error) {
		if app.Spec.Value == "slow" {
			busy <- struct{}{}
			select {
			case <-free:
			case <-ctx.Done():
			}
		}
		return true, nil
	})).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	patch(t, app, `{"spec":{"value":"slow"}}`)
	<-busy

	remove(t, app, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	o.sees(await(t, app, func(c *assert.CollectT, app *App) { assert.Equal(c, []string{flowName}, app.Finalizers) }))
	close(free)
	awaitGone(t, app)
	assert.True(t, db.exists.Load())
}

func TestRecreatedOwnerStartsAfresh(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	config := configMapAt(o.ns, "config")
	app := o.start(configStep("Config", config).Cleanup(dependent.GarbageCollect)).create(ownerv1.OwnerSpec{})
	for range 3 {
		awaitReady(t, app)
		assert.True(t, metav1.IsControlledBy(get(t, config), app))
		remove(t, app)
		app = o.create(ownerv1.OwnerSpec{})
	}
}

func TestForegroundDeletionOfTheOwnerEnds(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodPending)
	db, far := &database{}, configMapAt(testbed.Namespace(t), "far")
	dbStep := db.step()
	app := o.start(dbStep, configStep("Far", far), jobStep(new(int32(3600))).After(dbStep)).create(ownerv1.OwnerSpec{Value: "v1"})
	awaitReason(t, app, "Migration", "Waiting")
	remove(t, app, client.PropagationPolicy(metav1.DeletePropagationForeground))
	awaitGone(t, app, job)
	absent(t, far)
	assert.False(t, db.exists.Load())
}

func TestRetiredRetainedStepDoesNotPassForOrphaning(t *testing.T) {
	o := newOperator(t)
	db, data, config := &database{}, configMapAt(o.ns, "data"), configMapAt(o.ns, "config")
	app := o.start(db.step(), configStep("Data", data), configStep("Config", config)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)

	o.start(db.step(), configStep("Data", data).Cleanup(dependent.Retain).IncludeWhen(from(func(*App) bool { return false })), configStep("Config", config))
	o.announces("LeftInPlace", "Step Data leaves ConfigMap .*/data in place, because its Cleanup is Retain")
	remove(t, app)
	awaitGone(t, app)
	assert.False(t, db.exists.Load())
	absent(t, config)
	intact(t, data)
}

func TestOwnerThatGoesWithNoFinalizerSaysWhatItLeaves(t *testing.T) {
	t.Parallel()
	for title, finalizers := range map[string]string{"at once": `[]`, "after another tool's finalizer": `["other.example.com/hold"]`} {
		t.Run(title, func(t *testing.T) {
			o := newOperator(t)
			data, config := configMapAt(o.ns, "data"), configMapAt(o.ns, "config")
			app := o.start(configStep("Data", data).Cleanup(dependent.Retain), configStep("Config", config).Cleanup(dependent.GarbageCollect)).
				create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			assert.Empty(t, get(t, app).Finalizers)
			patch(t, app, `{"metadata":{"finalizers":`+finalizers+`}}`)
			remove(t, app)
			if finalizers != `[]` {
				o.sees(get(t, app))
				o.poke(app)
				patch(t, app, `{"metadata":{"finalizers":null}}`)
			}
			o.announces("LeftInPlace", "Step Data is not torn down, because its Cleanup is Retain")
			intact(t, data)
			o.awaitIdle()
			assert.Len(t, o.events(t, "LeftInPlace"), 1, "Config is the garbage collector's to delete")
		})
	}
}

func TestFinalizerThatIsRemovedByHandDoesNotSkipTeardownInSilence(t *testing.T) {
	o := newOperator(t)
	db := &lingering{}
	app := o.start(dependent.External("Database", db, waitfor.Await())).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.Stop()
	remove(t, app)
	o.start(dependent.External("Database", db, waitfor.Await()))
	awaitReason(t, app, "Ready", "Deleting")
	patch(t, app, `{"metadata":{"finalizers":null}}`)
	o.announces("LeftInPlace", "Step Database is not torn down, because the workflow's finalizer was removed")
}

func TestOwnerThatOnlyLeavesTheCacheOrIsTornDownLeavesNothing(t *testing.T) {
	o := newOperator(t)
	notMoved, err := labels.Parse("!moved")
	require.NoError(t, err)
	o.adjust = append(o.adjust, func(options *manager.Options) {
		options.Cache.ByObject = map[client.Object]cache.ByObject{&App{}: {Label: notMoved}}
	})
	app := o.start((&database{}).step()).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.settle(app)
	patch(t, app, `{"metadata":{"labels":{"moved":"yes"}}}`)
	testbed.Eventually(t, func(c *assert.CollectT) {
		assert.Error(c, o.GetCache().Get(t.Context(), client.ObjectKeyFromObject(app), &App{}))
	})
	// The operator gets the chance to ask whether the owner is gone.
	o.Requests.WaitFor(testbed.Match{Verb: "get", Resource: "owners"}, 1, 10*time.Second)
	patch(t, app, `{"metadata":{"labels":null}}`)
	o.poke(app)
	remove(t, app)
	awaitGone(t, app)
	o.awaitIdle()
	assert.Empty(t, o.Log.Lines("LeftInPlace"))
}

// The garbage collector misses an object that it has not heard of yet, so one that keeps its reference proves nothing.
func TestOneStrippedReferenceShowsOrphaningIfNobodySawTheDeletion(t *testing.T) {
	o := newOperator(t)
	db := &database{}
	app := o.start(db.step(), shardsStep()).create(ownerv1.OwnerSpec{Count: 2})
	awaitReady(t, app)
	o.Stop()
	stripped := patch(t, configMapAt(o.ns, "shard-0"), `{"metadata":{"ownerReferences":null}}`)
	remove(t, app)
	o.start(db.step(), shardsStep())
	awaitGone(t, app)
	assert.True(t, db.exists.Load())
	assert.Nil(t, get(t, stripped).DeletionTimestamp)
}

func TestVersionThatIsNotServedHoldsTeardown(t *testing.T) {
	t.Parallel()
	for _, situation := range []string{"another is served", "none is served", "after a restart"} {
		t.Run(situation, func(t *testing.T) {
			o := newOperator(t)
			kind := testbed.NewKind("Widget")
			crd := kind.CRD()
			other := crd.Spec.Versions[0]
			other.Name, other.Storage, other.Served = "v2", false, situation != "none is served"
			crd.Spec.Versions = append(crd.Spec.Versions, other)
			testbed.InstallCRD(t, crd)
			serve := func(served bool) {
				change := fmt.Sprintf(`[{"op":"replace","path":"/spec/versions/0/served","value":%t}]`, served)
				require.NoError(t, testbed.Client().Patch(t.Context(), crd, client.RawPatch(types.JSONPatchType, []byte(change))))
				testbed.Eventually(t, func(c *assert.CollectT) {
					assert.Equal(c, served, testbed.Client().Get(t.Context(), client.ObjectKey{Namespace: o.ns, Name: "custom"}, kind.Object("", "")) == nil)
				})
			}
			app := o.start(customStep("Widget", kind)).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)

			serve(false)
			if situation == "after a restart" {
				o.start(customStep("Widget", kind))
			}
			remove(t, app)
			testbed.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, fmt.Sprint(o.report.Load()), "is not served") })
			awaitReason(t, app, "Ready", "Deleting")
			assert.Equal(t, []string{flowName}, get(t, app).Finalizers)

			o.Stop()
			serve(true)
			o.start(customStep("Widget", kind))
			awaitGone(t, app)
			absent(t, kind.Object(o.ns, "custom"))
		})
	}
}

// lingering is an external resource that goes only when the test says so.
type lingering struct {
	database
	mayGo atomic.Bool
}

func (l *lingering) Delete(ctx context.Context, app *App) (condition.Verdict, error) {
	if !l.mayGo.Load() {
		return pending, nil
	}
	return l.database.Delete(ctx, app)
}

func TestFakeClockFiresTheWorkflowsTimers(t *testing.T) {
	o := newOperator(t)
	clock, db := o.useFakeClock(), &lingering{}
	app := o.start(dependent.External("Database", db, waitfor.Await()),
		configStep("Config", configMapAt("", "config")).ReadyWhen(condition.Field(".data.never")).Timeout(time.Hour, waitfor.GiveUp())).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Config", "Waiting")
	o.settle(app)
	clock.Step(time.Hour + time.Second)
	awaitReason(t, app, "Config", "TimedOut")

	remove(t, app)
	awaitReason(t, app, "Config", "Deleted")
	o.settle(app)
	db.mayGo.Store(true)
	clock.Step(time.Minute)
	awaitGone(t, app)
}

func TestPollDoesNotMakeTheWorkflowsOwnWritesConflict(t *testing.T) {
	o := newOperator(t)
	polled := configMapAt(o.ns, "polled")
	first := configStep("Polled", polled).ReadyWhen(condition.Field(".data.done")).Mode(waitfor.Poll(50*time.Millisecond)).Timeout(time.Hour, waitfor.Fail())
	app := o.start(first, configStep("Far", configMapAt(testbed.Namespace(t), "far")).After(first)).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Polled", "Waiting")
	patch(t, polled, `{"data":{"done":"yes"}}`)
	awaitReady(t, app)

	patch(t, polled, holdOn)
	remove(t, app)
	awaitReason(t, app, "Polled", "Waiting")
	patch(t, polled, letGo)
	awaitGone(t, app)
	assert.Empty(t, o.Requests.List(testbed.Match{Resource: "owners", Subresource: testbed.None, Code: 409}))
}
