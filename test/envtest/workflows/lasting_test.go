package workflows

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
)

func TestOrphaningOfAPausedOwnerOutlastsARestart(t *testing.T) {
	testbed.RequireWorkloads(t)
	o, db := newOperator(t), &database{}
	o.options = append(o.options, waitfor.WithPause(func(owner client.Object) bool { return owner.(*App).Spec.Suspend }))
	app := o.start(db.step()).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)
	awaitReason(t, patch(t, app, `{"spec":{"suspend":true}}`), "Ready", "Paused")
	remove(t, app, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	awaitCollector(t, app)
	o.sees(get(t, app))
	o.settle(app)

	o.start(db.step())
	patch(t, app, `{"spec":{"suspend":false}}`)
	awaitGone(t, app)
	assert.True(t, db.exists.Load())
}

// A guardedDatabase can be deleted only while its login exists.
type guardedDatabase struct {
	database
	login *corev1.ConfigMap
}

func (d *guardedDatabase) Delete(ctx context.Context, app *App) (condition.Verdict, error) {
	if err := testbed.Client().Get(ctx, client.ObjectKeyFromObject(d.login), &corev1.ConfigMap{}); err != nil {
		return pending, err
	}
	return d.database.Delete(ctx, app)
}

func TestRestartInMidTeardownDoesNotDeleteAStepAgain(t *testing.T) {
	t.Parallel()
	for name, choose := range statusSettings {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			choose(o)
			slow, db := configMapAt(o.ns, "slow"), &guardedDatabase{login: configMapAt(o.ns, "login")}
			first := configStep("Slow", slow)
			login := configStep("Login", db.login).After(first)
			steps := []node{first, login, dependent.External("Database", db, waitfor.Await()).After(login)}
			app := o.start(steps...).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			patch(t, slow, holdOn)
			remove(t, app)
			awaitGone(t, db.login)

			o.start(steps...)
			patch(t, slow, letGo)
			awaitGone(t, app)
			assert.False(t, db.exists.Load())
		})
	}
}

func TestFinishedJobOutlastsAReplacementOfItsOwner(t *testing.T) {
	t.Parallel()
	for _, isDown := range []bool{false, true} {
		t.Run(fmt.Sprint("the operator is down: ", isDown), func(t *testing.T) {
			o, job, _ := jobOperator(t, envtest.PodSucceeded)
			step := jobStep(new(int32(0)))
			app := o.start(step).create(ownerv1.OwnerSpec{Value: "v1"})
			awaitReady(t, app)
			awaitGone(t, job)
			o.settle(app)
			if isDown {
				o.Stop()
			}

			replacement := &App{ObjectMeta: named(o.ns, app.Name), Spec: ownerv1.OwnerSpec{Value: "v1", Count: 1}}
			replacement.ResourceVersion = get(t, app).ResourceVersion
			require.NoError(t, testbed.Client().Update(t.Context(), replacement))
			if isDown {
				o.start(step)
			}
			awaitReady(t, app)
			assert.Zero(t, o.jobRuns())
			o.start(step).poke(app)
			assert.Zero(t, o.jobRuns())
		})
	}
}

// recordWithNamespaces claims that step Web has objects in that many namespaces.
func recordWithNamespaces(count int) string {
	var quoted []string
	for i := range count {
		quoted = append(quoted, fmt.Sprintf(`"n%d"`, i))
	}
	return `{"Web":{"namespaces":[` + strings.Join(quoted, ",") + `]}}`
}

func TestForgedRecordGrantsNothing(t *testing.T) {
	t.Parallel()
	for name, record := range map[string]string{
		"replicas":        `{"Web":{"replicas":{"NAMESPACE/web":5000}}}`,
		"many namespaces": recordWithNamespaces(1000),
		"no room left":    `{"Gone":{"succeeded":{"a/b":"` + strings.Repeat("x", 256<<10-80) + `"}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			app := &App{ObjectMeta: named(o.ns, "web"), Spec: ownerv1.OwnerSpec{Value: "1"}}
			app.Annotations = map[string]string{flowName + ".record": strings.ReplaceAll(record, "NAMESPACE", o.ns)}
			create(t, app)
			// The quota keeps a failure of this test from making thousands of Pods.
			create(t, &corev1.ResourceQuota{ObjectMeta: named(o.ns, "none"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}}})
			o.start(webStep().ReadyWhen(condition.Exists()), configStep("Elsewhere", configMapAt(testbed.Namespace(t), "config")))
			awaitReady(t, app)
			assert.EqualValues(t, 1, *get(t, webAt(o.ns)).Spec.Replicas)
			remove(t, app)
			awaitGone(t, app)
		})
	}
}

// An issuer is an external resource whose service can be down.
type issuer struct{ isDown atomic.Bool }

func (i *issuer) Ensure(context.Context, *App) (string, condition.Verdict, error) {
	if i.isDown.Load() {
		return "", pending, errors.New("the issuer is down")
	}
	return "certificate", met, nil
}

func (i *issuer) Delete(context.Context, *App) (condition.Verdict, error) { return met, nil }

func TestFailedFetchOfAValueIsNotItsAbsence(t *testing.T) {
	o, service := newOperator(t), &issuer{}
	cert := dependent.External("Cert", service, waitfor.Await()).IncludeWhen(isOn).Once()
	config := dependent.Object("Config", &corev1.ConfigMap{}, func(ctx context.Context, _ *App) (*corev1.ConfigMap, error) {
		_, err := cert.Value(ctx)
		if err != nil && !errors.Is(err, dependent.ErrNoValue) {
			return nil, err
		}
		return &corev1.ConfigMap{ObjectMeta: named("", "config"), Data: map[string]string{"tls": fmt.Sprint(err == nil)}}, nil
	}).AfterIfIncluded(cert)
	app := o.start(cert, config).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)

	service.isDown.Store(true)
	o.start(cert, config).poke(app)
	assert.Equal(t, "true", get(t, configMapAt(o.ns, "config")).Data["tls"])
	assert.Contains(t, awaitReason(t, app, "Ready", "CheckFailed"), "the issuer is down")
}
