package dependent_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// reader is a step whose own value is that of source, printed.
func reader[T any](name string, source *dependent.Step[*App, T]) *dependent.Step[*App, string] {
	return external(name, resource{ensure: func(ctx context.Context) (string, condition.Verdict, error) {
		value, err := source.Value(ctx)
		return fmt.Sprint(value), met, err
	}})
}

func valueFrom[T any](t *testing.T, step *dependent.Step[*App, T], report dependent.Report) T {
	t.Helper()
	value, err := step.From(report)
	require.NoError(t, err, "%s", report)
	return value
}

// counting is a resource whose value says how often it has been ensured.
func counting(verdict condition.Verdict) resource {
	calls := 0
	return resource{ensure: func(context.Context) (string, condition.Verdict, error) {
		calls++
		return fmt.Sprint("call ", calls), verdict, nil
	}}
}

func TestValueIsForLaterStepsOnly(t *testing.T) {
	source := external("Source", counting(met))
	child := reader("Child", source).After(source)
	grandchild := reader("Grandchild", source).After(child)
	foreign := external("Foreign", resource{})
	report := newFixture(t, grandchild, child, source, reader("Sibling", source), reader("Stranger", foreign)).reconcile()

	assert.Equal(t, "call 1", valueFrom(t, grandchild, report))
	_, err := report.Result()
	assert.ErrorContains(t, err, `step "Sibling" reads the Value of "Source", which does not come before it: add After`)
	assert.ErrorContains(t, err, `step "Stranger" reads the Value of "Foreign"`)
	_, err = source.Value(t.Context())
	assert.ErrorContains(t, err, "the context given to a later step")
	_, err = foreign.From(report)
	assert.ErrorContains(t, err, "not part of the reported workflow")
	_, err = source.From(dependent.Report{})
	assert.Error(t, err)
}

func TestStepThatWasNeverDeclaredHasNoValue(t *testing.T) {
	var forgotten *dependent.Step[*App, string]
	report := newFixture(t, reader("Reader", forgotten)).reconcile()

	_, err := report.Result()
	assert.ErrorContains(t, err, "the step is nil: assign it")
	_, err = forgotten.From(report)
	assert.ErrorContains(t, err, "the step is nil: assign it")
}

func TestBlockedStepHasNoValue(t *testing.T) {
	first := external("First", counting(pending))
	second := external("Second", resource{}).After(first)
	report := newFixture(t, first, second).reconcile()

	assert.Equal(t, "call 1", valueFrom(t, first, report))
	_, err := second.From(report)
	assert.ErrorIs(t, err, dependent.ErrNoValue)
}

func TestValueOfAnObjectIsACopy(t *testing.T) {
	config := configMap("Config", "config")
	report := newFixture(t, config).reconcile()
	valueFrom(t, config, report).Data["value"] = "scribble"
	assert.Equal(t, map[string]string{"value": ""}, valueFrom(t, config, report).Data)
}

func TestValueOfARememberedStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := external("Source", counting(met)).Remember(time.Hour)
		user := reader("User", source).After(source)
		f := newFixture(t, source, user)

		assert.Equal(t, "call 1", valueFrom(t, user, f.reconcile()))
		assert.Equal(t, "call 1", valueFrom(t, user, f.reconcile()))
		time.Sleep(time.Hour + time.Second)
		assert.Equal(t, "call 2", valueFrom(t, user, f.reconcile()))
		f.edit(func(app *App) { app.Spec.Value = "new" })
		assert.Equal(t, "call 3", valueFrom(t, user, f.reconcile()))
		f.restart(source, user)
		assert.Equal(t, "call 4", valueFrom(t, user, f.reconcile()))
	})
}

func TestValueThatARememberedProbeFilledIn(t *testing.T) {
	source := dependent.Wait("Source", func(context.Context, *App) (*[1]string, waitfor.Subject, error) {
		var token [1]string
		return &token, waitfor.Probe("token", func(context.Context) (condition.Verdict, error) {
			token[0] = "filled"
			return met, nil
		}), nil
	}).Remember(time.Hour)
	user := reader("User", source).After(source)
	f := newFixture(t, source, user)
	for range 2 {
		assert.Equal(t, "&[filled]", valueFrom(t, user, f.reconcile()))
	}
}

func TestValueOfAStepThatIsReleasedAndPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := external("Source", counting(pending)).Mode(waitfor.Reschedule(reschedule.Every(time.Hour))).Timeout(time.Minute, waitfor.Proceed())
		user := reader("User", source).After(source)
		f := newFixture(t, source, user)

		assert.Equal(t, dependent.StepBlocked, states(f.reconcile())["User"])
		assert.Equal(t, "call 1", valueFrom(t, source, f.reconcile()), "an early pass")
		time.Sleep(time.Minute)
		report := f.reconcile()
		assert.Equal(t, "call 2", valueFrom(t, user, report))
		assert.Equal(t, dependent.StepReleased, states(report)["Source"])
		assert.True(t, report.Proceed())
		assert.False(t, report.Met())
		assert.Equal(t, "True/Met", f.says("Ready"))
	})
}

func TestValueOfAReleasedStepOutlivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls, verdict := 0, condition.Verdict{State: condition.Failed}
		source := external("Source", resource{ensure: func(context.Context) (string, condition.Verdict, error) {
			calls++
			return fmt.Sprint("call ", calls), verdict, nil
		}}).Mode(waitfor.Reschedule(reschedule.Every(time.Minute))).Timeout(time.Hour, waitfor.Proceed())
		user := reader("User", source).After(source)
		f := newFixture(t, source, user)
		assert.Equal(t, "call 1", valueFrom(t, user, f.reconcile()))
		verdict = pending // It stays released, and is paced again.
		assert.Equal(t, "call 2", valueFrom(t, user, f.reconcile()))
		assert.Equal(t, "call 2", valueFrom(t, user, f.reconcile()), "an early pass")

		f.restart(source, user)
		assert.Equal(t, "call 3", valueFrom(t, user, f.reconcile()), "one call wins the value back")
		assert.Equal(t, "call 3", valueFrom(t, user, f.reconcile()))
	})
}

func TestReleasedStepThatNeverAnsweredHasNoValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := external("Source", resource{ensure: func(context.Context) (string, condition.Verdict, error) {
			return "junk", condition.Verdict{}, errors.New("down")
		}}).Timeout(time.Minute, waitfor.Proceed())
		f := newFixture(t, source, reader("User", source).After(source))
		f.reconcile()
		time.Sleep(time.Minute)
		assert.ErrorIs(t, f.reconcile().Steps()[1].Err, dependent.ErrNoValue)
	})
}

func TestActiveWhenThatReadsAValueDoesNotHoldTeardown(t *testing.T) {
	source := external("Source", resource{})
	f := newFixture(t, source, configMap("Config", "config").After(source).ActiveWhen(func(ctx context.Context, _ *App) (bool, error) {
		_, err := source.Value(ctx)
		return err == nil, err
	}))
	require.True(t, f.reconcile().Proceed())
	f.deleteOwner()
	f.reconcile()
	assert.False(t, f.has(&corev1.ConfigMap{}, "config"))
	assert.False(t, f.has(&App{}, "web"))
}

func TestValueThatCannotBeFetchedFailsAStepThatIgnoresTheError(t *testing.T) {
	var outage error
	db := external("Database", resource{ensure: func(context.Context) (string, condition.Verdict, error) {
		return "address", met, outage
	}}).Once()
	ignoreValueError := func(ctx context.Context) condition.Verdict {
		_, _ = db.Value(ctx)
		return met
	}
	for name, step := range map[string]node{
		"Do": dependent.Do("Later", func(ctx context.Context, _ *App) (condition.Verdict, error) {
			return ignoreValueError(ctx), nil
		}, waitfor.Await()).After(db),
		"Ensure": external("Later", resource{ensure: func(ctx context.Context) (string, condition.Verdict, error) {
			return "", ignoreValueError(ctx), nil
		}}).After(db),
		"Probe": dependent.Wait("Later", func(context.Context, *App) (struct{}, waitfor.Subject, error) {
			return struct{}{}, waitfor.Probe("check", func(ctx context.Context) (condition.Verdict, error) {
				return ignoreValueError(ctx), nil
			}), nil
		}).After(db),
	} {
		t.Run(name, func(t *testing.T) {
			outage = nil
			f := newFixture(t, db)
			assert.True(t, f.reconcile().Met())

			outage = errors.New("the cloud is down")
			f.restart(db, step)
			_, err := f.reconcile().Result()
			assert.ErrorIs(t, err, outage)
			assert.Equal(t, "False/CheckFailed", f.says("Ready"))
		})
	}
}

func TestSwitchOfAnOnDeleteStepHasNoValueAndCountsAsOn(t *testing.T) {
	store, isBackedUp := configMap("Store", "store"), false
	needsValue := func(ctx context.Context, _ *App) (bool, error) {
		_, err := store.Value(ctx)
		return false, err
	}
	backup := dependent.OnDelete("Backup", func(context.Context, *App) (condition.Verdict, error) {
		isBackedUp = true
		return met, nil
	}, waitfor.Await()).After(store).IncludeWhen(needsValue).ActiveWhen(needsValue)
	f := newFixture(t, store, backup)
	f.reconcile()
	f.deleteOwner()
	assert.True(t, f.reconcile().Proceed())
	assert.True(t, isBackedUp)
}

func TestPlanForeseesNothingOfAStepThatPanicsWithoutItsValue(t *testing.T) {
	db := external("Database", answering(&met))
	config := dependent.Object("Config", &corev1.ConfigMap{}, func(ctx context.Context, _ *App) (*corev1.ConfigMap, error) {
		address, err := db.Value(ctx)
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: address[:1]}}, err
	}).After(db)
	f := newFixture(t, db, config)
	changes, err := f.flow.Plan(t.Context(), f.app)
	require.NoError(t, err)
	require.Len(t, changes, 2)
	assert.Equal(t, dependent.Unknown, changes[1].Action)
}
