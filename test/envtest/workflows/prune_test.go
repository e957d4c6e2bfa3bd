package workflows

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// versionedStep names its ConfigMap for the owner's value, in the target namespace.
func versionedStep() *dependent.Step[*App, *corev1.ConfigMap] {
	return dependent.Object("Config", &corev1.ConfigMap{}, from(func(app *App) *corev1.ConfigMap {
		return configMapAt(app.Spec.Target, "config-"+app.Spec.Value)
	}))
}

func TestObjectsThatLeaveAStepArePruned(t *testing.T) {
	o := newOperator(t)
	app := o.start(shardsStep()).create(ownerv1.OwnerSpec{Count: 4})
	awaitReady(t, app)
	neighbour := create(t, configMapAt(o.ns, "shard-9"))

	mend := o.Requests.Intercept(deletes, testbed.Fail(500))
	assert.Contains(t, awaitReason(t, patch(t, app, `{"spec":{"count":3}}`), "Ready", "CheckFailed"), "held by step Shards: pruning")
	mend()
	awaitReady(t, app)
	absent(t, configMapAt(o.ns, "shard-3"))

	o.Stop()
	patch(t, app, `{"spec":{"count":1}}`)
	o.start(shardsStep())
	awaitReady(t, app)
	absent(t, configMapAt(o.ns, "shard-2"))
	absent(t, configMapAt(o.ns, "shard-1"))
	intact(t, configMapAt(o.ns, "shard-0"), neighbour)
	o.settle(app)
}

func TestRenamedObjectIsPrunedOnlyOnceItsReplacementIsApplied(t *testing.T) {
	o := newOperator(t)
	elsewhere := testbed.Namespace(t)
	app := o.start(versionedStep()).create(ownerv1.OwnerSpec{Value: "1", Target: elsewhere})
	awaitReady(t, app)
	old := configMapAt(elsewhere, "config-1")

	o.Stop()
	patch(t, app, `{"spec":{"value":"2","target":null}}`)
	o.prepare(versionedStep())
	mend := o.Requests.Intercept(applies, testbed.Fail(500))
	o.Run()
	awaitReason(t, app, "Config", "CheckFailed")
	o.poke(app)
	intact(t, old)

	mend()
	awaitReady(t, app)
	absent(t, old)
	intact(t, configMapAt(o.ns, "config-2"))
	assert.NotContains(t, get(t, app).Annotations[flowName+".record"], `"`+elsewhere+`"`, "the other namespace is forgotten")
}

func TestHoldingAtAGateDeletesNothing(t *testing.T) {
	o := newOperator(t)
	var closed atomic.Bool
	config, web := versionedStep(), configMapAt(o.ns, "web")
	gate := dependent.Wait("Turn", func(context.Context, *App) (struct{}, waitfor.Subject, error) {
		return struct{}{}, waitfor.Probe("turn", func(context.Context) (condition.Verdict, error) {
			if closed.Load() {
				return pending, nil
			}
			return met, nil
		}), nil
	}).After(config)
	app := o.start(config, gate, configStep("Web", web).After(gate)).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReady(t, app)

	closed.Store(true)
	awaitReason(t, patch(t, app, `{"spec":{"value":"2"}}`), "Web", "Blocked")
	o.poke(app)
	assert.Empty(t, o.Requests.List(deletes))
	assert.Equal(t, "1", get(t, web).Data["value"])

	closed.Store(false)
	o.poke(app)
	awaitReady(t, app)
	absent(t, configMapAt(o.ns, "config-1"))
}

func TestStepIsRetiredByExcludingIt(t *testing.T) {
	o := newOperator(t)
	app := o.start(shardsStep()).create(ownerv1.OwnerSpec{Count: 2})
	awaitReady(t, app)

	o.start(dependent.Objects("Shards", &corev1.ConfigMap{}, func(context.Context, *App) ([]*corev1.ConfigMap, error) { return nil, nil }).
		IncludeWhen(func(context.Context, *App) (bool, error) { return false, nil }))
	await(t, app, func(c *assert.CollectT, app *App) {
		assert.Nil(c, meta.FindStatusCondition(app.Status.Conditions, "Shards"))
	})
	absent(t, configMapAt(o.ns, "shard-0"))
	absent(t, configMapAt(o.ns, "shard-1"))
	o.settle(app)
}

func TestObjectMovesBetweenStepsWithoutBeingDeleted(t *testing.T) {
	o := newOperator(t)
	data := configMapAt(o.ns, "data")
	app := o.start(configStep("Old", data)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	uid := get(t, data).UID

	o.start(configStep("On", data).IncludeWhen(isOn), configStep("Off", data).IncludeWhen(from(func(app *App) bool { return app.Spec.Target == "off" })))
	awaitReason(t, app, "On", "Met")
	for _, change := range []string{turnOff, turnOn} {
		awaitReady(t, patch(t, app, change))
		assert.Equal(t, uid, get(t, data).UID)
	}
}

func TestRenamedStepKeepsItsObjectWhileItsSuccessorWaits(t *testing.T) {
	o := newOperator(t)
	data := configMapAt(o.ns, "data")
	app := o.start(configStep("Old", data)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	uid := get(t, data).UID

	login := secretStep()
	successor := configStep("New", data).After(login)
	o.start(login, successor, configStep("Old", data).After(successor).IncludeWhen(from(func(*App) bool { return false })))
	awaitReason(t, app, "Old", "Blocked")
	create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
	awaitReady(t, app)
	assert.Nil(t, meta.FindStatusCondition(get(t, app).Status.Conditions, "Old"))
	assert.Equal(t, uid, get(t, data).UID)
	assert.Equal(t, "New", get(t, data).Labels[flowName+".step"])
}

func TestTwoStepsDoNotFightOverAnObject(t *testing.T) {
	o := newOperator(t)
	data := configMapAt(o.ns, "data")
	app := o.start(configStep("A", data), configStep("B", data)).create(ownerv1.OwnerSpec{})
	assert.Contains(t, awaitReason(t, app, "Ready", "Waiting"), "declares it too")
	o.settle(app)
}

func TestObjectThatLeavesARetainedStepIsNamedOnce(t *testing.T) {
	o := newOperator(t)
	app := o.start(shardsStep().Cleanup(dependent.Retain)).create(ownerv1.OwnerSpec{Count: 3})
	awaitReady(t, app)
	for _, left := range []string{"2", "1"} {
		patch(t, app, `{"spec":{"count":`+left+`}}`)
		o.announces("LeftInPlace", `leaves ConfigMap \S+/shard-`+left+" in place")
		intact(t, configMapAt(o.ns, "shard-"+left))
	}
	assert.Len(t, o.events(t, "LeftInPlace"), 2)
}

func TestObjectThatLeavesARetainedStepWhileTheOperatorIsDownIsNamed(t *testing.T) {
	o := newOperator(t)
	app := o.start(shardsStep().Cleanup(dependent.Retain)).create(ownerv1.OwnerSpec{Count: 3})
	awaitReady(t, app)
	o.Stop()
	patch(t, app, `{"spec":{"count":2}}`)
	o.start(shardsStep().Cleanup(dependent.Retain))
	o.announces("LeftInPlace", `leaves ConfigMap \S+/shard-2 in place`)
	o.settle(app)
	assert.Len(t, o.events(t, "LeftInPlace"), 1)
	intact(t, configMapAt(o.ns, "shard-2"))
}
