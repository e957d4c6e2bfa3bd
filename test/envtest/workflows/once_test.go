package workflows

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

var everyMode = []waitfor.Mode{
	waitfor.Await(), waitfor.Reschedule(reschedule.Every(50 * time.Millisecond)), waitfor.Poll(50 * time.Millisecond),
}

// loginStep keeps the owner's value in a Secret. The key of its wait does not cover that value.
func loginStep(mode waitfor.Mode, isImmutable bool) *dependent.Step[*App, *corev1.Secret] {
	return dependent.Object("Login", &corev1.Secret{}, from(func(app *App) *corev1.Secret {
		data := map[string]string{"password": "password-" + app.Spec.Value}
		return &corev1.Secret{ObjectMeta: named("", "login"), Immutable: &isImmutable, StringData: data}
	})).Mode(mode).Timeout(time.Hour, waitfor.Fail())
}

func TestStepWithOnceFailsWhenAnImmutableFieldChanges(t *testing.T) {
	for _, mode := range everyMode {
		t.Run(mode.String(), func(t *testing.T) {
			o := newOperator(t)
			login := loginStep(mode, true).Once()
			steps := []node{login, configStep("Config", configMapAt("", "config")).After(login)}
			app := o.start(steps...).create(ownerv1.OwnerSpec{Value: "1"})
			awaitReady(t, app)

			patch(t, app, `{"spec":{"value":"2"}}`)
			assert.Contains(t, awaitReason(t, app, "Login", "Failed"), "data is immutable")
			awaitReason(t, app, "Ready", "Failed")
			assert.Equal(t, "1", get(t, configMapAt(o.ns, "config")).Data["value"], "a later step has run")

			o.start(steps...).poke(app)
			awaitReason(t, app, "Ready", "Failed")

			patch(t, app, `{"spec":{"value":"1"}}`)
			awaitReady(t, app)
		})
	}
}

func TestStepWithOnceIsNotReadyWhileItsObjectCannotBeWritten(t *testing.T) {
	// Each cause keeps the step from writing the Secret until its end is called.
	for name, tt := range map[string]struct {
		begin      func(t *testing.T, login *corev1.Secret) (end func())
		wantReason string
	}{
		"admission refuses": {wantReason: "CheckFailed", begin: func(t *testing.T, login *corev1.Secret) func() {
			return freeze(t, &corev1.Secret{ObjectMeta: named(login.Namespace, "probe")}, "secrets", `"frozen"`)
		}},
		"another controls it": {wantReason: "Failed", begin: func(t *testing.T, login *corev1.Secret) func() {
			other := create(t, configMapAt(login.Namespace, "other"))
			patch(t, login, fmt.Sprintf(`{"metadata":{"ownerReferences":[`+
				`{"apiVersion":"v1","kind":"ConfigMap","name":"other","uid":%q,"controller":true}]}}`, other.UID))
			return func() { patch(t, login, `{"metadata":{"ownerReferences":null}}`) }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			login := &corev1.Secret{ObjectMeta: named(o.ns, "login")}
			step := loginStep(waitfor.Await(), false).ReadyWhen(condition.Field(".data.approved")).Once().
				Timeout(time.Hour, waitfor.Proceed())
			app := o.start(step).create(ownerv1.OwnerSpec{Value: "1"})
			awaitReason(t, app, "Login", "Waiting")
			patch(t, login, `{"stringData":{"approved":"yes"}}`)
			awaitReady(t, app)
			patch(t, login, `{"data":{"approved":null}}`)

			end := tt.begin(t, login)
			patch(t, app, `{"spec":{"value":"2"}}`)
			awaitReason(t, app, "Login", tt.wantReason)
			awaitReason(t, app, "Ready", tt.wantReason)

			t.Log("It has been ready once, so it needs no new approval, after a restart either.")
			o.start(step).poke(app)
			end()
			awaitReady(t, app)
			assert.Equal(t, "password-2", passwordIn(get(t, login)))
		})
	}
}
