package workflows

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func TestForegroundDeletionTakesTheBackupFirst(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	data, backup := dataStep(""), &action{}
	steps := []node{data, dependent.OnDelete("Backup", backup.run, waitfor.Await()).After(data)}
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	claim := get(t, claimAt(o.ns, "data"))

	remove(t, app, client.PropagationPolicy(metav1.DeletePropagationForeground))
	awaitReason(t, app, "Backup", "Waiting")
	awaitCollector(t, app)
	unreplaced(t, claim)

	assert.Empty(t, claim.OwnerReferences)
	o.Stop()
	backup.done.Store(true)
	backup.calls.Store(0)
	o.start(steps...)
	awaitGone(t, app, claim)
	assert.Positive(t, backup.calls.Load())
}

// awaitCollector returns once the garbage collector has done its part of the owner's deletion.
func awaitCollector(t *testing.T, app *App) {
	t.Helper()
	await(t, app, func(c *assert.CollectT, app *App) { assert.Equal(c, []string{flowName}, app.Finalizers) })
}

func TestBackupIsNotGivenUpWhileItsIncludeWhenFails(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	clock, data, backup := o.useFakeClock(), dataStep(""), &action{}
	backup.done.Store(true)
	var fails atomic.Bool
	app := o.start(data, dependent.OnDelete("Backup", backup.run, waitfor.Await()).After(data).Timeout(time.Minute, waitfor.Proceed()).
		IncludeWhen(func(context.Context, *App) (bool, error) {
			if fails.Load() {
				return false, errors.New("the policy cannot be read")
			}
			return true, nil
		})).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	claim := get(t, claimAt(o.ns, "data"))

	fails.Store(true)
	remove(t, app)
	await(t, app, func(c *assert.CollectT, app *App) {
		assert.Regexp(c, "the policy cannot be read", app.Status.Conditions)
	})
	clock.Step(time.Hour)
	o.poke(app)
	unreplaced(t, claim)

	fails.Store(false)
	awaitGone(t, app, claim)
	assert.Positive(t, backup.calls.Load())
	assert.Empty(t, o.events(t, "GivenUp"))
}

func TestBackupThatIsGivenUpLeavesTheData(t *testing.T) {
	o := newOperator(t)
	data, config := dataStep(""), configStep("Config", configMapAt("", "config"))
	backup := dependent.OnDelete("Backup", (&action{}).run, waitfor.Await()).After(data, config).Timeout(time.Second, waitfor.Proceed())
	app := o.start(data, config, backup).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	claim := get(t, claimAt(o.ns, "data"))

	remove(t, app)
	awaitGone(t, app, configMapAt(o.ns, "config"))
	o.announces("GivenUp", "Backup")
	o.announces("LeftInPlace", "PersistentVolumeClaim.*data")
	unreplaced(t, claim)
	assert.False(t, metav1.IsControlledBy(get(t, claim), app), "the garbage collector would delete it")
}

func TestObjectBeforeABackupCanStillBeDeletedInTheForeground(t *testing.T) {
	testbed.RequireWorkloads(t)
	o, backup := newOperator(t), &action{}
	backup.done.Store(true)
	web := webStep().DeleteInForeground()
	app := o.start(web, dependent.OnDelete("Backup", backup.run, waitfor.Await()).After(web)).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReady(t, app)
	remove(t, app, client.PropagationPolicy(metav1.DeletePropagationForeground))
	awaitGone(t, app, webAt(o.ns))
	awaitPodImages(t, o.ns)
}

func TestObjectBeforeABackupIsNamedIfItsOwnerGoesWithNoTeardown(t *testing.T) {
	o, data := newOperator(t), dataStep("")
	app := o.start(data, dependent.OnDelete("Backup", (&action{}).run, waitfor.Await()).After(data)).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	remove(t, app)
	awaitReason(t, app, "Backup", "Waiting")
	patch(t, app, letGo)
	o.announces("LeftInPlace", "Data")
	intact(t, claimAt(o.ns, "data"))
}
