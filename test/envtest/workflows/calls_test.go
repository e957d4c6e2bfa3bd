package workflows

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// These tests are about when the author's functions are called, and how long they may take.

// funcResource is an external resource whose methods a test gives.
type funcResource struct {
	ensure, remove func(context.Context, *App) (condition.Verdict, error)
}

func (r funcResource) Ensure(ctx context.Context, app *App) (string, condition.Verdict, error) {
	verdict, err := r.ensure(ctx, app)
	return "", verdict, err
}

func (r funcResource) Delete(ctx context.Context, app *App) (condition.Verdict, error) {
	return r.remove(ctx, app)
}

var eachMinute = waitfor.Reschedule(reschedule.Every(time.Minute))

func TestAStepThatSavesSomethingNewInEachCallDoesNotSpin(t *testing.T) {
	t.Parallel()
	for title, c := range map[string]struct {
		mode    waitfor.Mode
		verdict condition.Verdict
		reason  string
		// pace is when the next call is due.
		pace time.Duration
	}{
		"ready":               {eachMinute, met, "Met", 10 * time.Minute},
		"failed":              {eachMinute, condition.Verdict{State: condition.Failed}, "Failed", 2 * time.Minute},
		"timed out":           {eachMinute, pending, "TimedOut", 2 * time.Minute},
		"waiting under Await": {waitfor.Await(), pending, "Waiting", 30 * time.Second},
	} {
		t.Run(title, func(t *testing.T) {
			o := newOperator(t)
			clock := o.useFakeClock()
			var calls atomic.Int32
			ensure := func(ctx context.Context, _ *App) (condition.Verdict, error) {
				note := fmt.Sprint("call ", calls.Add(1))
				return c.verdict, dependent.SaveStatus(ctx, func(app *App) { app.Status.Note = note })
			}
			app := o.start(dependent.External("Database", funcResource{ensure: ensure}, c.mode).
				Timeout(time.Hour, waitfor.RequeueAfter(2*time.Minute))).create(ownerv1.OwnerSpec{})
			if c.reason == "TimedOut" {
				awaitReason(t, app, "Database", "Waiting")
				clock.Step(time.Hour + time.Second)
			}
			awaitReason(t, app, "Database", c.reason)
			testbed.Eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, calls.Load(), int32(5)) })
			o.awaitIdle()
			settled := calls.Load()
			assert.LessOrEqual(t, settled, int32(7))

			clock.Step(c.pace + time.Second)
			testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, calls.Load(), settled) })
			o.awaitIdle()
			assert.Equal(t, settled+1, calls.Load())
		})
	}
}

func TestACallAfterTheTimeoutHasAsLongAsBefore(t *testing.T) {
	o := newOperator(t)
	clock := o.useFakeClock()
	var ofEnsure, ofDo, ofReleasedDo atomic.Int64
	noteLimit := func(limit *atomic.Int64) func(context.Context, *App) (condition.Verdict, error) {
		return func(ctx context.Context, _ *App) (condition.Verdict, error) {
			deadline, _ := ctx.Deadline()
			limit.Store(int64(time.Until(deadline)))
			return pending, errors.New("the cloud is down")
		}
	}
	keepTrying := waitfor.RequeueAfter(time.Minute)
	app := o.start(
		dependent.External("Database", funcResource{ensure: noteLimit(&ofEnsure)}, eachMinute).
			Timeout(time.Hour, keepTrying).CheckTimeout(5*time.Minute),
		dependent.Do("Import", noteLimit(&ofDo), eachMinute).Timeout(time.Hour, keepTrying),
		dependent.Do("Announce", noteLimit(&ofReleasedDo), eachMinute).Timeout(time.Hour, waitfor.Proceed()),
	).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Database", "CheckFailed")
	clock.Step(61 * time.Minute)
	awaitReason(t, app, "Database", "TimedOut")
	o.poke(app)
	for want, got := range map[time.Duration]*atomic.Int64{5 * time.Minute: &ofEnsure, time.Hour: &ofDo, 30 * time.Second: &ofReleasedDo} {
		assert.InDelta(t, want.Seconds(), time.Duration(got.Load()).Seconds(), 15)
	}
}

func hang[T any](ctx context.Context, _ *App) (T, error) { //nolint:unparam // The steps fix the signature.
	<-ctx.Done()
	return *new(T), ctx.Err()
}

func TestCheckTimeoutEndsEachFunctionOfAStep(t *testing.T) {
	t.Parallel()
	const limit = 200 * time.Millisecond
	for title, step := range map[string]node{
		"Computed":    dependent.Computed("Step", hang[string]).CheckTimeout(limit),
		"desired":     dependent.Object("Step", &corev1.ConfigMap{}, hang[*corev1.ConfigMap]).CheckTimeout(limit),
		"IncludeWhen": newService("").step("Step").IncludeWhen(hang[bool]).CheckTimeout(limit),
	} {
		t.Run(title, func(t *testing.T) {
			app := newOperator(t).start(step).create(ownerv1.OwnerSpec{})
			assert.Contains(t, awaitReason(t, app, "Step", "CheckFailed"), "CheckTimeout of 200ms")
		})
	}
}

func TestAComputedValueMayKeepItsContext(t *testing.T) {
	o, db := newOperator(t), newService("")
	session := dependent.Computed("Session", func(ctx context.Context, _ *App) (func() error, error) { return ctx.Err, nil })
	db.needs = func(ctx context.Context) (string, error) {
		use, err := session.Value(ctx)
		if err != nil {
			return "", err
		}
		return "", use()
	}
	awaitReady(t, o.start(session, db.step("Database").After(session)).create(ownerv1.OwnerSpec{}))
}

func TestAStepWithOnceThatIsSwitchedOnDuringItsDeleteIsCreatedAgain(t *testing.T) {
	o := newOperator(t)
	var exists, wasDeleted atomic.Bool
	db := funcResource{
		ensure: func(context.Context, *App) (condition.Verdict, error) {
			exists.Store(true)
			return met, nil
		},
		remove: func(_ context.Context, app *App) (condition.Verdict, error) {
			exists.Store(false)
			patch(t, app.DeepCopy(), turnOn)
			wasDeleted.Store(true)
			return met, nil
		},
	}
	app := o.start(dependent.External("Database", db, waitfor.Await()).IncludeWhen(isOn).Once().
		Key(func(*App) string { return "one" })).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	patch(t, app, turnOff)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.True(c, wasDeleted.Load()) })
	awaitReady(t, get(t, app))
	assert.True(t, exists.Load())
}
