package dependent_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func TestErrorThatIsANilPointerFailsOnlyItsStep(t *testing.T) {
	var nilPointer *url.Error
	for _, mistake := range []error{nilPointer, fmt.Errorf("wrapped: %w", nilPointer)} {
		f := newFixture(t,
			external("External", resource{ensure: func(context.Context) (string, condition.Verdict, error) {
				return "", met, mistake
			}}),
			dependent.Do("Do", func(context.Context, *App) (condition.Verdict, error) { return met, mistake }, waitfor.Await()),
			dependent.Object("Object", &corev1.ConfigMap{}, func(context.Context, *App) (*corev1.ConfigMap, error) {
				return nil, mistake
			}),
			configMap("Sound", "sound"))
		assert.Equal(t, map[string]dependent.StepState{
			"External": dependent.StepErrored, "Do": dependent.StepErrored, "Object": dependent.StepErrored,
			"Sound": dependent.StepReady,
		}, states(f.reconcile()))
	}
}

func TestStepWithOnceIsNotReadyForAsLongAsItLoops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, configMap("Config", "config").Once())
		undoAndReconcile := func() dependent.Report {
			config := &corev1.ConfigMap{}
			require.True(t, f.has(config, "config"))
			config.Data = map[string]string{"value": "theirs"}
			require.NoError(t, f.client.Update(t.Context(), config))
			return f.reconcile()
		}
		require.True(t, f.reconcile().Met())
		for range 5 {
			require.True(t, undoAndReconcile().Met())
		}
		for round := range 4 {
			assert.False(t, undoAndReconcile().Met(), "while the write is held")
			time.Sleep(time.Second << round)
			assert.False(t, f.reconcile().Met(), "after the write")
		}
		time.Sleep(time.Minute)
		assert.True(t, f.reconcile().Met())
	})
}

func TestPollDoesNotBlockForAKindThatHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, isGone := newFixture(t), false
		f.client = interceptor.NewClient(f.client.(client.WithWatch), interceptor.Funcs{
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
				if isGone {
					return &meta.NoKindMatchError{GroupKind: schema.GroupKind{Kind: "ConfigMap"}}
				}
				return c.List(ctx, list, opts...)
			}})
		f.restart(configMap("Config", "config").Mode(waitfor.Poll(time.Second)).Timeout(time.Minute, waitfor.Fail()))
		require.True(t, f.reconcile().Met())

		isGone = true
		result, err := f.reconcile().Result()
		require.NoError(t, err)
		assert.Equal(t, "False/Waiting", f.says("Config"))
		assert.Equal(t, time.Second, result.RequeueAfter)
	})
}

func TestProceedDoesNotReleaseADeletionWhoseSwitchFails(t *testing.T) {
	for name, startDeletion := range map[string]func(*fixture){
		"the step is switched off": func(f *fixture) { f.edit(func(app *App) { app.Spec.Value = "off" }) },
		"the owner is deleted":     (*fixture).deleteOwner,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var outage error
				f := newFixture(t, configMap("Config", "config").Timeout(time.Minute, waitfor.Proceed()).
					IncludeWhen(func(_ context.Context, app *App) (bool, error) { return app.Spec.Value != "off", nil }).
					ActiveWhen(func(context.Context, *App) (bool, error) { return true, outage }))
				require.True(t, f.reconcile().Met())

				outage = errors.New("the switch cannot be read")
				startDeletion(f)
				f.reconcile()
				time.Sleep(time.Minute)
				report := f.reconcile()
				assert.Equal(t, dependent.StepTimedOut, states(report)["Config"])
				assert.Equal(t, "False/TimedOut", f.says("Ready"))
				assert.False(t, report.Proceed())
				assert.True(t, f.has(&corev1.ConfigMap{}, "config"))

				outage = nil
				f.reconcile()
				assert.False(t, f.has(&corev1.ConfigMap{}, "config"))
			})
		})
	}
}

func TestNoStepActsOnceAnotherHasFoundTheOwnerOutdated(t *testing.T) {
	// A new namespace is recorded on the owner first, and that write shows the owner to have changed.
	elsewhere := dependent.Object("Elsewhere", &corev1.ConfigMap{}, func(_ context.Context, app *App) (*corev1.ConfigMap, error) {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "to" + app.Spec.Value, Name: "copy"}}, nil
	})
	var calls []string
	do := dependent.Do("Do", func(_ context.Context, app *App) (condition.Verdict, error) {
		calls = append(calls, "Do "+app.Spec.Value)
		return met, nil
	}, waitfor.Await()).Key(func(app *App) string { return app.Spec.Value })
	f := newFixture(t, do)
	var err error
	f.flow, err = dependent.NewWorkflow(waitfor.NewForClient(f.client, "app"),
		dependent.Config{Name: flowName, Concurrency: 1}, elsewhere, configMap("Config", "config"), do)
	require.NoError(t, err)
	f.edit(func(app *App) { app.Spec.Value = "first" })
	require.True(t, f.reconcile().Met())

	f.edit(func(app *App) { app.Spec.Value = "outdated" })
	outdated := f.app.DeepCopy()
	f.edit(func(app *App) { app.Spec.Value = "last" })
	assert.False(t, f.flow.Reconcile(t.Context(), outdated).Proceed())
	var config corev1.ConfigMap
	require.True(t, f.has(&config, "config"))
	assert.Equal(t, "first", config.Data["value"])

	assert.True(t, f.reconcile().Met())
	assert.Equal(t, []string{"Do first", "Do last"}, calls)
}

func TestPassForAnOutdatedOwnerTimesNoStepOutAndRestartsNoClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		namespace, verdict := "first", pending
		elsewhere := dependent.Object("Elsewhere", &corev1.ConfigMap{}, func(context.Context, *App) (*corev1.ConfigMap, error) {
			return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "copy"}}, nil
		})
		stable := external("Stable", resource{}).After(elsewhere).StableFor(time.Minute)
		paced := external("Paced", answering(&verdict)).
			Mode(waitfor.Reschedule(reschedule.Every(time.Hour))).Timeout(2*time.Hour, waitfor.GiveUp())
		f := newFixture(t, paced)
		var err error
		f.flow, err = dependent.NewWorkflow(waitfor.NewForClient(f.client, "app"),
			dependent.Config{Name: flowName, Concurrency: 1}, elsewhere, stable, paced)
		require.NoError(t, err)
		f.reconcile()
		time.Sleep(time.Minute)
		require.Equal(t, dependent.StepReady, states(f.reconcile())["Stable"])

		time.Sleep(2 * time.Hour)
		outdated := f.app.DeepCopy()
		f.app.Labels = map[string]string{"edited": "true"}
		require.NoError(t, f.client.Update(t.Context(), f.app))
		namespace, verdict = "second", met
		report := f.flow.Reconcile(t.Context(), outdated)
		assert.Equal(t, dependent.StepWaiting, states(report)["Paced"])
		result, err := report.Result()
		require.NoError(t, err)
		assert.Positive(t, result.RequeueAfter)

		assert.Equal(t, map[string]dependent.StepState{
			"Elsewhere": dependent.StepReady, "Stable": dependent.StepReady, "Paced": dependent.StepReady,
		}, states(f.reconcile()))
	})
}
