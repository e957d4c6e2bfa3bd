package waitfor_test

import (
	"context"
	"errors"
	"testing"
	"time"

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
	one := configMap
	many := func(atLeast int, label string) waitfor.Subject {
		return waitfor.Objects(&corev1.ConfigMapList{}, atLeast, isUp, client.InNamespace("shop"), client.HasLabels{label})
	}
	quorum := func(n int, label string) waitfor.Subject {
		return waitfor.Quorum(&corev1.ConfigMapList{}, n, isUp, client.InNamespace("shop"), client.HasLabels{label})
	}
	noon := time.Date(2001, 1, 1, 13, 0, 0, 0, time.FixedZone("", 3600))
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
		{quorum(1, "state"), "Met", "ConfigMap objects in shop with state: 1 of 4 met, 1 needed"},
		{quorum(3, "state"), "Waiting", "ConfigMap objects in shop with state: 1 of 4 met, 3 needed; ConfigMap shop/d: broken; ConfigMap shop/b: down; ConfigMap shop/c: down"},
		{quorum(4, "state"), "Failed", "ConfigMap objects in shop with state: 1 of 4 met, 4 needed; ConfigMap shop/d: broken; ConfigMap shop/b: down; ConfigMap shop/c: down"},
		{quorum(2, "broken"), "Waiting", "ConfigMap objects in shop with broken: 0 of 1 met, 2 needed; ConfigMap shop/d: broken"},
		{waitfor.Objects(&corev1.ConfigMapList{}, 0, condition.Deleted()), "Waiting",
			"ConfigMap objects: 0 of 4 met; ConfigMap shop/a: still exists; ConfigMap shop/b: still exists; ConfigMap shop/c: still exists; and 1 more"},
		{waitfor.Any(one("b"), one("a"), fixed(condition.Met)), "Met", "ConfigMap shop/a: up"},
		{waitfor.Any(failing, panicking, one("d"), one("a")), "Met", "ConfigMap shop/a: up"},
		{waitfor.Any(one("b"), one("d"), one("x")), "Waiting", "ConfigMap shop/b: down; ConfigMap shop/x: does not exist"},
		{waitfor.Any(one("d"), failing), "CheckFailed", "dial: refused"},
		{waitfor.Any(one("d"), fixed(condition.Failed)), "Failed", "ConfigMap shop/d: broken; dial: Failed"},
		{waitfor.Any(one("b"), waitfor.Time(noon)), "Met", "it is past 2001-01-01T12:00:00Z"},
		{waitfor.Time(noon.AddDate(1000, 0, 0)), "Waiting", "it is not yet 3001-01-01T12:00:00Z"},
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
