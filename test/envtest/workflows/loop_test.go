package workflows

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// loopTimeout is for a fake clock. A Timeout that is short enough to wait out in real time would also
// cut a slow apply short, and the step's message would then be about that.
const loopTimeout = 14 * time.Second

// followLoop asserts that a loop which has been announced is slowed, and returns the step's
// message once it has timed out. keepUp gives cause for another write, before any time passes.
func (o *operator) followLoop(app *App, step string, clock *testingclock.FakeClock, keepUp func()) string {
	o.t.Helper()
	pass := func(d time.Duration) {
		keepUp()
		clock.Step(d)
		o.poke(app)
	}
	for range 16 {
		pass(time.Second / 2)
	}
	isStored := func(r testbed.Request) bool { return r.Apply && r.Code < 300 }
	o.Requests.AssertAtMost(o.t, 19, testbed.Match{Where: isStored})
	// One long step of the clock would look like a break in the loop.
	for passed := 8 * time.Second; passed <= loopTimeout; passed += time.Second {
		pass(time.Second)
	}
	return awaitReason(o.t, app, step, "TimedOut")
}

func TestRandomDesiredIsSlowedReportedAndTimedOut(t *testing.T) {
	o := newOperator(t)
	clock := o.useFakeClock()
	app := o.start(dependent.Object("Config", &corev1.ConfigMap{}, from(func(app *App) *corev1.ConfigMap {
		token := app.Spec.Value
		if token == "" {
			token = rand.Text()
		}
		return &corev1.ConfigMap{ObjectMeta: named("", "config"), Data: map[string]string{"fixed": "x", "token": token}}
	})).Timeout(loopTimeout, waitfor.GiveUp())).create(ownerv1.OwnerSpec{})

	o.announces("ApplyLoop", "Warning: .*Step Config: .*desired keeps changing data.token")
	assert.Contains(t, o.followLoop(app, "Config", clock, func() {}), "desired keeps changing data.token")
	awaitReady(t, patch(t, app, `{"spec":{"value":"constant"}}`))
}

func TestTimestampInAPodTemplateDoesNotPutOffTheDeadline(t *testing.T) {
	o := newOperator(t)
	app := o.start(webStepWith(func(_ *App, web *appsv1.Deployment) {
		web.Spec.Replicas = new(int32(0))
		web.Spec.Template.Annotations = map[string]string{"started": time.Now().Format(time.RFC3339)}
	}).ReadyWhen(condition.Field(".status.never")).Timeout(2*time.Second, waitfor.GiveUp())).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Web", "TimedOut")
	testbed.Eventually(t, func(c *assert.CollectT) {
		o.waiter.Notify(client.ObjectKeyFromObject(app), 0)
		assert.Contains(c, fmt.Sprint(o.report.Load()), "desired keeps changing spec.template.metadata.annotations.started")
	})
}

func TestRivalIsSlowedAndNamed(t *testing.T) {
	o := newOperator(t)
	clock := o.useFakeClock()
	app := o.start(webStepWith(func(_ *App, web *appsv1.Deployment) { web.Spec.Replicas = new(int32(0)) }).
		ReadyWhen(condition.Exists()).Timeout(loopTimeout, waitfor.GiveUp())).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)

	undo := func() {
		web, scaleUp := webAt(o.ns), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":1}}`))
		require.NoError(t, testbed.Client().Patch(t.Context(), web, scaleUp, client.FieldOwner("rival")))
		o.sees(web)
		o.poke(app)
	}
	for range 6 { // The first write and five repairs are not slowed.
		await(t, webAt(o.ns), func(c *assert.CollectT, web *appsv1.Deployment) { assert.Zero(c, *web.Spec.Replicas) })
		undo()
	}
	o.announces("ApplyLoop", `Warning: .*"rival" keeps changing spec.replicas`)
	assert.Contains(t, o.followLoop(app, "Web", clock, undo), `field manager "rival" keeps changing spec.replicas`)

	t.Log("Once the rival gives up, the step recovers by itself.")
	await(t, app, func(c *assert.CollectT, app *App) {
		clock.Step(10 * time.Second)
		assert.True(c, meta.IsStatusConditionTrue(app.Status.Conditions, "Ready"), "%+v", app.Status.Conditions)
	})
	assert.Zero(t, *get(t, &appsv1.Deployment{ObjectMeta: named(o.ns, "web")}).Spec.Replicas)
}

func TestRivalOfACreateOnlyObjectIsSlowed(t *testing.T) {
	t.Parallel()
	for name, undo := range map[string]func(context.Context, client.Object) error{
		"keeps deleting it": func(ctx context.Context, obj client.Object) error { return testbed.Client().Delete(ctx, obj) },
		"keeps changing metadata.labels": func(ctx context.Context, obj client.Object) error {
			return testbed.Client().Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":null}}`)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			o.useFakeClock()
			app := o.start(passwordStep()).create(ownerv1.OwnerSpec{})
			secret := &corev1.Secret{ObjectMeta: named(o.ns, "password")}
			for range 6 { // The first write and five repairs are not slowed.
				repaired := await(t, secret, func(c *assert.CollectT, s *corev1.Secret) { assert.NotEmpty(c, s.Labels) })
				assert.NoError(t, undo(t.Context(), repaired))
			}
			o.announces("ApplyLoop", name)
			assert.Contains(t, awaitReason(t, app, "Password", "Waiting"), name)
		})
	}
}
