package workflows

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// In these tests an owner is deleted while its operator is down. Only one ConfigMap can tell
// whether that was with the Orphan policy, and at first the operator cannot look at it.

var configMapLists = testbed.Match{Verb: "list", Resource: "configmaps"}

// orphanWhileDown does what the garbage collector does for --cascade=orphan.
func (o *operator) orphanWhileDown(app *App, config *corev1.ConfigMap) {
	o.t.Helper()
	o.Stop()
	remove(o.t, app)
	patch(o.t, config, `{"metadata":{"ownerReferences":null}}`)
}

func TestOrphaningIsSeenWhenAListIsForbiddenOnce(t *testing.T) {
	o := newOperator(t)
	config := configMapAt(o.ns, "config")
	app := o.start(configStep("Config", config)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.orphanWhileDown(app, config)

	o.prepare(configStep("Config", config))
	o.Requests.Intercept(configMapLists, testbed.Times(1, testbed.Fail(403)))
	o.Run()
	awaitGone(t, app)
	intact(t, config)
}

func TestNothingIsDeletedWhileAStepCannotBeExamined(t *testing.T) {
	t.Parallel()
	for _, cause := range []string{"injected", "ActiveWhen: no answer"} {
		t.Run(cause, func(t *testing.T) {
			o := newOperator(t)
			var activeWhenFails atomic.Bool
			config, db := configMapAt(o.ns, "config"), &database{}
			step := configStep("Config", config).ActiveWhen(func(context.Context, *App) (bool, error) {
				if activeWhenFails.Load() {
					return false, errors.New("no answer")
				}
				return true, nil
			})
			app := o.start(step, db.step().Requires(step)).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			o.orphanWhileDown(app, config)

			o.prepare(step, db.step().Requires(step))
			mend := func() { activeWhenFails.Store(false) }
			if cause == "injected" {
				mend = o.Requests.Intercept(configMapLists, testbed.Fail(403))
			} else {
				activeWhenFails.Store(true)
			}
			o.Run()
			assert.Regexp(t, "Orphan policy.*step Config.*"+cause, awaitReason(t, app, "Ready", "Deleting"))
			assert.Contains(t, awaitReason(t, app, "Database", waitfor.ReasonCheckFailed), cause)
			assert.True(t, db.exists.Load())
			mend()
			awaitGone(t, app)
			intact(t, config)
			assert.True(t, db.exists.Load())
		})
	}
}

func TestOnDeleteIsNotGivenUpWhileAStepCannotBeExamined(t *testing.T) {
	o := newOperator(t)
	clock, config := o.useFakeClock(), configMapAt(o.ns, "config")
	var backup action
	backup.done.Store(true)
	step := configStep("Config", config)
	steps := []node{step, dependent.OnDelete("Backup", backup.run, waitfor.Await()).After(step).Timeout(time.Hour, waitfor.Proceed())}
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.Stop()
	remove(t, app)

	o.prepare(steps...)
	mend := o.Requests.Intercept(configMapLists, testbed.Fail(403))
	o.Run()
	assert.Contains(t, awaitReason(t, app, "Backup", "Blocked"), "grant the operator get, list and watch on ConfigMap")
	assert.Contains(t, awaitReason(t, app, "Ready", "Deleting"), "grant the operator get, list and watch on ConfigMap")
	clock.Step(2 * time.Hour)
	o.poke(app)
	assert.Zero(t, backup.calls.Load())
	mend()
	clock.Step(time.Minute)
	awaitGone(t, app)
	assert.EqualValues(t, 1, backup.calls.Load())
	absent(t, config)
}
