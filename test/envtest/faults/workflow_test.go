package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
// are Secrets named "<owner>.<step>", and Far is in another namespace.
func (w *world) newWorkflow(waiter *waitfor.Waiter) *dependent.Workflow[*ownerv1.Owner] {
	secret := func(step string) *dependent.Step[*ownerv1.Owner, *corev1.Secret] {
		return dependent.Object(step, &corev1.Secret{}, func(_ context.Context, owner *ownerv1.Owner) (*corev1.Secret, error) {
			key := w.secretKey(owner.Name, step)
			return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}, nil
		})
	}
	base := secret("Base")
	gate := dependent.Wait(waitName, func(_ context.Context, owner *ownerv1.Owner) (struct{}, waitfor.Subject, error) {
		return struct{}{}, w.subjectOf(owner), nil
	}).After(base)
	external := dependent.External("Cloud", &w.cloud, waitfor.Reschedule(reschedule.Every(interval/5))).
		Timeout(never, waitfor.Fail()).After(gate)
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: "faults.kubewait.example/flow"},
		base, gate, external, secret("Near").After(external), secret("Far").After(external))
	require.NoError(w.t, err)
	return flow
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

// incomplete names what a ready workflow lacks.
func (w *world) incomplete(owner string) error {
	ctx := w.t.Context()
	err := errors.Join(w.lookUp(ctx, owner, "Base"), w.lookUp(ctx, owner, "Near"), w.lookUp(ctx, owner, "Far"))
	if w.cloud.stageOf(owner) != up {
		return errors.Join(err, fmt.Errorf("the cloud resource of %s is not ready", owner))
	}
	return err
}

// assertNoOrphans is for when every workflow's owner is gone.
func (w *world) assertNoOrphans() {
	w.t.Helper()
	for _, namespace := range []string{w.namespace, w.elsewhere} {
		var secrets corev1.SecretList
		require.NoError(w.t, testbed.Client().List(w.t.Context(), &secrets, client.InNamespace(namespace)))
		for _, secret := range secrets.Items {
			w.t.Errorf("BROKEN: nothing is orphaned: Secret %s is left, made %v ago", secret.Name, time.Since(secret.CreationTimestamp.Time))
		}
	}
	for name := range w.cast {
		assert.Equal(w.t, absent, w.cloud.stageOf(name), "BROKEN: nothing is orphaned: the cloud resource of %s is left", name)
	}
}
