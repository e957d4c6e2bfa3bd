package workflows

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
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

// A service is an external resource whose Ensure answers as the test says.
type service struct {
	mu      sync.Mutex
	value   string
	verdict condition.Verdict
	err     error

	// needs is read by both methods, unless it is nil. got has what it last gave.
	needs            func(context.Context) (string, error)
	got              atomic.Value
	ensures, deletes atomic.Int32
}

func newService(value string) *service { return &service{value: value, verdict: met} }

func (s *service) answer(value string, verdict condition.Verdict, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.value, s.verdict, s.err = value, verdict, err
}

func (s *service) readNeeds(ctx context.Context) error {
	if s.needs == nil {
		return nil
	}
	got, err := s.needs(ctx)
	s.got.Store(got)
	return err
}

func (s *service) Ensure(ctx context.Context, _ *App) (string, condition.Verdict, error) {
	s.ensures.Add(1)
	err := s.readNeeds(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.value, s.verdict, errors.Join(s.err, err)
}

func (s *service) Delete(ctx context.Context, _ *App) (condition.Verdict, error) {
	defer s.deletes.Add(1)
	return met, s.readNeeds(ctx)
}

// step is checked once a minute until it is ready.
func (s *service) step(name string) *dependent.Step[*App, string] {
	return dependent.External(name, s, waitfor.Reschedule(reschedule.Every(time.Minute))).
		Timeout(time.Hour, waitfor.RequeueAfter(time.Minute))
}

func addressStep(source *dependent.Step[*App, string]) *dependent.Step[*App, *corev1.ConfigMap] {
	return dependent.Object("Connection", &corev1.ConfigMap{}, func(ctx context.Context, _ *App) (*corev1.ConfigMap, error) {
		value, err := source.Value(ctx)
		return &corev1.ConfigMap{ObjectMeta: named("", "connection"), Data: map[string]string{"value": value}}, err
	}).After(source)
}

func (o *operator) connection() string {
	return get(o.t, configMapAt(o.ns, "connection")).Data["value"]
}

func tokenOf(login *dependent.Step[*App, *corev1.Secret]) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		secret, err := login.Value(ctx)
		if err != nil {
			return "", err
		}
		return string(secret.Data["token"]), nil
	}
}

func TestLostValueIsFetchedAtTheStepsPaceAndOnlyAMetOneCounts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		verdict condition.Verdict
		err     error
		pause   time.Duration
	}{
		"pending":   {pending, nil, time.Minute},
		"failed":    {condition.Verdict{State: condition.Failed}, nil, time.Minute},
		"an error":  {met, errors.New("500"), time.Minute},
		"throttled": {pending, waitfor.RetryAfter(5 * time.Minute), 5 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			o, db := newOperator(t), newService("db.example")
			clock, step := o.useFakeClock(), db.step("Database").Once()
			app := o.start(step, addressStep(step)).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			o.Stop()

			db.answer("", c.verdict, c.err)
			o.start(step, addressStep(step)).poke(app)
			clock.Step(c.pause - time.Second)
			o.poke(app)
			assert.EqualValues(t, 2, db.ensures.Load())
			assert.Equal(t, "db.example", o.connection())
			awaitReason(t, app, "Connection", "CheckFailed")

			db.answer("moved.example", met, nil)
			clock.Step(2 * time.Second)
			awaitReady(t, app)
			assert.Equal(t, "moved.example", o.connection())
		})
	}
}

func TestReleasedStepGivesLaterStepsItsMetValueAndTheReportItsLatest(t *testing.T) {
	o, db := newOperator(t), newService("db.example")
	step := db.step("Database").Timeout(time.Hour, waitfor.Proceed())
	app := o.start(step, addressStep(step)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	db.answer("broken", condition.Verdict{State: condition.Failed}, nil)
	o.poke(app)
	o.poke(app)
	assert.Equal(t, "db.example", o.connection())
	testbed.Eventually(t, func(c *assert.CollectT) {
		latest, _ := step.From(*o.report.Load())
		assert.Equal(c, "broken", latest)
	})
}

func TestReleasedStepThatHasBeenReadyGivesNoOtherValueAfterARestart(t *testing.T) {
	o, db := newOperator(t), newService("db.example")
	step := db.step("Database").Timeout(time.Hour, waitfor.Proceed())
	app := o.start(step, addressStep(step)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	db.answer("", condition.Verdict{State: condition.Failed}, nil)
	for range 2 {
		o.start(step, addressStep(step)).poke(app)
		require.Equal(t, "db.example", o.connection())
		assert.Contains(t, awaitReason(t, app, "Connection", "CheckFailed"), "ready again")
	}
	db.answer("moved.example", met, nil)
	awaitReady(t, patch(t, app, `{"spec":{"count":1}}`))
	assert.Equal(t, "moved.example", o.connection())
}

func TestDriftChecksOfAFleetAreSpreadOut(t *testing.T) {
	o, db := newOperator(t), newService("db.example")
	o.useFakeClock()
	app := o.start(db.step("Database")).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	delays := map[time.Duration]bool{}
	for range 5 {
		o.poke(app)
		result, _ := o.report.Load().Result()
		assert.InDelta(t, 9*time.Minute+30*time.Second, result.RequeueAfter, float64(30*time.Second))
		delays[result.RequeueAfter] = true
	}
	assert.Greater(t, len(delays), 1)
}

func TestDriftIsLookedForByDefaultAndThrottlingLosesNothing(t *testing.T) {
	o, db := newOperator(t), newService("db.example")
	clock, step := o.useFakeClock(), db.step("Database")
	app := o.start(step, addressStep(step)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.awaitIdle()

	db.answer("", condition.Verdict{}, errors.Join(errors.New("429"), waitfor.RetryAfter(time.Minute)))
	before := db.ensures.Load()
	clock.Step(10*time.Minute + time.Second)
	await(t, app, func(c *assert.CollectT, app *App) { assert.Contains(c, asJSON(t, app.Status), "throttled=") })
	o.poke(app)
	assert.Equal(t, before+1, db.ensures.Load())
	assert.True(t, o.report.Load().Met())
	assert.Equal(t, "db.example", o.connection())

	db.answer("", pending, nil)
	clock.Step(2 * time.Minute)
	awaitReason(t, app, "Database", "Waiting")
}

func TestRememberedStepIsCheckedAgainWhenAValueThatItReadChanges(t *testing.T) {
	o, network, db := newOperator(t), newService("net-1"), newService("db.example")
	first, login := network.step("Network"), secretStep()
	db.needs = first.Value
	var probedWith atomic.Value
	probe := dependent.Wait("Reachable", func(ctx context.Context, _ *App) (struct{}, waitfor.Subject, error) {
		token, err := tokenOf(login)(ctx)
		return struct{}{}, waitfor.Probe("ping", func(context.Context) (condition.Verdict, error) {
			probedWith.Store(token)
			return met, nil
		}), err
	}).After(login).Remember(time.Hour)
	secret := create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
	app := o.start(first, login, probe, db.step("Database").After(first, login).Remember(time.Hour)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)

	patch(t, secret, `{"stringData":{"token":"new"}}`)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, "new", probedWith.Load()) })
	o.poke(app)
	assert.EqualValues(t, 1, db.ensures.Load(), "it has not read the Secret")

	network.answer("net-2", met, nil)
	o.poke(app)
	o.poke(app)
	assert.Equal(t, "net-2", db.got.Load())
	assert.EqualValues(t, 2, db.ensures.Load())
}

func TestCallThatNeverAnswersEndsAtItsCheckTimeout(t *testing.T) {
	o, db := newOperator(t), newService("")
	var limit atomic.Int64
	db.needs = func(ctx context.Context) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	}
	byDefault := newService("")
	byDefault.needs = func(ctx context.Context) (string, error) {
		deadline, _ := ctx.Deadline()
		limit.Store(int64(time.Until(deadline)))
		return "", nil
	}
	app := o.start(db.step("Database").CheckTimeout(100*time.Millisecond), byDefault.step("Other")).create(ownerv1.OwnerSpec{})
	assert.Contains(t, awaitReason(t, app, "Database", "CheckFailed"), "CheckTimeout of 100ms")
	assert.InDelta(t, time.Minute, limit.Swap(0), float64(30*time.Second), "Ensure")
	remove(t, app)
	awaitReason(t, app, "Other", "Deleted")
	assert.InDelta(t, time.Minute, limit.Load(), float64(30*time.Second), "Delete")
	assert.Contains(t, awaitReason(t, app, "Database", "CheckFailed"), "CheckTimeout of 100ms")
}

func TestTeardownGivesEarlierStepsValues(t *testing.T) {
	t.Parallel()
	for _, situation := range []string{"after a restart", "once the Secret has gone", "when it is switched off"} {
		t.Run(situation, func(t *testing.T) {
			o, db, login := newOperator(t), newService(""), secretStep()
			config := configStep("Config", configMapAt("", "config"))
			db.needs = func(ctx context.Context) (string, error) {
				token, err := tokenOf(login)(ctx)
				stored, configErr := config.Value(ctx)
				if configErr != nil {
					return "", configErr
				}
				return token + " " + stored.Data["value"], err
			}
			database := db.step("Database").After(login).Requires(config.IncludeWhen(isOn))
			secret := create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login"), StringData: map[string]string{"token": "t"}})
			app := o.start(login, config, database).create(ownerv1.OwnerSpec{Value: "v"})
			awaitReady(t, app)
			switch situation {
			case "after a restart":
				o.Stop()
				remove(t, app)
				o.start(login, config, database)
			case "once the Secret has gone":
				remove(t, secret)
				awaitReason(t, app, "Database", "Blocked")
				remove(t, app)
			default:
				patch(t, app, `{"spec":{"target":"off"}}`)
			}
			awaitGone(t, configMapAt(o.ns, "config"))
			assert.EqualValues(t, 1, db.deletes.Load())
			assert.Equal(t, "t v", db.got.Load())
		})
	}
}

func TestDeleteGetsNoValueFromACheckThatWasNotMet(t *testing.T) {
	o, network, db := newOperator(t), newService("net-1"), newService("")
	first := network.step("Network")
	db.needs = first.Value
	steps := []node{first, db.step("Database").After(first)}
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.Stop()
	network.answer("", pending, nil)
	o.start(steps...)
	awaitReason(t, app, "Network", "Waiting")
	remove(t, app)
	assert.Contains(t, awaitReason(t, app, "Database", "CheckFailed"), `"Network" has no value`)
}

func TestOnDeleteGetsEarlierStepsValues(t *testing.T) {
	t.Parallel()
	for want, isRestarted := range map[string]bool{"t v db.example": false, "t v no value": true} {
		t.Run(want, func(t *testing.T) {
			o, login, db := newOperator(t), secretStep(), newService("db.example").step("Database")
			value := dependent.Computed("Value", func(_ context.Context, app *App) (string, error) { return app.Spec.Value, nil })
			var got atomic.Value
			backup := dependent.OnDelete("Backup", func(ctx context.Context, _ *App) (condition.Verdict, error) {
				token, tokenErr := tokenOf(login)(ctx)
				computed, computedErr := value.Value(ctx)
				address, err := db.Value(ctx)
				if errors.Is(err, dependent.ErrNoValue) {
					address = "no value"
				}
				got.Store(token + " " + computed + " " + address)
				return met, errors.Join(tokenErr, computedErr)
			}, waitfor.Await()).After(login, value, db)
			create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login"), StringData: map[string]string{"token": "t"}})
			app := o.start(login, value, db, backup).create(ownerv1.OwnerSpec{Value: "v"})
			awaitReady(t, app)
			if isRestarted {
				o.Stop()
			}
			remove(t, app)
			if isRestarted {
				o.start(login, value, db, backup)
			}
			awaitGone(t, app)
			assert.Equal(t, want, got.Load())
		})
	}
}

func TestAForegroundDeletionLeavesTeardownTheValuesOfCollectedObjects(t *testing.T) {
	t.Parallel()
	testbed.RequireWorkloads(t)
	for _, value := range []string{"keep", "delete"} {
		t.Run(value, func(t *testing.T) {
			o, db := newOperator(t), newService("")
			config := configStep("Config", configMapAt("", "config"))
			db.needs = func(ctx context.Context) (string, error) {
				stored, err := config.Value(ctx)
				if err != nil {
					return "", err
				}
				return stored.Data["value"], nil
			}
			var busy sync.Mutex
			o.beforePass = func() { busy.Lock(); defer busy.Unlock() }
			app := o.start(config, db.step("Database").After(config).RetainWhen(func(ctx context.Context, _ *App) (bool, error) {
				got, err := db.needs(ctx)
				return got == "keep", err
			})).create(ownerv1.OwnerSpec{Value: value})
			awaitReady(t, app)
			busy.Lock()
			remove(t, app, client.PropagationPolicy(inForeground))
			awaitCollector(t, app)
			busy.Unlock()
			awaitGone(t, app)
			assert.Equal(t, value == "delete", db.deletes.Load() > 0)
		})
	}
}

func TestDeleteIsSkippedOnlyIfEnsureCannotHaveRun(t *testing.T) {
	t.Parallel()
	type setup struct {
		// beforeFirstPass and beforeDeletion are called while the operator is down.
		beforeFirstPass, beforeDeletion func(*testing.T, *App)
		isSkipped                       bool
	}
	nothing := func(*testing.T, *App) {}
	patched := func(mergePatch string) func(*testing.T, *App) {
		return func(t *testing.T, app *App) { patch(t, app, mergePatch) }
	}
	for name, c := range map[string]setup{
		"a new owner": {nothing, nothing, true},
		"a new owner that is edited before its first pass": {patched(`{"spec":{"count":1}}`), nothing, true},
		"a step that was switched off":                     {patched(turnOff), nothing, false},
		"a takeover":                                       {func(*testing.T, *App) { time.Sleep(time.Second) }, nothing, false},
		"a missing record":                                 {nothing, patched(`{"metadata":{"annotations":null}}`), false},
		"a restore": {patched(`{"metadata":{"annotations":{"` + flowName +
			`.record":"{\"format\":4,\"uid\":\"earlier\",\"unstarted\":[\"Database\"]}"}}}`), nothing, false},
		"a former finalizer": {patched(`{"metadata":{"finalizers":["` + flowName + `"]}}`), nothing, false},
		"a former status": {func(t *testing.T, app *App) {
			app.Status.Note = "id-1"
			require.NoError(t, testbed.Client().Status().Update(t.Context(), app))
		}, nothing, false},
	} {
		t.Run(name, func(t *testing.T) {
			o, db, login := newOperator(t), newService(""), secretStep()
			db.needs = tokenOf(login)
			option := dependent.Computed("Option", func(context.Context, *App) (bool, error) { return true, nil }).IncludeWhen(isOn)
			steps := []node{login, option, db.step("Database").After(login).Requires(option)}
			if name == "a takeover" {
				o.settings.Former = &dependent.Former{}
			}
			app := o.create(ownerv1.OwnerSpec{})
			c.beforeFirstPass(t, app)
			o.start(steps...).poke(app)
			if app.Spec.Target == "off" {
				patch(t, app, turnOn)
				o.poke(app)
			}
			awaitReason(t, app, "Database", "Blocked")
			o.Stop()
			c.beforeDeletion(t, app)
			remove(t, app)
			o.start(steps...)
			if c.isSkipped {
				awaitGone(t, app)
				assert.Zero(t, db.deletes.Load())
			} else {
				assert.Regexp(t, `"Login" has no value: Secret \S+/login`, awaitReason(t, app, "Database", "CheckFailed"))
			}
		})
	}
}

func TestRetainWhenGoesByTheLastSpec(t *testing.T) {
	testbed.RequireWorkloads(t)
	t.Parallel()
	isKept := func(_ context.Context, app *App) (bool, error) {
		if app.Spec.Target == "garbled" {
			return false, errors.New("the policy is garbled")
		}
		return app.Spec.Target == "keep", nil
	}
	for _, c := range []struct{ first, last string }{{"keep", "delete"}, {"delete", "keep"}, {"garbled", "keep"}} {
		t.Run(c.first+", then "+c.last, func(t *testing.T) {
			o, db := newOperator(t), &database{}
			config := configMapAt(o.ns, "config")
			steps := []node{db.step().RetainWhen(isKept), configStep("Config", config).RetainWhen(isKept)}
			app := o.start(steps...).create(ownerv1.OwnerSpec{Target: c.first})
			awaitReady(t, app)
			assert.Empty(t, get(t, config).OwnerReferences)
			assert.Equal(t, c.first == "keep", get(t, config).Annotations[flowName+".retained"] != "")

			o.Stop()
			remove(t, app, client.PropagationPolicy(metav1.DeletePropagationForeground))
			if c.first == "garbled" {
				o.start(steps...)
				assert.Contains(t, awaitReason(t, app, "Config", "CheckFailed"), "the policy is garbled")
				assert.Contains(t, awaitReason(t, app, "Database", "CheckFailed"), "the policy is garbled")
				o.Stop()
			}
			patch(t, app, `{"spec":{"target":"`+c.last+`"}}`)
			o.start(steps...)
			awaitGone(t, app)
			_, exists := fetch(t, config)
			assert.Equal(t, c.last == "keep", exists)
			assert.Equal(t, c.last == "keep", db.exists.Load())
		})
	}
}

func TestRetainWhenIsNotAskedOnceWhatItReadsHasGone(t *testing.T) {
	o, db := newOperator(t), &database{}
	policy := configMapAt(o.ns, "policy")
	first := configStep("Policy", policy)
	app := o.start(first, db.step().After(first).RetainWhen(func(ctx context.Context, _ *App) (bool, error) {
		stored, err := first.Value(ctx)
		return err == nil && stored.Data["value"] == "keep", nil
	})).create(ownerv1.OwnerSpec{Value: "keep"})
	awaitReady(t, app)
	patch(t, policy, `{"metadata":{"finalizers":["example.com/slow"]}}`)
	remove(t, app)
	await(t, policy, func(c *assert.CollectT, stored *corev1.ConfigMap) { assert.NotNil(c, stored.DeletionTimestamp) })
	patch(t, policy, `{"metadata":{"finalizers":null}}`)
	awaitGone(t, app)
	assert.True(t, db.exists.Load())
}

func TestObjectThatReturnsToItsStepLosesTheMarkOfRetention(t *testing.T) {
	o, shard := newOperator(t), configMapAt("", "shard-0")
	shard.Namespace = o.ns
	app := o.start(shardsStep().RetainWhen(isOn)).create(ownerv1.OwnerSpec{Count: 1, Target: "off"})
	awaitReady(t, app)
	awaitReady(t, patch(t, app, `{"spec":{"count":0,"target":"on"}}`))
	assert.Contains(t, get(t, shard).Annotations, flowName+".retained")
	awaitReady(t, patch(t, app, `{"spec":{"count":1,"target":"off"}}`))
	assert.NotContains(t, get(t, shard).Annotations, flowName+".retained")
	o.settle(app)
}
