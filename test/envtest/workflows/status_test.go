package workflows

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func TestKubectlWaitReturnsOnlyWhenTheWholeWorkflowIsReady(t *testing.T) {
	o := newOperator(t)
	login, config := secretStep(), configMapAt(o.ns, "config")
	approved := condition.Func("approved", func(cm *corev1.ConfigMap) condition.Verdict {
		if cm.Data["approved"] == cm.Data["value"] {
			return met
		}
		return pending
	})
	steps := []node{login, configStep("Config", config).After(login).ReadyWhen(approved)}
	app := o.start(steps...).create(ownerv1.OwnerSpec{Value: "1"})
	wait := func(timeout time.Duration) string {
		out, _ := exec.CommandContext(t.Context(), testbed.Plane().Kubectl(), "--kubeconfig", testbed.Plane().Kubeconfig(), "--cache-dir", t.TempDir(),
			"wait", "--for=condition=Ready", "--timeout", timeout.String(), "--namespace", o.ns, "owners."+ownerv1.GroupVersion.Group+"/web").CombinedOutput()
		return string(out)
	}
	const notMet = "timed out waiting"

	create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
	awaitReason(t, app, "Config", "Waiting")
	assert.Contains(t, wait(3*time.Second), notMet)
	patch(t, config, `{"data":{"approved":"1"}}`)
	assert.Contains(t, wait(testbed.Patience), "condition met")

	o.Stop()
	patch(t, app, `{"spec":{"value":"2"}}`)
	assert.Contains(t, wait(3*time.Second), notMet, "Ready is true, but of the last spec")
	o.start(steps...)
	patch(t, config, `{"data":{"approved":"2"}}`)
	assert.Contains(t, wait(testbed.Patience), "condition met")
	assert.Equal(t, "2", get(t, config).Data["value"])
}

// kstatusOf applies the rules by which kstatus reads a custom resource.
func kstatusOf(app *App) string {
	conditions := app.Status.Conditions
	switch {
	case app.Status.ObservedGeneration != 0 && app.Status.ObservedGeneration != app.Generation, meta.IsStatusConditionTrue(conditions, "Reconciling"):
		return "InProgress"
	case meta.IsStatusConditionTrue(conditions, "Stalled"):
		return "Failed"
	case meta.IsStatusConditionFalse(conditions, "Ready"):
		return "InProgress"
	}
	return "Current"
}

// stateOfValueStep is ready, waits or fails, as the owner's value is "good", "slow" or "bad".
func stateOfValueStep() node {
	states := map[string]condition.State{"good": condition.Met, "slow": condition.Pending, "bad": condition.Failed}
	byValue := condition.Func("value", func(cm *corev1.ConfigMap) condition.Verdict {
		return condition.Verdict{State: states[cm.Data["value"]]}
	})
	return configStep("Config", configMapAt("", "config")).ReadyWhen(byValue)
}

func TestOwnerFollowsTheKstatusConventions(t *testing.T) {
	o, steps := newOperator(t), []node{stateOfValueStep()}
	history := testbed.RecordHistory[*App](t, &ownerv1.OwnerList{}, o.ns)
	app := o.create(ownerv1.OwnerSpec{})
	o.start(steps...).poke(app)
	for _, tt := range []struct{ value, reason, want string }{
		{"good", "Met", "Current"}, {"bad", "Failed", "Failed"}, {"slow", "Waiting", "InProgress"}, {"good", "Met", "Current"},
	} {
		o.Stop()
		assert.Equal(t, "InProgress", kstatusOf(patch(t, app, `{"spec":{"value":"`+tt.value+`"}}`)), "before the operator has seen %s", tt.value)
		o.start(steps...)
		awaitReason(t, app, "Ready", tt.reason)
		o.poke(app)
		last := get(t, app)
		assert.Equal(t, tt.want, kstatusOf(last))
		for _, version := range history.UpTo(last) {
			if version.Status.ObservedGeneration == last.Generation {
				assert.Equal(t, tt.want, kstatusOf(version), "on the way to %s", tt.reason)
			}
		}
	}
}

func TestMetricsCoverStepsAndAStuckTeardown(t *testing.T) {
	o := newOperator(t)
	o.options = append(o.options, waitfor.WithStuckAfter(time.Second))
	config := configMapAt(o.ns, "config")
	app := o.start(configStep("Config", config)).create(ownerv1.OwnerSpec{})
	server := httptest.NewServer(promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}))
	defer server.Close()
	scrape := func(c require.TestingT, pattern string) []string {
		response, err := http.Get(server.URL)
		require.NoError(c, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(c, err)
		return regexp.MustCompile(`(?m)^`+pattern+`$`).FindAllString(string(body), -1)
	}
	stuck := `kubewait_\w*stuck\w*\{controller="` + o.ns + `",wait="Config"\} 1`

	awaitReady(t, app)
	assert.Len(t, scrape(t, `kubewait_workflow_step_duration_seconds_count\{controller="`+o.ns+`",step="Config",workflow="`+flowName+`"\} [1-9]\d*`), 1)
	assert.Empty(t, scrape(t, stuck))

	patch(t, config, holdOn)
	remove(t, app)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Len(c, scrape(c, stuck), 1) })
	patch(t, config, letGo)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, scrape(c, stuck)) })
}
