package workflows

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// A loop is watched for eight seconds. Its applies are counted by their own times, since a
// loaded machine may take longer to notice that those are over.
const loopWindow = 8 * time.Second

func assertLoopIsSlowed(t *testing.T, o *operator) {
	t.Helper()
	first := o.Requests.List(applies)[0].Time
	time.Sleep(time.Until(first.Add(loopWindow)))
	inWindow := func(r testbed.Request) bool { return r.Apply && r.Code < 300 && r.Time.Sub(first) < loopWindow }
	count := o.Requests.Count(testbed.Match{Where: inWindow})
	t.Logf("%d applies in %v", count, loopWindow)
	assert.Less(t, count, 20)
}

func TestRandomDesiredIsSlowedReportedAndTimedOut(t *testing.T) {
	o := newOperator(t)
	app := o.start(dependent.Object("Config", &corev1.ConfigMap{}, from(func(app *App) *corev1.ConfigMap {
		token := app.Spec.Value
		if token == "" {
			token = rand.Text()
		}
		return &corev1.ConfigMap{ObjectMeta: named("", "config"), Data: map[string]string{"fixed": "x", "token": token}}
	})).Timeout(2*time.Second, waitfor.GiveUp())).create(ownerv1.OwnerSpec{})

	assert.Contains(t, awaitReason(t, app, "Config", "TimedOut"), "desired keeps changing data.token")
	o.announces("ApplyLoop", "Warning: .*Step Config: .*desired keeps changing data.token")
	assertLoopIsSlowed(t, o)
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
	app := o.start(webStepWith(func(_ *App, web *appsv1.Deployment) { web.Spec.Replicas = new(int32(0)) }).
		ReadyWhen(condition.Exists()).Timeout(2*time.Second, waitfor.GiveUp())).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)

	fighting, stop := context.WithCancel(t.Context())
	var rival sync.WaitGroup
	rival.Go(func() {
		for fighting.Err() == nil {
			// It fails only once the fight is over.
			_ = testbed.Client().Patch(fighting, &appsv1.Deployment{ObjectMeta: named(o.ns, "web")},
				client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":1}}`)), client.FieldOwner("rival"))
			time.Sleep(50 * time.Millisecond)
		}
	})
	assert.Contains(t, awaitReason(t, app, "Web", "TimedOut"), `field manager "rival" keeps changing spec.replicas`)
	o.announces("ApplyLoop", `Warning: .*"rival" keeps changing spec.replicas`)
	assertLoopIsSlowed(t, o)

	stop()
	rival.Wait()
	awaitReady(t, app)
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
