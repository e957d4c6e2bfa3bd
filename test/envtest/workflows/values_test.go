package workflows

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// A queue is an external resource that counts its checks.
type queue struct {
	verdict condition.Verdict
	checks  atomic.Int64
}

func (q *queue) Ensure(context.Context, *App) (string, condition.Verdict, error) {
	q.checks.Add(1)
	return "queue.example.com", q.verdict, nil
}

func (q *queue) Delete(context.Context, *App) (condition.Verdict, error) { return met, nil }

// copyOf keeps what text makes of source's value in the ConfigMap called name.
func copyOf[T any](name string, source *dependent.Step[*App, T], text func(T) string) *dependent.Step[*App, *corev1.ConfigMap] {
	return dependent.Object(name, &corev1.ConfigMap{}, func(ctx context.Context, _ *App) (*corev1.ConfigMap, error) {
		value, err := source.Value(ctx)
		if err != nil {
			return nil, err
		}
		return &corev1.ConfigMap{ObjectMeta: named("", name), Data: map[string]string{"value": text(value)}}, nil
	})
}

func TestValuesReachLaterSteps(t *testing.T) {
	o := newOperator(t)
	same := func(s string) string { return s }
	ready := &queue{verdict: met}
	remembered := dependent.External("Remembered", ready, waitfor.Await()).Remember(time.Hour)
	released := dependent.External("Released", &queue{verdict: pending}, waitfor.Reschedule(reschedule.Every(time.Hour))).
		Timeout(200*time.Millisecond, waitfor.Proceed())
	login := secretStep()
	service := dependent.Object("Service", &corev1.Service{}, from(func(*App) *corev1.Service {
		return &corev1.Service{ObjectMeta: named("", "web"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	}))
	history := testbed.RecordHistory[*corev1.ConfigMap](t, &corev1.ConfigMapList{}, o.ns)
	steps := []node{remembered, released, login, service,
		copyOf("remembered", remembered, same).After(remembered),
		copyOf("released", released, same).After(released),
		copyOf("awaited", login, func(s *corev1.Secret) string { return string(s.Data["user"]) }).After(login),
		copyOf("applied", service, func(s *corev1.Service) string { return s.Kind + " " + s.Spec.ClusterIP }).After(service),
	}
	secret := create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login"), StringData: map[string]string{"user": "first"}})
	app := o.start(steps...).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	o.poke(app)
	for _, name := range []string{"remembered", "released", "awaited", "applied"} {
		versions := history.UpTo(get(t, configMapAt(o.ns, name)))
		for _, version := range versions {
			assert.Equal(t, versions[0].Data, version.Data, "the %s value differs from pass to pass", name)
		}
	}
	assert.EqualValues(t, 1, ready.checks.Load())

	patch(t, secret, `{"stringData":{"user":"second"}}`)
	o.start(steps...).settle(app)
	awaitReady(t, app)
	for name, want := range map[string]string{
		"remembered": "queue.example.com", "released": "queue.example.com", "awaited": "second",
		"applied": "Service " + get(t, &corev1.Service{ObjectMeta: named(o.ns, "web")}).Spec.ClusterIP,
	} {
		assert.Equal(t, want, get(t, configMapAt(o.ns, name)).Data["value"], name)
	}
	assert.EqualValues(t, 2, ready.checks.Load())
}

func TestMistakesAreRefusedAndReported(t *testing.T) {
	o := newOperator(t)
	source := configStep("Source", configMapAt("", "source"))
	sibling := copyOf("sibling", source, (*corev1.ConfigMap).GetName)
	app := o.start(source, sibling, new(database).step().After(sibling)).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "sibling", "Failed")
	o.settle(app)

	report := o.report.Load()
	assert.Equal(t, `STEP      STATE    MESSAGE
Source    Ready    ConfigMap `+o.ns+`/source: exists
sibling   Failed   step "sibling" reads the Value of "Source", which does not come before it: add After
Database  Blocked  waits for sibling
`, report.String())
	assert.Contains(t, report.Mermaid(), `s1["sibling<br>ConfigMap<br>Failed"]`)

	_, err := dependent.NewWorkflow(o.waiter, dependent.Config{Name: flowName}, source.After(sibling), sibling.After(source))
	require.ErrorContains(t, err, "Source -> sibling -> Source")
}
