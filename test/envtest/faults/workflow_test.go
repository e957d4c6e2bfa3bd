package faults

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// newWorkflow builds Base → Subject → Cloud → Near and Far. Base, Near and Far
// are Secrets named "<owner>.<step>", and Far is in another namespace. Beside a
// hostile neighbour, a Deployment named Web follows Cloud too.
func (w *world) newWorkflow(waiter *waitfor.Waiter) (*dependent.Workflow[*ownerv1.Owner], error) {
	secret := func(step string) *dependent.Step[*ownerv1.Owner, *corev1.Secret] {
		return dependent.Object(step, &corev1.Secret{}, func(_ context.Context, owner *ownerv1.Owner) (*corev1.Secret, error) {
			return w.desiredSecret(owner, step), nil
		}).Replace()
	}
	base := secret("Base")
	gate := dependent.Wait(waitName, func(_ context.Context, owner *ownerv1.Owner) (struct{}, waitfor.Subject, error) {
		return struct{}{}, w.subjectOf(owner), nil
	}).After(base)
	external := dependent.External("Cloud", &w.cloud, waitfor.Reschedule(reschedule.Every(interval/5))).
		Timeout(never, waitfor.Fail()).After(gate)
	steps := []dependent.Node[*ownerv1.Owner]{base, gate, external, secret("Near").After(external), secret("Far").After(external)}
	if w.hostile {
		steps = append(steps, dependent.Object("Web", &appsv1.Deployment{}, desiredDeployment).
			ReadyWhen(condition.Exists()).Replace().After(external))
	}
	return dependent.NewWorkflow(waiter, dependent.Config{Name: workflowName}, steps...)
}

const workflowName = "faults.kubewait.example/flow"

// desiredSecret has spec.value in a field that can change. Near also has spec.count in
// its type, which is immutable.
func (w *world) desiredSecret(owner *ownerv1.Owner, step string) *corev1.Secret {
	key := w.secretKey(owner.Name, step)
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
		Data:       map[string][]byte{"value": []byte("of " + owner.Spec.Value)},
	}
	if step == "Near" {
		secret.Type = corev1.SecretType(fmt.Sprint("kubewait.example/v", owner.Spec.Count))
	}
	return secret
}

// desiredDeployment gets the Recreate strategy once spec.value is set. The server
// refuses that apply, as it keeps its default rollingUpdate, yet nothing is immutable.
func desiredDeployment(_ context.Context, owner *ownerv1.Owner) (*appsv1.Deployment, error) {
	labels := map[string]string{"app": owner.Name}
	web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: owner.Name + ".web"}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)),
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app"}}},
		},
	}}
	if owner.Spec.Value != "" {
		web.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	}
	return web, nil
}

func (w *world) secretKey(owner, step string) client.ObjectKey {
	key := w.key(owner + "." + strings.ToLower(step))
	if step == "Far" {
		key.Namespace = w.elsewhere
	}
	return key
}

// lookUp returns the error of an uncached read of a step's Secret.
func (w *world) lookUp(ctx context.Context, owner, step string) error {
	return testbed.Client().Get(ctx, w.secretKey(owner, step), &corev1.Secret{})
}

// followOrder checks each write of a Secret as it leaves for the server.
func (w *world) followOrder() {
	w.api.Intercept(testbed.Match{Verb: testbed.Write, Resource: "secrets"},
		func(_ context.Context, r testbed.Request, send testbed.Send) (*http.Response, error) {
			owner, step, _ := strings.Cut(r.Name, ".")
			switch stage := w.cloud.stageOf(owner); {
			case r.Apply && step != "base" && stage != up:
				w.violate(orderHolds, "%s is applied before the cloud resource is ready", r.Name)
			case r.Verb == "delete" && step == "base" && stage != absent:
				w.violate(orderHolds, "%s is deleted before the cloud resource is gone", r.Name)
			}
			return send()
		})
}

type stage int

const (
	absent stage = iota
	starting
	up
	stopping
)

// cloud has one resource for each owner's name. It takes two calls to come or go.
type cloud struct {
	world  *world
	mu     sync.Mutex
	stages map[string]stage
}

func (c *cloud) stageOf(owner string) stage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stages[owner]
}

func (c *cloud) Ensure(ctx context.Context, owner *ownerv1.Owner) (struct{}, condition.Verdict, error) {
	if isPaused(owner) {
		c.world.violate(pauseHolds, "the cloud resource of %s is made", owner.Name)
	}
	if !c.world.actorOf(owner).released.Load() {
		c.world.violate(orderHolds, "the cloud resource of %s is made before its subject is ready", owner.Name)
	}
	if err := c.world.lookUp(ctx, owner.Name, "Base"); err != nil && client.IgnoreNotFound(err) == nil {
		c.world.violate(orderHolds, "the cloud resource of %s is made with no Base", owner.Name)
	}
	now, err := c.move(ctx, owner.Name, map[stage]stage{absent: starting, starting: up, up: up, stopping: stopping})
	return struct{}{}, verdict(now == up), err
}

func (c *cloud) Delete(ctx context.Context, owner *ownerv1.Owner) (condition.Verdict, error) {
	if isPaused(owner) {
		c.world.violate(pauseHolds, "the cloud resource of %s is deleted", owner.Name)
	}
	for _, step := range []string{"Near", "Far"} {
		if c.world.lookUp(ctx, owner.Name, step) == nil {
			c.world.violate(orderHolds, "the cloud resource of %s is deleted before %s is gone", owner.Name, step)
		}
	}
	now, err := c.move(ctx, owner.Name, map[stage]stage{starting: stopping, up: stopping})
	return verdict(now == absent), err
}

func (c *cloud) move(ctx context.Context, owner string, next map[stage]stage) (stage, error) {
	if err := c.world.misbehave(ctx); err != nil {
		return absent, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return absent, err
	}
	if c.stages == nil {
		c.stages = map[string]stage{}
	}
	if c.stages[owner] = next[c.stages[owner]]; c.stages[owner] == absent {
		delete(c.stages, owner)
	}
	return c.stages[owner], nil
}

// incomplete names what a ready workflow lacks, or has in the wrong state.
func (w *world) incomplete(owner *ownerv1.Owner) error {
	ctx := w.t.Context()
	var errs []error
	for _, step := range []string{"Base", "Near", "Far"} {
		want, have := w.desiredSecret(owner, step), &corev1.Secret{}
		err := testbed.Client().Get(ctx, client.ObjectKeyFromObject(want), have)
		if err == nil && (have.Type != cmp.Or(want.Type, corev1.SecretTypeOpaque) || !bytes.Equal(have.Data["value"], want.Data["value"])) {
			err = fmt.Errorf("%s has type %s and the value %q, for %+v", have.Name, have.Type, have.Data["value"], owner.Spec)
		}
		errs = append(errs, err)
	}
	if w.hostile {
		web := &appsv1.Deployment{}
		err := testbed.Client().Get(ctx, w.key(owner.Name+".web"), web)
		recreates := web.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
		if err == nil && (*web.Spec.Replicas != 2 || recreates != (owner.Spec.Value != "")) {
			err = fmt.Errorf("%s has %d replicas and the strategy %s, for %+v", web.Name, *web.Spec.Replicas, web.Spec.Strategy.Type, owner.Spec)
		}
		errs = append(errs, err)
	}
	if w.cloud.stageOf(owner.Name) != up {
		errs = append(errs, fmt.Errorf("the cloud resource of %s is not ready", owner.Name))
	}
	return errors.Join(errs...)
}

// assertNoOrphans is for when every workflow's owner is gone.
func (w *world) assertNoOrphans() {
	w.t.Helper()
	for _, namespace := range []string{w.namespace, w.elsewhere} {
		var secrets corev1.SecretList
		require.NoError(w.t, testbed.Client().List(w.t.Context(), &secrets, client.InNamespace(namespace)))
		for _, secret := range secrets.Items {
			if !isNeighbours(&secret) {
				w.t.Errorf("BROKEN: nothing is orphaned: Secret %s is left, made %v ago", secret.Name, time.Since(secret.CreationTimestamp.Time))
			}
		}
	}
	if w.hostile {
		var deployments appsv1.DeploymentList
		require.NoError(w.t, testbed.Client().List(w.t.Context(), &deployments, client.InNamespace(w.namespace)))
		assert.Empty(w.t, deployments.Items, "BROKEN: nothing is orphaned")
	}
	for name := range w.cast {
		assert.Equal(w.t, absent, w.cloud.stageOf(name), "BROKEN: nothing is orphaned: the cloud resource of %s is left", name)
	}
}
