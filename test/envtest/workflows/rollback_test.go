package workflows

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// rollBack runs the very text of the manual, for the operator's namespace. It needs jq.
func (o *operator) rollBack() {
	manual, err := os.ReadFile("../../../docs/migrating.md")
	require.NoError(o.t, err)
	_, section, _ := strings.Cut(string(manual), "### Rolling back")
	blocks := strings.Split(section, "```sh\n")
	require.Greater(o.t, len(blocks), 2, "the variables, and then the commands")
	script, _, _ := strings.Cut(blocks[2], "```")

	kubectl, kubeconfig := testbed.Plane().Kubectl(), testbed.Plane().Kubeconfig()
	bin := o.t.TempDir()
	require.NoError(o.t, os.Symlink(kubectl, filepath.Join(bin, "kubectl")))
	testbed.Eventually(o.t, func(c *assert.CollectT) { // The Deployment's controller may cause a conflict.
		command := exec.CommandContext(o.t.Context(), "bash", "-e", "-o", "pipefail", "-c", script)
		command.Env = []string{
			"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + bin, "KUBECONFIG=" + kubeconfig,
			"flow=" + flowName, "owners=owners.testbed.kubewait.example", "kinds=configmaps,deployments",
			"manager=" + oldManager, "scope=--namespace=" + o.ns,
		}
		output, err := command.CombinedOutput()
		assert.NoError(c, err, "%s", output)
	})
}

// asTheOldOperatorLeftThem creates a ConfigMap that has the value, and a Deployment as steadyWebStep wants it.
func asTheOldOperatorLeftThem(t *testing.T, app *App, value string) *appsv1.Deployment {
	config := configMapAt(app.Namespace, "config")
	config.Data = map[string]string{"value": value}
	createAs(t, oldManager, app, config)
	return createAs(t, oldManager, app, &appsv1.Deployment{
		ObjectMeta: named(app.Namespace, "web"),
		Spec:       appsv1.DeploymentSpec{Selector: selecting("web"), Template: podsOf("web")},
	})
}

func TestTakeoverThatChangesAnInputRestartsThePods(t *testing.T) {
	t.Parallel()
	for oldValue, restarts := range map[string]bool{"ours": false, "before the edit": true} {
		t.Run(oldValue, func(t *testing.T) {
			o, app := newSuccessor(t)
			web, config := asTheOldOperatorLeftThem(t, app, oldValue), configStep("Config", configMapAt("", "config"))
			steps := []node{config, steadyWebStep().RestartOn(config)}
			plan := o.planOf(app, steps...)
			require.Len(t, plan, 2)
			assert.Equal(t, restarts, plan[1].RestartsPods)

			// The operator stops between the two objects.
			o.prepare(steps...)
			o.Requests.Intercept(testbed.Match{Verb: testbed.Write, Resource: "deployments"}, testbed.Fail(500))
			o.Run()
			awaitReason(t, app, "Web", "CheckFailed")
			o.start(steps...)
			awaitReady(t, app)
			o.settle(app)
			assert.Equal(t, restarts, len(get(t, web).Spec.Template.Annotations) > 0)
			assert.NotContains(t, get(t, app).Annotations[flowName+".record"], "takenOver")
		})
	}
}

func TestTakeoverThatGivesAnInputItsFirstObjectRestartsThePods(t *testing.T) {
	t.Parallel()
	for title, tc := range map[string]struct {
		count int
		// isWebOurs is set if the workflow has had the workload before it gains the input.
		isWebOurs, restarts bool
	}{
		"a first object": {count: 1, restarts: true}, "still none": {}, "no takeover": {count: 1, isWebOurs: true},
	} {
		t.Run(title, func(t *testing.T) {
			o, app := newSuccessor(t)
			web, shards := asTheOldOperatorLeftThem(t, app, "ours"), shardsStep()
			app = patch(t, app, fmt.Sprintf(`{"spec":{"count":%d}}`, tc.count))
			if tc.isWebOurs {
				o.start(steadyWebStep())
				awaitReady(t, app)
				o.Stop()
			}
			steps := []node{shards, steadyWebStep().RestartOn(shards)}
			plan := o.planOf(get(t, app), steps...)
			assert.Equal(t, tc.restarts, plan[len(plan)-1].RestartsPods)

			o.start(steps...)
			awaitReason(t, app, "Shards", "Met")
			awaitReady(t, app)
			assert.Equal(t, tc.restarts, len(get(t, web).Spec.Template.Annotations) > 0)
		})
	}
}

func TestManualsRollbackEndangersNoData(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	data := dependent.Object("Data", &corev1.ConfigMap{}, from(func(app *App) *corev1.ConfigMap { return configMapAt("", app.Name) }))
	o.start(data, dependent.OnDelete("Backup", from(func(*App) condition.Verdict { return pending }), waitfor.Await()).After(data))
	owners := map[string]*App{}
	for _, name := range []string{"living", "orphaned", "terminating"} {
		owners[name] = testbed.CreateOwner(t, o.ns, name, ownerv1.OwnerSpec{})
		awaitReady(t, owners[name])
	}
	remove(t, owners["orphaned"], client.PropagationPolicy(metav1.DeletePropagationOrphan))
	awaitGone(t, owners["orphaned"])
	remove(t, owners["terminating"])
	o.Stop()
	original, duplicate := get(t, configMapAt(o.ns, "living")), configMapAt(o.ns, "copy")
	duplicate.Labels, duplicate.Annotations = original.Labels, original.Annotations
	create(t, duplicate)

	o.rollBack()
	assert.NotEmpty(t, get(t, original).OwnerReferences)
	for _, name := range []string{"orphaned", "terminating", "copy"} {
		assert.Empty(t, get(t, configMapAt(o.ns, name)).OwnerReferences, name)
	}
	assert.Empty(t, get(t, duplicate).Labels)
	assert.Contains(t, get(t, owners["terminating"]).Finalizers, flowName)
}

func TestManualsRollbackLeavesNoMarkAndASecondTakeoverRestartsNothing(t *testing.T) {
	o, app := newSuccessor(t)
	o.options = append(o.options, waitfor.WithStore(waitfor.StoreAnnotation))
	web, config := asTheOldOperatorLeftThem(t, app, "ours"), configMapAt(o.ns, "config")
	first, kept := configStep("Config", config), configMapAt(o.ns, "kept")
	steps := []node{
		first, steadyWebStep().RestartOn(first), configStep("Kept", kept).Cleanup(dependent.Retain),
		dependent.OnDelete("Backup", from(func(*App) condition.Verdict { return met }), waitfor.Await()).After(first),
	}
	o.start(steps...)
	awaitReady(t, app)
	o.Stop()
	require.Empty(t, get(t, config).OwnerReferences)

	o.rollBack()
	for _, obj := range []client.Object{get(t, config), get(t, web), get(t, kept)} {
		assert.NotContains(t, asJSON(t, []any{obj.GetLabels(), obj.GetAnnotations(), obj.GetFinalizers()}), flowName)
		assert.NotContains(t, asJSON(t, obj.GetManagedFields()), `"manager":"`+flowName)
		assert.Equal(t, obj.GetName() != "kept", metav1.IsControlledBy(obj, app), obj.GetName())
		assert.LessOrEqual(t, len(obj.GetOwnerReferences()), 1)
	}
	assert.Empty(t, get(t, app).Annotations)
	assert.Empty(t, get(t, app).Finalizers)

	// The earlier operator carries out an edit.
	patch(t, app, `{"spec":{"value":"edited"}}`)
	patch(t, config, `{"data":{"value":"edited"}}`)
	remove(t, kept)
	o.start(steps...)
	awaitReady(t, app)
	assert.Equal(t, web.Spec.Template, get(t, web).Spec.Template)
}
