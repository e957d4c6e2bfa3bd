package waitfor_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func TestValidateNamesTheFix(t *testing.T) {
	ok, exists := fixed(condition.Met), condition.Exists()
	secret := &corev1.Secret{ObjectMeta: named("a")}
	subject := func(s waitfor.Subject) waitfor.Wait { return waitfor.Wait{Name: "A", For: s} }
	mode := func(m waitfor.Mode) waitfor.Wait {
		return waitfor.Wait{Name: "A", For: ok, Mode: m, Timeout: time.Hour}
	}
	for _, tc := range []struct {
		wait waitfor.Wait
		fix  string
	}{
		{waitfor.Wait{For: ok}, "set Name"},
		{waitfor.Wait{Name: "two words", For: ok}, "set Name"},
		{waitfor.Wait{Name: "Bereit\xff", For: ok}, "set Name"},
		{waitfor.Wait{Name: strings.Repeat("A", 64), For: ok}, "63"},
		{subject(waitfor.Subject{}), "set For"},
		{subject(waitfor.Object(nil, exists)), "object is nil"},
		{subject(waitfor.Object((*corev1.Secret)(nil), exists)), "object is nil"},
		{subject(waitfor.Object(&corev1.Secret{}, exists)), "set its name"},
		{subject(waitfor.Object(secret, nil)), "condition is nil"},
		{subject(waitfor.Object(secret, condition.Not(condition.Field("{.a[")))), "{.a["},
		{subject(waitfor.Objects(nil, 1, exists)), "list is nil"},
		{subject(waitfor.Objects(&corev1.PodList{}, -1, exists)), "pass 0 or more"},
		{subject(waitfor.Objects(&corev1.PodList{}, 1, nil)), "condition is nil"},
		{subject(waitfor.Objects(&corev1.PodList{}, 1, exists, nil)), "option is nil"},
		{subject(waitfor.Objects(&corev1.PodList{}, 1, exists, client.Limit(1))), "remove the Limit"},
		{subject(waitfor.Probe("", nil)), "no name"},
		{subject(waitfor.Probe("p", nil)), "is nil"},
		{subject(waitfor.All()), "at least one"},
		{subject(waitfor.All(ok, waitfor.Subject{})), "subject 2"},
		{subject(waitfor.Any()), "at least one"},
		{subject(waitfor.Any(ok, waitfor.Time(time.Time{}))), "zero time"},
		{subject(waitfor.Quorum(&corev1.PodList{}, 0, exists)), "pass 1 or more"},
		{subject(waitfor.Quorum(nil, 1, exists)), "list is nil"},
		{subject(waitfor.In(nil, ok)), "cluster.New"},
		{subject(waitfor.In((*otherCluster)(nil), ok)), "cluster.New"},
		{subject(waitfor.In(&otherCluster{}, waitfor.Subject{})), "set For"},
		{waitfor.Wait{Name: "A", For: ok, StableFor: -1}, "StableFor duration is negative"},
		{waitfor.Wait{Name: "A", For: ok, StableFor: time.Hour, Timeout: time.Minute}, "raise Timeout"},
		{waitfor.Wait{Name: "A", For: ok, Once: true, Remember: time.Minute}, "only one of them"},
		{waitfor.Wait{Name: "A", For: ok, Mode: every(time.Second)}, "waitfor.Forever"},
		{waitfor.Wait{Name: "A", For: ok, Timeout: -1}, "Timeout is negative"},
		{waitfor.Wait{Name: "A", For: ok, Remember: -1}, "Remember duration is negative"},
		{waitfor.Wait{Name: "A", For: waitfor.All(ok, waitfor.Object(secret, exists)), Remember: 1}, "remove Remember"},
		{waitfor.Wait{Name: "A", For: ok, OnTimeout: waitfor.RequeueAfter(0)}, "use GiveUp"},
		{waitfor.Wait{Name: "A", For: ok, Mode: waitfor.Poll(time.Second)}, "set Timeout"},
		{waitfor.Wait{Name: "A", For: ok, Mode: every(time.Second)}, "MaxAttempts"},
		{mode(waitfor.Poll(0)), "pass a positive one"},
		{mode(waitfor.Poll(-time.Second)), "pass a positive one"},
		{mode(waitfor.Reschedule(reschedule.Backoff{})), "set a positive delay"},
	} {
		assert.ErrorContains(t, tc.wait.Validate(), tc.fix)
	}
	for _, name := range []string{"A", "example.com/Ready", "db-1.up", strings.Repeat("A", 63)} {
		assert.NoError(t, waitfor.Wait{Name: name, For: ok}.Validate())
	}
}

func TestOneInvalidWaitStopsItsSiblings(t *testing.T) {
	r, d := newRig(t), &dial{}
	out := r.until(waitfor.Wait{Name: "A", For: d.subject()}, waitfor.Wait{Name: "B"})
	assert.ErrorIs(t, errorOf(out), reconcile.TerminalError(nil))
	assert.False(t, out.Proceed())
	assert.Zero(t, d.calls+r.writes)
}

func TestAnUnusableWaiterOrOwnerIsAnError(t *testing.T) {
	app, c := &App{ObjectMeta: named("app")}, clientFor().Build()
	noSubresource := fake.NewClientBuilder().WithScheme(scheme).WithObjects(app.DeepCopy()).Build()
	for _, tc := range []struct {
		waiter *waitfor.Waiter
		owner  client.Object
		fix    string
	}{
		{nil, app, "waitfor.New"},
		{&waitfor.Waiter{}, app, "waitfor.New"},
		{waitfor.NewForClient(nil, "a"), app, "client is nil"},
		{waitfor.NewForClient(c, ""), app, "the controller's name"},
		{waitfor.NewForClient(c, "a", nil), app, "option is nil"},
		{waitfor.NewForClient(c, "a", waitfor.WithStore(7)), app, "pass StoreStatus"},
		{waitfor.NewForClient(c, "a", waitfor.WithPollBudget(-1)), app, "pass 0 or more"},
		{waitfor.NewForClient(c, "a", waitfor.WithStuckAfter(0)), app, "positive duration"},
		{waitfor.NewForClient(c, "a", waitfor.WithPause(nil)), app, "pass a function"},
		{waitfor.NewForClient(c, "a", waitfor.WithClock(nil)), app, "pass a clock"},
		{waitfor.NewForClient(c, "a", waitfor.WithoutCache(nil)), app, "pass empty objects"},
		{waitfor.NewForClient(c, "a"), nil, "owner is nil"},
		{waitfor.NewForClient(c, "a"), (*App)(nil), "owner is nil"},
		{waitfor.NewForClient(c, "a"), &App{}, "has no name"},
		{waitfor.NewForClient(c, "a"), &corev1.Secret{ObjectMeta: named("a")}, "StoreAnnotation"},
		{waitfor.NewForClient(c, "a"), app, "create it"},
		{waitfor.NewForClient(noSubresource, "a"), app, "WithStatusSubresource"},
	} {
		out := tc.waiter.Until(t.Context(), tc.owner, waitfor.Wait{Name: "A", For: fixed(condition.Met)})
		assert.ErrorContains(t, errorOf(out), tc.fix)
		assert.False(t, out.Proceed(), tc.fix)
	}
	_, err := waitfor.New(nil, "a")
	assert.ErrorContains(t, err, "pass the manager")
	assert.ErrorContains(t, waitfor.NewForClient(c, "a").Start(t.Context(), nil), "waitfor.New")
}
