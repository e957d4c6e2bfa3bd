package workflows

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func TestSettledWorkflowMakesNoRequest(t *testing.T) {
	t.Parallel()
	testbed.RequireWorkloads(t)
	for name, adjust := range managedFieldsSettings {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			o.adjust = append(o.adjust, adjust)
			app := o.start(everyForm()...).create(everyFormSpec)
			awaitReady(t, app)
			service := get(t, &corev1.Service{ObjectMeta: named(o.ns, "web")})
			o.sees(service)
			o.settle(app)

			t.Log("A change to an object's status costs nothing.")
			seen := metav1.Condition{Type: "Seen", Status: metav1.ConditionTrue, Reason: "Seen"}
			meta.SetStatusCondition(&service.Status.Conditions, seen)
			require.NoError(t, testbed.Client().Status().Update(t.Context(), service))
			o.sees(service)
			o.poke(app)
			o.Requests.AssertAtMost(t, 0, anyRequest)

			t.Log("The fields of others cost no apply, and neither does a restart.")
			o.addOthersFields()
			o.poke(app)
			o.Requests.AssertAtMost(t, 0, applies)
			awaitReady(t, app)
			o.start(everyForm()...).poke(app)
			o.Requests.AssertAtMost(t, 0, applies)
			o.Requests.AssertAtMost(t, 0, testbed.Match{Verb: testbed.Write, Resource: "owners"})
			o.settle(app)
		})
	}
}

func TestRequestsGrowWithWhatChanges(t *testing.T) {
	const count = 60
	o := newOperator(t)
	o.settings.Concurrency = 4
	app := o.start(shardsStep()).create(ownerv1.OwnerSpec{Count: count})
	assert.Contains(t, awaitReason(t, app, "Shards", "Met"), "60 of 60 ready")
	o.poke(app)
	o.Requests.AssertAtMost(t, count, applies)
	o.settle(app)

	shard := patch(t, configMapAt(o.ns, "shard-7"), `{"metadata":{"labels":null}}`)
	await(t, shard, func(c *assert.CollectT, cm *corev1.ConfigMap) { assert.Len(c, cm.Labels, 2) })
	awaitReady(t, patch(t, app, `{"spec":{"count":61}}`))
	o.poke(app)
	o.Requests.AssertAtMost(t, 2, applies)
	o.Requests.AssertAtMost(t, 0, testbed.Match{Verb: "list"})
}

func TestEachObjectCostsOneApplyAndOneDeletion(t *testing.T) {
	o := newOperator(t)
	create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login"), StringData: map[string]string{"password": "p"}})
	db, login, source := new(database).step(), secretStep(), configStep("Source", configMapAt("", "source"))
	const objects = 4
	app := o.start(db, login, source,
		copyOf("external", db, func(address string) string { return address }).After(db),
		copyOf("awaited", login, passwordIn).After(login),
		copyOf("applied", source, func(cm *corev1.ConfigMap) string { return cm.Kind + string(cm.UID) }).After(source),
	).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.poke(app)
	remove(t, app)
	awaitGone(t, app)
	o.Requests.AssertAtMost(t, objects, applies)
	o.Requests.AssertAtMost(t, objects, deletes)
}

func TestReplacementCostsOneDeletion(t *testing.T) {
	o := newOperator(t)
	app := o.start(dependent.Object("Login", &corev1.Secret{}, from(func(app *App) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: named("", "login"), Type: corev1.SecretType(app.Spec.Value)}
	})).Replace()).create(ownerv1.OwnerSpec{Value: "example.com/first"})
	awaitReady(t, app)
	awaitReady(t, patch(t, app, `{"spec":{"value":"example.com/second"}}`))
	o.poke(app)
	o.Requests.AssertAtMost(t, 1, deletes)
}

func TestCacheThatHidesAnObjectCostsNoApply(t *testing.T) {
	o := newOperator(t)
	o.adjust = append(o.adjust, hideConfigMaps)
	theirs := create(t, usersData(o.ns, "theirs"))
	steps := []node{configStep("Config", configMapAt("", "config")), configStep("Theirs", theirs)}
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Config", "Met")
	awaitReason(t, app, "Theirs", "Failed")
	o.poke(app)
	o.Requests.AssertAtMost(t, 1, applies)
	o.start(steps...).poke(app)
	o.Requests.AssertAtMost(t, 0, applies)
}

func TestLaggingCacheCostsNoApply(t *testing.T) {
	o := newOperator(t)
	step := configStep("Config", configMapAt("", "config")).ReadyWhen(condition.Field(".data.value", "good"))
	app := o.start(step).create(ownerv1.OwnerSpec{Value: "good"})
	awaitReady(t, app)
	o.settle(app)
	defer o.Requests.HoldWatches(testbed.Match{Resource: "configmaps"})()
	awaitReason(t, patch(t, app, `{"spec":{"value":"bad"}}`), "Config", "Waiting")
	o.poke(app)
	o.Requests.AssertAtMost(t, 1, applies)
}

func TestOnReportCostsNoStatusWriteOfItsOwn(t *testing.T) {
	o := newOperator(t)
	secret, login := create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")}), secretStep()
	steps := []node{login, configStep("Config", configMapAt("", "config")).After(login)}
	o.onReport = func(app *App, report dependent.Report) { app.Status.Note = fmt.Sprint("ready: ", report.Proceed()) }
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.poke(app)
	o.Requests.AssertAtMost(t, 1, statusWrites)

	o.Stop()
	remove(t, secret)
	o.start(steps...)
	awaitReason(t, app, "Config", "Blocked")
	o.poke(app)
	o.Requests.AssertAtMost(t, 1, statusWrites)
}

func TestPauseCostsOneRequest(t *testing.T) {
	o := newOperator(t)
	clock, config := o.useFakeClock(), configMapAt(o.ns, "config")
	isPaused := func(owner client.Object) bool { return owner.GetAnnotations()["paused"] != "" }
	o.options = append(o.options, waitfor.WithPause(isPaused))
	unready := configStep("Config", config).ReadyWhen(condition.Field(".data.never"))
	app := o.start(new(database).step(), unready.Timeout(time.Hour, waitfor.GiveUp())).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Config", "Waiting")
	o.sees(get(t, config))
	o.settle(app)

	awaitReason(t, patch(t, app, `{"metadata":{"annotations":{"paused":"yes"}}}`), "Ready", "Paused")
	o.sees(patch(t, config, `{"data":{"value":"drift"}}`))
	clock.Step(10 * time.Hour)
	o.poke(app)
	o.Requests.AssertAtMost(t, 1, anyRequest)
}

func TestForgedRecordCostsNoRequestForEachOfItsNamespaces(t *testing.T) {
	o := newOperator(t)
	app := &App{ObjectMeta: named(o.ns, "web"), Spec: ownerv1.OwnerSpec{Value: "1"}}
	app.Annotations = map[string]string{flowName + ".record": recordWithNamespaces(1000)}
	create(t, app)
	o.start(webStep().ReadyWhen(condition.Exists()), configStep("Far", configMapAt(testbed.Namespace(t), "config")))
	awaitReady(t, app)
	remove(t, app)
	awaitGone(t, app)
	o.Requests.AssertAtMost(t, 99, testbed.Match{Resource: "deployments"})
}
