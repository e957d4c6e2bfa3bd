package workflows

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

// steadyWebStep has a Pod template that does not depend on the spec.
func steadyWebStep() *dependent.Step[*App, *appsv1.Deployment] {
	return webStepWith(func(*App, *appsv1.Deployment) {}).ReadyWhen(condition.Exists())
}

func awaitRestart(t *testing.T, before *appsv1.Deployment) *appsv1.Deployment {
	t.Helper()
	return await(t, before, func(c *assert.CollectT, web *appsv1.Deployment) {
		assert.NotEqual(c, before.Spec.Template, web.Spec.Template)
	})
}

// An endpoint is an external resource whose address is the owner's value.
type endpoint struct{ database }

func (*endpoint) Ensure(_ context.Context, app *App) (string, condition.Verdict, error) {
	return app.Spec.Value, met, nil
}

func TestRestartOnFollowsContentAndNothingElse(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		source node
		// object is the source's, if it has one.
		object func(ns string) client.Object
	}{
		"an Object step":   {configStep("Config", configMapAt("", "config")), func(ns string) client.Object { return configMapAt(ns, "config") }},
		"a Wait step":      {secretStep(), func(ns string) client.Object { return &corev1.Secret{ObjectMeta: named(ns, "login")} }},
		"an External step": {dependent.External("Endpoint", &endpoint{}, waitfor.Await()), nil},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			login := create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login"), StringData: map[string]string{"password": "first"}})
			app := o.start(tt.source, steadyWebStep().After(tt.source)).create(ownerv1.OwnerSpec{Value: "1"})
			awaitReady(t, app)
			running := get(t, webAt(o.ns))
			staysAs := func(web *appsv1.Deployment, why string) {
				t.Helper()
				awaitReady(t, app)
				o.poke(app)
				require.Equal(t, web.Spec.Template, get(t, web).Spec.Template, why)
			}

			steps := []node{tt.source, steadyWebStep().RestartOn(tt.source)}
			o.start(steps...)
			staysAs(running, "RestartOn was added")
			if tt.object != nil {
				patch(t, tt.object(o.ns), `{"metadata":{"labels":{"team":"a"},"annotations":{"note":"b"}}}`)
			}
			patch(t, app, `{"spec":{"count":1}}`)
			staysAs(running, "metadata changed")

			change := func(value string) {
				patch(t, login, `{"stringData":{"password":"`+value+`"}}`)
				patch(t, app, `{"spec":{"value":"`+value+`"}}`)
			}
			change("second")
			running = awaitRestart(t, running)
			o.start(steps...)
			staysAs(running, "the operator restarted")

			o.Stop()
			change("third")
			o.start(steps...)
			awaitRestart(t, running)
		})
	}
}

func TestRestartOnFollowsWhichObjectHasWhichContent(t *testing.T) {
	o := newOperator(t)
	configs := dependent.Objects("Configs", &corev1.ConfigMap{}, from(func(app *App) (configs []*corev1.ConfigMap) {
		for name, content := range app.Spec.Data { // Their order differs from pass to pass.
			configs = append(configs, &corev1.ConfigMap{ObjectMeta: named("", name), Data: map[string]string{"role": content}})
		}
		return configs
	}))
	app := o.start(configs, steadyWebStep().RestartOn(configs)).create(ownerv1.OwnerSpec{Data: map[string]string{"east": "primary", "west": "standby"}})
	awaitReady(t, app)
	running := get(t, webAt(o.ns))

	const swapped, renamed = `{"east":"standby","west":"primary"}`, `{"east":null,"north":"standby"}`
	for _, data := range []string{swapped, renamed} {
		o.settle(app)
		require.Equal(t, running.Spec.Template, get(t, running).Spec.Template)
		awaitReady(t, patch(t, app, `{"spec":{"data":`+data+`}}`))
		running = awaitRestart(t, running)
	}
}

func TestChangeToAnAwaitedSecretRestartsPodsByItself(t *testing.T) {
	o, source := newOperator(t), secretStep()
	o.useFakeClock()
	login := create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login"), StringData: map[string]string{"password": "first"}})
	app := o.start(source, steadyWebStep().RestartOn(source)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.awaitIdle()
	running := get(t, webAt(o.ns))
	patch(t, login, `{"stringData":{"password":"second"}}`)
	awaitRestart(t, running)
}

func TestRestartOnRollsMembersOneAtATime(t *testing.T) {
	o := newOperator(t)
	var isHeld atomic.Bool
	testbed.SetPodFate(t, o.ns, func(*corev1.Pod) envtest.Fate {
		if isHeld.Load() {
			return envtest.PodPending
		}
		return envtest.PodReady
	})
	config := configStep("Config", configMapAt("", "config"))
	member := func(name string) *appsv1.Deployment {
		return &appsv1.Deployment{ObjectMeta: named(o.ns, name), Spec: appsv1.DeploymentSpec{Selector: selecting(name), Template: podsOf(name)}}
	}
	members := dependent.Objects("Members", &appsv1.Deployment{}, from(func(*App) []*appsv1.Deployment {
		return []*appsv1.Deployment{member("a"), member("b")}
	})).OneAtATime().RestartOn(config)
	app := o.start(config, members).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReady(t, app)
	a, b, edited := get(t, member("a")), get(t, member("b")), get(t, app)
	edited.Spec.Value = "2"
	assert.Equal(t, []string{"Config Update config", "Members Update a!", "Members Update b!"}, outline(o.planOf(edited, config, members)))

	isHeld.Store(true)
	patch(t, app, `{"spec":{"value":"2"}}`)
	a = awaitRestart(t, a)
	o.start(config, members).poke(app)
	assert.Equal(t, b.Spec.Template, get(t, b).Spec.Template)
	isHeld.Store(false)
	awaitRestart(t, b)
	awaitReady(t, app)
	assert.Equal(t, a.Spec.Template, get(t, a).Spec.Template)
}

// Were the mark a function of the Secret's content and of what the workload shows, a reader of
// the workload could work it out for a guess. So it must differ where only the Secret's identity does.
func TestWorkloadDoesNotLetItsReaderTestAGuessAtASecret(t *testing.T) {
	o, source := newOperator(t), secretStep()
	login := func(password string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: named(o.ns, "login"), StringData: map[string]string{"password": password}}
	}
	create(t, login("first"))
	app := o.start(source, steadyWebStep().RestartOn(source)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	web := get(t, webAt(o.ns))
	var marks []map[string]string
	for _, password := range []string{"guess", "other", "guess"} {
		remove(t, login(""))
		create(t, login(password))
		web = awaitRestart(t, web)
		marks = append(marks, web.Spec.Template.Annotations)
	}
	assert.NotEqual(t, marks[0], marks[2])
}

func TestDroppingOrRenamingWhatPodsRestartOnRestartsNothing(t *testing.T) {
	o, config := newOperator(t), configStep("Config", configMapAt("", "config"))
	app := o.start(config, steadyWebStep().RestartOn(config)).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReady(t, app)
	running := get(t, webAt(o.ns))
	awaitReady(t, patch(t, app, `{"spec":{"value":"2"}}`))
	running = awaitRestart(t, running)

	renamed := configStep("Settings", configMapAt("", "config")).Formerly("Config")
	for _, steps := range [][]node{{renamed, steadyWebStep().RestartOn(renamed)}, {renamed, steadyWebStep()}} {
		o.start(steps...).settle(app)
		require.Equal(t, running.Spec.Template, get(t, running).Spec.Template)
	}
}
