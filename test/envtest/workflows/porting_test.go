package workflows

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func TestRaceWithStoredIsNoError(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		race func(*testing.T, *corev1.Service, int32)
		// isReal is set if the edit cannot be applied while the race lasts.
		isReal bool
	}{
		"a new status": {race: func(t *testing.T, s *corev1.Service, n int32) {
			s.Status.Conditions = []metav1.Condition{{Type: "T", Status: "True", Reason: fmt.Sprint("R", n), LastTransitionTime: metav1.Now()}}
			_ = testbed.Client().Status().Update(t.Context(), s) // The next call has a newer one, if this is refused.
		}},
		"a new label": {isReal: true, race: func(t *testing.T, s *corev1.Service, n int32) {
			patch(t, s, fmt.Sprintf(`{"metadata":{"labels":{"n":"%d"}}}`, n))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			var isRacing atomic.Bool
			var calls atomic.Int32
			step := dependent.Object("Service", &corev1.Service{}, func(ctx context.Context, app *App) (*corev1.Service, error) {
				stored := &corev1.Service{ObjectMeta: named("", "web")}
				found, err := dependent.Stored(ctx, stored)
				if found && isRacing.Load() && stored.Spec.ExternalName != app.Spec.Value {
					c.race(t, get(t, stored), calls.Add(1))
				}
				spec := corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: app.Spec.Value}
				return &corev1.Service{ObjectMeta: named("", "web"), Spec: spec}, err
			}).ReadyWhen(condition.Exists())
			// This is asserted before the manager stops, as a pass that the stop cuts short reports Waiting.
			var otherState atomic.Value
			o.onReport = func(_ *App, r dependent.Report) {
				if state := r.Steps()[0].State; state != dependent.StepReady {
					otherState.Store(state)
				}
			}
			app := o.start(step).create(ownerv1.OwnerSpec{Value: "a.example"})
			awaitReady(t, app)
			before := get(t, app).Status

			isRacing.Store(true)
			patch(t, app, `{"spec":{"value":"b.example"}}`)
			if c.isReal {
				testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, calls.Load(), int32(9)) })
				_, err := o.report.Load().Result()
				require.NoError(t, err)
				assert.Equal(t, before, get(t, app).Status)
				isRacing.Store(false)
			}
			awaitReady(t, app)
			assert.Equal(t, "b.example", get(t, &corev1.Service{ObjectMeta: named(o.ns, "web")}).Spec.ExternalName)
			assert.Nil(t, otherState.Load())
		})
	}
}

func TestStatusIsNeverWrittenWithNoSummaryAndTheAnnotation(t *testing.T) {
	o := newOperator(t)
	o.settings.NoSummary, o.options = true, []waitfor.Option{waitfor.WithStore(waitfor.StoreAnnotation)}
	app := o.create(ownerv1.OwnerSpec{})
	for _, own := range []string{"Ready", "Config"} {
		app.Status.Conditions = append(app.Status.Conditions,
			metav1.Condition{Type: own, Status: "False", Reason: "Own", LastTransitionTime: metav1.Now()})
	}
	require.NoError(t, testbed.Client().Status().Update(t.Context(), app))
	config, login := configMapAt(o.ns, "config"), secretStep()
	o.start(login, configStep("Config", config).After(login).IncludeWhen(isOn), (&database{}).step()).poke(app)
	assert.Equal(t, "NotFound", o.report.Load().Steps()[0].Reason)

	create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
	await(t, config, func(*assert.CollectT, *corev1.ConfigMap) {})
	patch(t, app, `{"spec":{"target":"off"}}`)
	awaitGone(t, config)
	o.poke(app)
	assert.True(t, o.report.Load().Met())
	remove(t, app)
	awaitGone(t, app)
	assert.Empty(t, o.Requests.List(statusWrites))
}

func TestComputedRestartsPodsForAPartOfTheConfig(t *testing.T) {
	o, db := newOperator(t), newService("")
	config := configStep("Config", configMapAt("", "config"))
	port := dependent.Computed("Port", func(_ context.Context, app *App) (string, error) { return app.Spec.Data["port"], nil })
	db.needs = port.Value
	steps := []node{config, port, steadyWebStep().After(config).RestartOn(port), db.step("Firewall").After(port)}
	app := o.start(steps...).create(ownerv1.OwnerSpec{Data: map[string]string{"port": "1"}})
	awaitReady(t, app)
	running := get(t, webAt(o.ns))

	awaitReady(t, patch(t, app, `{"spec":{"value":"reloaded"}}`))
	assert.Equal(t, running.Spec.Template, get(t, running).Spec.Template)
	patch(t, app, `{"spec":{"data":{"port":"2"}}}`)
	awaitRestart(t, running)

	o.Stop()
	remove(t, patch(t, app, `{"spec":{"data":{"port":"3"}}}`))
	o.start(steps...)
	awaitGone(t, app)
	assert.Equal(t, "3", db.got.Load(), "in teardown")
}

func TestMistakeThatNoRetryCanMendIsFailed(t *testing.T) {
	o := newOperator(t)
	returning := func(step string, obj *corev1.ConfigMap) node {
		return dependent.Object(step, &corev1.ConfigMap{}, from(func(*App) *corev1.ConfigMap { return obj }))
	}
	unrelated := configStep("Unrelated", configMapAt("", "unrelated"))
	mistakes := map[string]node{
		"no name":      returning("NoName", configMapAt("", "")),
		"returned nil": returning("Nil", nil),
		`name "a/b"`:   returning("Slash", configMapAt("", "a/b")),
		"twice": dependent.Objects("Twice", &corev1.ConfigMap{}, from(func(*App) []*corev1.ConfigMap {
			return []*corev1.ConfigMap{configMapAt("", "a"), configMapAt("", "a")}
		})),
		"add After": dependent.Computed("Early", func(ctx context.Context, _ *App) (client.Object, error) {
			return unrelated.Value(ctx)
		}),
		"no subject": dependent.Wait("Empty", func(context.Context, *App) (string, waitfor.Subject, error) {
			return "", waitfor.Subject{}, nil
		}),
	}
	app := o.start(append(slices.Collect(maps.Values(mistakes)), unrelated)...).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Stalled", "Failed")
	o.awaitIdle()
	var failures []string
	for _, c := range get(t, app).Status.Conditions {
		if c.Reason == "Failed" && c.Type != "Ready" && c.Type != "Stalled" {
			failures = append(failures, c.Message)
		}
	}
	for says := range mistakes {
		assert.Contains(t, strings.Join(failures, "\n"), says)
	}
}

func TestKeyThatNoObjectCanHaveIsFailed(t *testing.T) {
	o := newOperator(t)
	waitingFor := func(step string, mode waitfor.Mode, subject waitfor.Subject) node {
		return dependent.Wait(step, func(context.Context, *App) (string, waitfor.Subject, error) {
			return "", subject, nil
		}).Mode(mode).Timeout(time.Hour, waitfor.Fail())
	}
	at := func(namespace, name string) waitfor.Subject {
		return waitfor.Object(configMapAt(namespace, name), condition.Exists())
	}
	awaited, hourly := waitfor.Await(), waitfor.Reschedule(reschedule.Every(time.Hour))
	app := o.start(
		waitingFor("NoNamespace", awaited, at("", "x")), waitingFor("PacedNoNamespace", hourly, at("", "x")),
		waitingFor("Slash", awaited, at(o.ns, "a/b")), waitingFor("PacedSlash", hourly, at(o.ns, "a/b")),
		waitingFor("BadNamespace", awaited, waitfor.All(at("Bad_NS", "x"))),
		waitingFor("Selection", awaited, waitfor.Objects(&corev1.ConfigMapList{}, 1, condition.Exists(), client.InNamespace("Bad_NS"))),
		configStep("Desired", configMapAt("Bad_NS", "x")),
		dependent.Object("Stored", &corev1.ConfigMap{}, func(ctx context.Context, _ *App) (*corev1.ConfigMap, error) {
			_, err := dependent.Stored(ctx, configMapAt("", "a/b"))
			return configMapAt("", "valid"), err
		}),
	).create(ownerv1.OwnerSpec{})
	testbed.Eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, get(t, app).Status.Conditions) })
	conditions := get(t, app).Status.Conditions
	for step, says := range map[string]string{
		"NoNamespace": "set the namespace", "PacedNoNamespace": "set the namespace",
		"Slash": `name "a/b"`, "PacedSlash": `name "a/b"`, "Stored": `name "a/b"`,
		"BadNamespace": `namespace "Bad_NS"`, "Selection": `namespace "Bad_NS"`, "Desired": `namespace "Bad_NS"`,
	} {
		stored := meta.FindStatusCondition(conditions, step)
		require.NotNil(t, stored, step)
		assert.Equal(t, waitfor.ReasonFailed, stored.Reason, step)
		assert.Contains(t, stored.Message, says, step)
	}
}

func TestVolumeAttributesClassIsReplacedForNewParameters(t *testing.T) {
	o := newOperator(t)
	class := &storagev1.VolumeAttributesClass{ObjectMeta: named("", o.ns)}
	if err := testbed.Client().List(t.Context(), &storagev1.VolumeAttributesClassList{}); meta.IsNoMatchError(err) {
		t.Skip("this release of Kubernetes does not serve the kind")
	}
	app := o.start(dependent.Object("Class", &storagev1.VolumeAttributesClass{}, from(func(app *App) *storagev1.VolumeAttributesClass {
		return &storagev1.VolumeAttributesClass{ObjectMeta: named("", o.ns), DriverName: "example.com", Parameters: app.Spec.Data}
	})).Replace()).create(ownerv1.OwnerSpec{Data: map[string]string{"iops": "1"}})
	awaitReady(t, app)
	patch(t, class, `{"metadata":{"finalizers":null}}`) // The controller that would take this off does not run here.
	awaitReady(t, patch(t, app, `{"spec":{"data":{"iops":"2"}}}`))
	assert.Equal(t, "2", get(t, class).Parameters["iops"])
}
