package waitfor_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func TestSubjectsSayWhatIsMissing(t *testing.T) {
	r := newRig(t)
	for name, state := range map[string]string{"a": "up", "b": "down", "c": "down", "d": "broken"} {
		cm := &corev1.ConfigMap{ObjectMeta: named(name)}
		cm.Labels = map[string]string{"state": state, state: ""}
		if state != "broken" {
			cm.Labels["sound"] = ""
		}
		require.NoError(t, r.client.Create(t.Context(), cm))
	}
	up := condition.Func("up", func(cm *corev1.ConfigMap) condition.Verdict {
		states := map[string]condition.State{"up": condition.Met, "down": condition.Pending, "broken": condition.Failed}
		return condition.Verdict{State: states[cm.Labels["state"]], Message: cm.Labels["state"]}
	})
	one := func(name string) waitfor.Subject {
		return waitfor.Object(&corev1.ConfigMap{ObjectMeta: named(name)}, up)
	}
	many := func(atLeast int, label string) waitfor.Subject {
		return waitfor.Objects(&corev1.ConfigMapList{}, atLeast, up, client.InNamespace("shop"), client.HasLabels{label})
	}
	failing := (&dial{err: errors.New("refused")}).subject()
	panicking := waitfor.Probe("p", func(context.Context) (condition.Verdict, error) { panic("oops") })

	for _, tc := range []struct {
		subject      waitfor.Subject
		reason, text string
	}{
		{one("a"), "Met", "ConfigMap shop/a: up"},
		{one("b"), "Waiting", "ConfigMap shop/b: down"},
		{one("d"), "Failed", "ConfigMap shop/d: broken"},
		{one("x"), "Waiting", "ConfigMap shop/x: does not exist"},
		{many(1, "up"), "Met", "ConfigMap objects in shop with up: 1 of 1 met"},
		{many(2, "up"), "Waiting", "ConfigMap objects in shop with up: 1 of at least 2 exist"},
		{many(1, "sound"), "Waiting", "ConfigMap objects in shop with sound: 1 of 3 met; ConfigMap shop/b: down; ConfigMap shop/c: down"},
		{many(9, "state"), "Failed", "ConfigMap objects in shop with state: 1 of 4 met; ConfigMap shop/d: broken; ConfigMap shop/b: down; ConfigMap shop/c: down"},
		{many(0, "absent"), "Met", "ConfigMap objects in shop with absent: none exist"},
		{waitfor.All(one("a"), fixed(condition.Met)), "Met", "ConfigMap shop/a: up; dial: Met"},
		{waitfor.All(one("b"), one("a"), fixed(condition.Unknown)), "Waiting", "ConfigMap shop/b: down; dial: Unknown"},
		{waitfor.All(one("a"), failing), "CheckFailed", "dial: refused"},
		{waitfor.All(failing, one("b"), one("d")), "Failed", "ConfigMap shop/d: broken"},
		{(&dial{state: condition.Met, err: errors.New("refused")}).subject(), "CheckFailed", "dial: refused"},
		{fixed(42), "Waiting", "dial: State(42)"},
		{panicking, "CheckFailed", "the check panicked: oops"},
	} {
		c, _ := r.until(waitfor.Wait{Name: "A", For: tc.subject}).Condition("A")
		assert.Equal(t, [2]string{tc.reason, tc.text}, [2]string{c.Reason, reschedule.TextOf(c)})
	}
}

func TestAnObjectReceivesWhatWasReadAndNothingElse(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: named("a"), Data: map[string]string{"new": "1"}}))
	cm := &corev1.ConfigMap{ObjectMeta: named("a"), Data: map[string]string{"old": "1"}}
	assert.True(t, r.until(waitfor.Wait{Name: "A", For: waitfor.Object(cm, condition.Exists())}).Met())
	assert.Equal(t, map[string]string{"new": "1"}, cm.Data)
}
