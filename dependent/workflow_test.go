package dependent_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func taking(d time.Duration) resource {
	return resource{ensure: func(context.Context) (string, condition.Verdict, error) {
		time.Sleep(d)
		return "", met, nil
	}}
}

func TestPassTakesAsLongAsItsCriticalPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Each chain is slow at another depth, so going level by level would take 16 s.
		var steps []node
		for chain := range 4 {
			for depth := range 4 {
				took := time.Second
				if depth == chain {
					took *= 4
				}
				step := external(fmt.Sprintf("S%d%d", chain, depth), taking(took))
				if depth > 0 {
					step.After(steps[len(steps)-1])
				}
				steps = append(steps, step)
			}
		}
		f, start := newFixture(t, steps...), time.Now()
		require.True(t, f.reconcile().Proceed())
		assert.Equal(t, 7*time.Second, time.Since(start))
	})
}

func TestConcurrencyIsBounded(t *testing.T) {
	for limit, want := range map[int]time.Duration{0: 3 * time.Second, 1: 40 * time.Second, 10: 4 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var steps []node
			for i := range 40 {
				steps = append(steps, external(fmt.Sprint("S", i), taking(time.Second)))
			}
			f, start := newFixture(t), time.Now()
			var err error
			f.flow, err = dependent.NewWorkflow(waitfor.NewForClient(f.client, "app"), dependent.Config{Name: flowName, Concurrency: limit}, steps...)
			require.NoError(t, err)
			require.True(t, f.reconcile().Proceed())
			assert.Equal(t, want, time.Since(start))
		})
	}
}

type panicking struct{}

func (panicking) Evaluate(client.Object) condition.Verdict { panic("boom") }
func (panicking) String() string                           { return "panicking" }

func TestPanicIsItsStepsError(t *testing.T) {
	boom := func(context.Context, *App) (bool, error) { panic("boom") }
	for name, step := range map[string]node{
		"Ensure":      external("Bad", resource{ensure: func(context.Context) (string, condition.Verdict, error) { panic("boom") }}),
		"Delete":      external("Bad", resource{delete: func(context.Context) (condition.Verdict, error) { panic("boom") }}).IncludeWhen(always(false)),
		"desired":     dependent.Object("Bad", &corev1.Secret{}, func(context.Context, *App) (*corev1.Secret, error) { panic("boom") }),
		"IncludeWhen": external("Bad", resource{}).IncludeWhen(boom),
		"ActiveWhen":  external("Bad", resource{}).ActiveWhen(boom),
		"ReadyWhen":   configMap("Bad", "bad").ReadyWhen(panicking{}),
	} {
		t.Run(name, func(t *testing.T) {
			report := newFixture(t, step, external("Good", resource{})).reconcile()
			assert.Equal(t, map[string]dependent.StepState{"Bad": dependent.StepErrored, "Good": dependent.StepReady}, states(report))
			_, err := report.Result()
			assert.ErrorContains(t, err, "boom")
			assert.ErrorContains(t, err, "Bad")
		})
	}
}

func TestSummaryFollowsTheSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		verdict := pending
		first := external("First", answering(&verdict)).Timeout(time.Minute, waitfor.Fail())
		f := newFixture(t, first, external("Second", resource{}).After(first))
		check := func(ready, reconciling, stalled, second string, wantErr error) {
			t.Helper()
			_, err := f.reconcile().Result()
			assert.ErrorIs(t, err, wantErr)
			assert.Equal(t, []string{ready, reconciling, stalled, second}, []string{f.says("Ready"), f.says("Reconciling"), f.says("Stalled"), f.says("Second")})
			assert.Equal(t, f.app.Generation, f.app.Status.ObservedGeneration)
		}
		check("False/Waiting", "True/Waiting", "", "False/Blocked", nil)
		time.Sleep(time.Minute)
		check("False/TimedOut", "", "True/TimedOut", "False/Blocked", waitfor.ErrTimedOut)
		f.edit(func(app *App) { app.Spec.Value = "again" })
		check("False/Waiting", "True/Waiting", "", "False/Blocked", nil)
		verdict = condition.Verdict{State: condition.Failed}
		check("False/Failed", "", "True/Failed", "False/Blocked", waitfor.ErrFailed)
		verdict = met
		check("True/Met", "", "", "True/Met", nil)
	})
}

func TestTerminalErrorStallsTheOwner(t *testing.T) {
	f := newFixture(t, dependent.Object("Config", &corev1.Secret{}, func(context.Context, *App) (*corev1.Secret, error) {
		return nil, reconcile.TerminalError(errors.New("bad spec"))
	}))
	_, err := f.reconcile().Result()
	assert.ErrorIs(t, err, reconcile.TerminalError(nil))
	assert.Equal(t, "True/Failed", f.says("Stalled"))
}

func TestTerminalErrorThatTheModeRetriesDoesNotStallTheOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refusing := resource{ensure: func(context.Context) (string, condition.Verdict, error) {
			return "", pending, reconcile.TerminalError(errors.New("bad spec"))
		}}
		f := newFixture(t, external("Database", refusing).Mode(waitfor.Reschedule(reschedule.Every(time.Minute))).Timeout(time.Hour, waitfor.Fail()))
		f.reconcile()
		attempted := f.app.ResourceVersion
		assert.Empty(t, f.says("Stalled"))
		f.reconcile()
		assert.Equal(t, attempted, f.app.ResourceVersion, "an early pass writes nothing")
	})
}

func TestWorkflowThatWasNeverBuiltSaysSo(t *testing.T) {
	for _, flow := range []*dependent.Workflow[*App]{nil, {}} {
		report := flow.Reconcile(t.Context(), newFixture(t).app)
		_, err := report.Result()
		assert.ErrorContains(t, err, "NewWorkflow")
		assert.False(t, report.Proceed())
		assert.Equal(t, "flowchart TD\n", flow.Mermaid())
	}
}

func TestDeadlineRunsOnWhileDesiredFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failure error
		f := newFixture(t, dependent.Object("Config", &corev1.ConfigMap{}, func(context.Context, *App) (*corev1.ConfigMap, error) {
			return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "config"}}, failure
		}).ReadyWhen(condition.Field(".data.never")).Timeout(time.Minute, waitfor.Fail()))
		f.reconcile()
		time.Sleep(40 * time.Second)
		failure = errors.New("down")
		assert.Equal(t, dependent.StepErrored, states(f.reconcile())["Config"])
		time.Sleep(20 * time.Second)
		assert.Equal(t, dependent.StepTimedOut, states(f.reconcile())["Config"])
	})
}

func TestReleaseOutlastsBeingBlockedButNotItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		verdict := met
		first := gate("First", &verdict)
		f := newFixture(t, first, gate("Optional", &pending).After(first).Timeout(time.Minute, waitfor.Proceed()))
		optionalAfter := func(v condition.Verdict) dependent.StepState {
			verdict = v
			return states(f.reconcile())["Optional"]
		}
		f.reconcile()
		time.Sleep(time.Minute)
		require.Equal(t, dependent.StepReleased, optionalAfter(met))
		require.Equal(t, dependent.StepBlocked, optionalAfter(pending))
		require.Equal(t, dependent.StepBlocked, optionalAfter(pending))
		assert.Equal(t, dependent.StepReleased, optionalAfter(met))

		f.edit(func(app *App) { app.Spec.Value = "new" })
		require.Equal(t, dependent.StepBlocked, optionalAfter(pending))
		assert.Equal(t, dependent.StepWaiting, optionalAfter(met))
	})
}

func TestModePacesEnsure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		step := external("Database", counting(pending)).Mode(waitfor.Reschedule(reschedule.Every(time.Minute))).Timeout(time.Hour, waitfor.Fail())
		f := newFixture(t, step)
		f.reconcile()
		time.Sleep(20 * time.Second)
		report := f.reconcile()
		result, err := report.Result()
		require.NoError(t, err)
		assert.Equal(t, 40*time.Second, result.RequeueAfter)
		assert.Equal(t, "call 1", valueFrom(t, step, report))
		time.Sleep(result.RequeueAfter)
		assert.Equal(t, "call 2", valueFrom(t, step, f.reconcile()))
	})
}

func TestDeletionHasItsOwnDeadlineAndIsNeverSkipped(t *testing.T) {
	for name, policy := range map[string]waitfor.Policy{"Fail": waitfor.Fail(), "Proceed": waitfor.Proceed(), "GiveUp": waitfor.GiveUp()} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gone := pending
				first := configMap("First", "first")
				r := answering(&pending)
				r.delete = func(context.Context) (condition.Verdict, error) { return gone, nil }
				f := newFixture(t, first, external("Second", r).After(first).Timeout(time.Minute, policy))
				f.reconcile()
				time.Sleep(time.Hour)
				f.deleteOwner()

				assert.Equal(t, dependent.StepDeleting, states(f.reconcile())["Second"])
				assert.Equal(t, "False/Deleting", f.says("Ready"))
				time.Sleep(time.Minute)
				report := f.reconcile()
				assert.Equal(t, map[string]dependent.StepState{"First": dependent.StepBlocked, "Second": dependent.StepTimedOut}, states(report))
				assert.False(t, report.Proceed())
				assert.True(t, f.has(&corev1.ConfigMap{}, "first"))

				gone = met
				f.reconcile()
				assert.False(t, f.has(&App{}, "web"))
			})
		})
	}
}

// Each write wakes the owner, so one in every pass would never end.
func TestFlakyResourceDoesNotRewriteTheStatusInEveryPass(t *testing.T) {
	for _, included := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			calls := 0
			flaky := func(context.Context) (condition.Verdict, error) {
				if calls++; calls%2 == 0 {
					return pending, errors.New("down")
				}
				return pending, nil
			}
			f := newFixture(t, external("Flaky", resource{delete: flaky, ensure: func(ctx context.Context) (string, condition.Verdict, error) {
				verdict, err := flaky(ctx)
				return "", verdict, err
			}}).IncludeWhen(always(included)))
			versions := map[string]bool{}
			for range 40 {
				f.reconcile()
				versions[f.app.ResourceVersion] = true
			}
			assert.Equal(t, 40, calls)
			assert.Less(t, len(versions), 10, "included: %t", included)
		})
	}
}

func TestExcludedResourceIsDeletedOnceAndComesBack(t *testing.T) {
	var deletes atomic.Int32
	r := counting(met)
	r.delete = func(context.Context) (condition.Verdict, error) {
		deletes.Add(1)
		return met, nil
	}
	on := true
	step := external("Cache", r).Remember(time.Hour).IncludeWhen(func(context.Context, *App) (bool, error) { return on, nil })
	f := newFixture(t, step)
	f.reconcile()
	on = false
	f.reconcile()
	assert.True(t, f.reconcile().Proceed())
	assert.EqualValues(t, 1, deletes.Load())
	assert.Empty(t, f.says("Cache"))
	on = true
	assert.Equal(t, "call 2", valueFrom(t, step, f.reconcile()), "what was deleted is not remembered as ready")
}

func TestFinalizerIsSavedFirstAndOnlyIfNeeded(t *testing.T) {
	var f *fixture
	var saved App
	f = newFixture(t, external("A", resource{ensure: func(context.Context) (string, condition.Verdict, error) {
		f.has(&saved, "web")
		return "", met, nil
	}}))
	assert.True(t, f.reconcile().Proceed())
	assert.Equal(t, []string{flowName}, saved.Finalizers)
	assert.NoError(t, f.client.Update(t.Context(), f.app), "the caller's copy is current")

	f = newFixture(t, gate("A", &met), configMap("B", "b").Cleanup(dependent.GarbageCollect), configMap("C", "c").Cleanup(dependent.Retain))
	assert.True(t, f.reconcile().Proceed())
	assert.Empty(t, f.app.Finalizers)
}

func TestWholeLifeWithABareFakeClient(t *testing.T) {
	role := dependent.Object("Role", &rbacv1.ClusterRole{}, returning(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "reader"}}))
	app := &App{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}} // No UID, no generation.
	f := &fixture{t: t, app: app, client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(app).WithStatusSubresource(app).Build()}
	f.restart(role, configMap("Config", "config").After(role))
	getRole := func() error {
		return f.client.Get(t.Context(), client.ObjectKey{Name: "reader"}, &rbacv1.ClusterRole{})
	}

	report := f.reconcile()
	require.True(t, report.Proceed(), "%s", report)
	require.NoError(t, getRole())
	config := &corev1.ConfigMap{}
	f.edit(func(app *App) { app.Spec.Value = "two" })
	f.reconcile()
	require.True(t, f.has(config, "config"))
	assert.Equal(t, "two", config.Data["value"])

	config.Data["value"] = "drift"
	require.NoError(t, f.client.Update(t.Context(), config))
	f.reconcile()
	require.True(t, f.has(config, "config"))
	assert.Equal(t, "two", config.Data["value"])

	f.deleteOwner()
	report = f.reconcile()
	_, err := report.Result()
	require.NoError(t, err)
	assert.True(t, report.Proceed(), "the workflow is done with an owner that is gone")
	assert.Error(t, getRole())
	assert.False(t, f.has(config, "config"))
	assert.False(t, f.has(&App{}, "web"))
	assert.Zero(t, dependent.RememberedOwners(f.flow))
}

func TestExcludedStepsWaitForAFollowerBeyondAStepThatDeletesNothing(t *testing.T) {
	verdict := met
	cert := configMap("Cert", "cert").IncludeWhen(func(_ context.Context, app *App) (bool, error) { return app.Spec.Value == "", nil })
	issued, turn := gate("Issued", &met).Requires(cert), gate("Turn", &verdict)
	f := newFixture(t, cert, issued, turn, configMap("Store", "store").AfterIfIncluded(issued).After(turn))
	require.True(t, f.reconcile().Proceed())
	assert.Contains(t, f.flow.Mermaid(), "s1 -.-> s3")

	verdict = pending
	f.edit(func(app *App) { app.Spec.Value = "off" })
	assert.Equal(t, dependent.StepBlocked, states(f.reconcile())["Cert"])
	assert.True(t, f.has(&corev1.ConfigMap{}, "cert"))
	verdict = met
	require.True(t, f.reconcile().Proceed())
	assert.False(t, f.has(&corev1.ConfigMap{}, "cert"))

	verdict = pending
	assert.Equal(t, dependent.StepExcluded, states(f.reconcile())["Cert"], "what is gone is not blocked")
	assert.Empty(t, f.says("Cert"))
}

func TestOnDeleteIsSkippedWithAStepThatItRequires(t *testing.T) {
	store := configMap("Store", "store").IncludeWhen(always(false))
	f := newFixture(t, store, dependent.OnDelete("Backup", returning(pending), waitfor.Await()).Requires(store))
	require.True(t, f.reconcile().Proceed())
	f.deleteOwner()
	assert.True(t, f.reconcile().Proceed())
}

func TestPanicInOnReportIsThePassesError(t *testing.T) {
	f := newFixture(t, configMap("Config", "config"))
	f.flow.OnReport(func(*App, dependent.Report) { panic("boom") })
	_, err := f.reconcile().Result()
	assert.ErrorContains(t, err, "OnReport: panic: boom")
	assert.Equal(t, "True/Met", f.says("Config"))
}
