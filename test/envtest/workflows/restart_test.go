package workflows

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

// ownedSteps gives each owner five objects, and has a step that is switched off.
func ownedSteps(extraKey string) []node {
	config := dependent.Object("Config", &corev1.ConfigMap{}, from(func(app *App) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: named("", app.Name), Data: map[string]string{"value": app.Spec.Value}}
	}))
	secret := dependent.Object("Secret", &corev1.Secret{}, from(func(app *App) *corev1.Secret {
		data := map[string]string{"password": "hunter2"}
		if app.Name == "app-0" && extraKey != "" {
			data[extraKey] = "x"
		}
		return &corev1.Secret{ObjectMeta: named("", app.Name), StringData: data}
	}))
	service := dependent.Object("Service", &corev1.Service{}, from(func(app *App) *corev1.Service {
		return &corev1.Service{ObjectMeta: named("", app.Name), Spec: corev1.ServiceSpec{
			ClusterIP: "None", Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Port: 80}},
		}}
	}))
	shards := dependent.Objects("Shards", &corev1.ConfigMap{}, from(func(app *App) (shards []*corev1.ConfigMap) {
		for i := range app.Spec.Count {
			shards = append(shards, configMapAt("", fmt.Sprint(app.Name, "-", i)))
		}
		return shards
	})).After(config)
	off := configStep("Off", configMapAt("", "off")).IncludeWhen(from(func(*App) bool { return false }))
	return []node{config, secret, service, shards, off}
}

// startWithOwners runs ownedSteps, and returns once that many owners are ready.
func (o *operator) startWithOwners(count int) (apps []*App) {
	o.t.Helper()
	o.start(ownedSteps("obsolete")...)
	for i := range count {
		spec := ownerv1.OwnerSpec{Value: "1", Count: 2}
		apps = append(apps, testbed.CreateOwner(o.t, o.ns, fmt.Sprint("app-", i), spec))
	}
	for _, app := range apps {
		awaitReady(o.t, app)
	}
	return apps
}

// restartOverChanges leaves seven objects of the first eight owners in need of an apply, and one
// in need of deletion, while the operator is down. It returns once the next operator has put all right.
func (o *operator) restartOverChanges(apps []*App) {
	t := o.t
	t.Helper()
	o.Stop()
	secretOf := func(name string) *corev1.Secret { return &corev1.Secret{ObjectMeta: named(o.ns, name)} }
	service := &corev1.Service{ObjectMeta: named(o.ns, "app-4")}
	patch(t, configMapAt(o.ns, "app-1"), `{"data":{"value":"drift"}}`)
	patch(t, configMapAt(o.ns, "app-2"), `{"data":null}`)
	patch(t, secretOf("app-3"), `{"stringData":{"password":"drift"}}`)
	patch(t, service, `{"spec":{"selector":{"extra":"x"}}}`)
	remove(t, configMapAt(o.ns, "app-5"))
	patch(t, apps[6], `{"spec":{"value":"2"}}`)
	patch(t, apps[7], `{"spec":{"count":1}}`)

	o.start(ownedSteps("")...)
	for name, want := range map[string]string{"app-1": "1", "app-2": "1", "app-5": "1", "app-6": "2"} {
		await(t, configMapAt(o.ns, name), func(c *assert.CollectT, cm *corev1.ConfigMap) {
			assert.Equal(c, want, cm.Data["value"])
		})
	}
	for _, name := range []string{"app-0", "app-3"} {
		await(t, secretOf(name), func(c *assert.CollectT, s *corev1.Secret) {
			assert.Equal(c, map[string][]byte{"password": []byte("hunter2")}, s.Data)
		})
	}
	await(t, service, func(c *assert.CollectT, s *corev1.Service) { assert.Len(c, s.Spec.Selector, 1) })
	awaitGone(t, configMapAt(o.ns, "app-7-1"))
}

func TestChangesMadeWhileTheOperatorIsDownAreCarriedOut(t *testing.T) {
	o := newOperator(t)
	o.restartOverChanges(o.startWithOwners(8))
}

// Any update of a workload passes through admission, even an apply of what it already has.
func TestRestartRollsNoPodsUnderAWebhookThatWasInstalledMeanwhile(t *testing.T) {
	t.Parallel()
	config := configStep("Config", configMapAt("", "config"))
	for name, steps := range map[string][]node{
		"a Deployment":                {webStep().ReadyWhen(condition.Exists())},
		"a Deployment with RestartOn": {config, webStep().ReadyWhen(condition.Exists()).RestartOn(config)},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			app := o.start(steps...).create(ownerv1.OwnerSpec{Value: "1"})
			awaitReady(t, app)
			o.settle(app)
			o.Stop()
			before := get(t, webAt(o.ns))

			mutate(o, "deployments", func(web *appsv1.Deployment, _ admission.Request) {
				metav1.SetMetaDataAnnotation(&web.Spec.Template.ObjectMeta, "mesh.example.com/injected", "yes")
			})
			o.start(steps...).settle(app)
			after := get(t, before)
			assert.Equal(t, before.Spec.Template, after.Spec.Template)
			assert.Equal(t, before.Generation, after.Generation)
			unreplaced(t, before)

			t.Log("The webhook does act on the next change.")
			awaitReady(t, patch(t, app, `{"spec":{"value":"2"}}`))
			assert.Contains(t, get(t, before).Spec.Template.Annotations, "mesh.example.com/injected")
		})
	}
}

func TestSettledOwnerStaysReadyWhileAdmissionRefusesUpdates(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	app := o.start(everyForm()...).create(everyFormSpec)
	awaitReady(t, app)
	o.settle(app)
	settled := get(t, app)
	staysReady := func(when string) {
		t.Helper()
		o.poke(app)
		assert.True(t, o.report.Load().Met(), "%s:\n%s", when, o.report.Load())
		require.Equal(t, settled, get(t, app), when)
	}

	// This covers the owner too, but not its status, so a loss of readiness could be stored.
	freeze(t, configMapAt(o.ns, "probe"), "*", `"nothing changes until Monday"`)
	staysReady("in the same process")
	o.start(everyForm()...)
	staysReady("after a restart")
}
