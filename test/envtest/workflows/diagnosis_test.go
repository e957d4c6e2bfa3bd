package workflows

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func TestRenamedServiceThatKeepsItsNodePortNamesTheOldOne(t *testing.T) {
	o := newOperator(t)
	// The server hands out no port this low by itself while others are free.
	const port = 30061
	app := o.start(dependent.Object("Service", &corev1.Service{}, from(func(app *App) *corev1.Service {
		return nodePortService("", app.Spec.Value, port)
	})).ReadyWhen(condition.Exists())).create(ownerv1.OwnerSpec{Value: "old-name"})
	awaitReady(t, app)

	await(t, patch(t, app, `{"spec":{"value":"new-name"}}`), func(c *assert.CollectT, app *App) {
		ready := meta.FindStatusCondition(app.Status.Conditions, "Ready")
		assert.Equal(c, app.Generation, ready.ObservedGeneration)
		assert.Contains(c, ready.Message, "old-name")
	})
	remove(t, &corev1.Service{ObjectMeta: named(o.ns, "old-name")})
	awaitReady(t, app)
	remove(t, app)
	awaitGone(t, app)
}

func TestRepeatedEnvNameFailsItsStep(t *testing.T) {
	o := newOperator(t)
	app := o.start(webStepWith(func(_ *App, web *appsv1.Deployment) {
		web.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "MODE", Value: "a"}, {Name: "MODE", Value: "b"}}
	})).create(ownerv1.OwnerSpec{})
	assert.Contains(t, awaitReason(t, app, "Web", "Failed"), "MODE")
}

func TestStepThatWasNeverIncludedDoesNotNeedItsAPI(t *testing.T) {
	o := newOperator(t)
	kind := testbed.NewKind("Metric")
	testbed.InstallCRD(t, kind.CRD())
	o.prepare(customStep("Metric", kind).IncludeWhen(isOn), configStep("Config", configMapAt("", "config")))
	o.Requests.Intercept(testbed.Match{Resource: kind.Resource()}, testbed.Fail(503))
	o.Run()
	app := o.create(ownerv1.OwnerSpec{Target: "off"})
	awaitReady(t, app)
	remove(t, app)
	awaitGone(t, app)
}

func TestStepResultHasTheVerdictsOwnReason(t *testing.T) {
	o := newOperator(t)
	provisioning := &queue{verdict: condition.Verdict{State: condition.Pending, Reason: "Provisioning", Message: "2 of 3 shards"}}
	unsigned := configStep("Config", configMapAt("", "config")).ReadyWhen(condition.Func("signed", func(*corev1.ConfigMap) condition.Verdict {
		return condition.Verdict{State: condition.Failed, Reason: "Unsigned", Message: "nobody signed it"}
	}))
	app := o.start(dependent.External("Queue", provisioning, waitfor.Await()), unsigned).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Ready", "Failed")
	o.poke(app)
	reasons := map[string]string{}
	for _, step := range o.report.Load().Steps() {
		reasons[step.Name] = step.Reason
	}
	assert.Equal(t, map[string]string{"Queue": "Provisioning", "Config": "Unsigned"}, reasons)
}

func TestTwoWorkflowsThatShareAStepNameDoNotSpin(t *testing.T) {
	o := newOperator(t)
	seed := &action{}
	seed.done.Store(true)
	o.secondConfig = dependent.Config{Name: "shop.example.com/extra", Condition: "ExtraReady"}
	o.second = []node{dependent.External("Setup", &queue{verdict: pending}, waitfor.Await()).Timeout(2*time.Second, waitfor.GiveUp())}
	app := o.start(dependent.Do("Setup", seed.run, waitfor.Await()).Key(func(*App) string { return "once" })).create(ownerv1.OwnerSpec{})

	awaitReason(t, app, "ExtraReady", "TimedOut")
	o.awaitIdle()
	assert.Less(t, o.passes.Load(), int64(40))
	assert.EqualValues(t, 1, seed.calls.Load())
	o.announces("ConditionOverwritten", "Setup") // Events are sent in the background.
	isTimeout := func(note string) bool { return strings.HasPrefix(note, "TimedOut") }
	assert.Len(t, slices.DeleteFunc(o.warnings(t), isTimeout), 1, "%q", o.warnings(t))
}
