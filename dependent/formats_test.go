package dependent_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/waitfor"
)

func migration(name string) *dependent.Step[*App, *batchv1.Job] {
	return dependent.Object(name, &batchv1.Job{}, returning(&batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: strings.ToLower(name)},
		Spec: batchv1.JobSpec{TTLSecondsAfterFinished: new(int32(60)), Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "run", Image: "migrate:1", Args: []string{"<&>"}}},
		}}},
	}))
}

func workload() *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
		Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web:1"}}}},
	}}
}

func TestStoredFormats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seed, config := migration("Seed"), configMap("Config", "config")
		f := newFixture(t)
		f.app.ResourceVersion = ""
		f.client = fake.NewClientBuilder().WithScheme(scheme).WithObjects(f.app).WithStatusSubresource(f.app).WithReturnManagedFields().Build()
		members := dependent.Objects("Members", &corev1.ConfigMap{}, returning([]*corev1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Name: "member"}}})).OneAtATime()
		f.restart(migration("Migration"), seed, external("Later", resource{}).After(seed), external("Early", resource{}),
			dependent.Object("Backup", &corev1.Secret{}, returning(&corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: "vault", Name: "backup"}, StringData: map[string]string{"key": "value"},
			})).Cleanup(dependent.Retain),
			members,
			dependent.Do("Bootstrap", returning(met), waitfor.Await()), dependent.OnDelete("Farewell", returning(met), waitfor.Await()).After(members),
			config, dependent.Object("Web", &appsv1.Deployment{}, returning(workload())).RestartOn(config).ReadyWhen(condition.Exists()))

		var got strings.Builder
		show := func(title string, obj client.Object) {
			fmt.Fprintf(&got, "# %s\nfinalizers %v\n", title, obj.GetFinalizers())
			for _, marks := range []struct {
				kind   string
				values map[string]string
			}{{"label", obj.GetLabels()}, {"annotation", obj.GetAnnotations()}} {
				for _, key := range slices.Sorted(maps.Keys(marks.values)) {
					fmt.Fprintln(&got, marks.kind, key, marks.values[key])
				}
			}
			for _, ref := range obj.GetOwnerReferences() {
				fmt.Fprintln(&got, "owner reference", ref.APIVersion, ref.Kind, ref.Name, ref.UID, *ref.Controller, *ref.BlockOwnerDeletion)
			}
			for _, entry := range obj.GetManagedFields() {
				if entry.Operation == metav1.ManagedFieldsOperationApply {
					fmt.Fprintln(&got, "field manager", entry.Manager)
				}
			}
			if app, ok := obj.(*App); ok {
				for _, c := range slices.SortedFunc(slices.Values(app.Status.Conditions), func(a, b metav1.Condition) int { return strings.Compare(a.Type, b.Type) }) {
					// The text before a suffix is free to change.
					suffix := ""
					if i := strings.LastIndex(c.Message, " ["); i >= 0 {
						suffix = c.Message[i:]
					}
					if before, _, found := strings.Cut(c.Message, ": held by step "); found {
						suffix = " held for " + before // An owner's other workflows read this much.
					}
					fmt.Fprintf(&got, "condition %s %s %s%s\n", c.Type, c.Status, c.Reason, suffix)
				}
			}
		}

		f.reconcile()
		job, secret := &batchv1.Job{}, &corev1.Secret{}
		require.True(t, f.has(job, "migration"))
		require.NoError(t, f.client.Get(t.Context(), client.ObjectKey{Namespace: "vault", Name: "backup"}, secret))
		show("a running Job with a TTL", job)
		show("a retained object in another namespace", secret)
		member := &corev1.ConfigMap{}
		require.True(t, f.has(member, "member"))
		show("a member of a step with OneAtATime, before an OnDelete step", member)
		show("their owner", f.app)

		f.edit(func(app *App) { app.Spec.Value = "new" })
		f.reconcile()
		web := &appsv1.Deployment{}
		require.True(t, f.has(web, "web"))
		show("a workload with RestartOn, once its input has changed", web)
		fmt.Fprintln(&got, "Pod template annotations", web.Spec.Template.Annotations)

		for name, end := range map[string]batchv1.JobConditionType{"migration": batchv1.JobComplete, "seed": batchv1.JobFailed} {
			require.True(t, f.has(job, name))
			job.Status.Conditions = []batchv1.JobCondition{{Type: end, Status: corev1.ConditionTrue}}
			require.NoError(t, f.client.Status().Update(t.Context(), job))
		}
		f.reconcile()
		show("the owner when one Job has completed and one has failed", f.app)

		record := f.app.Annotations[flowName+".record"]
		f.edit(func(app *App) { app.Finalizers = append(app.Finalizers, "example.com/other") })
		f.deleteOwner()
		f.reconcile()
		show("the owner after teardown", f.app)

		f = newFixture(t, config, dependent.Do("Bootstrap", returning(met), waitfor.Await()).Key(func(*App) string { return "first" }))
		f.setRecord(strings.Replace(record, string(f.app.UID), "earlier-uid", 1))
		f.reconcile()
		show("an owner with that record from before a restore, whose objects are missing", f.app)

		f = newFixture(t, external("Optional", resource{}).Timeout(time.Hour, waitfor.Proceed()))
		f.reconcile()
		show("an owner whose External step with the Proceed policy has been ready", f.app)

		want, err := os.ReadFile("testdata/formats-v4.golden")
		require.NoError(t, err, "%s", &got)
		assert.Equal(t, string(want), got.String(), "the new text is:\n%s", &got)
	})
}

func TestGarbledRecordIsWrittenAfresh(t *testing.T) {
	for _, garbage := range []string{"", "null", "[1]", "{", `{"Config":7}`, `{"format":3,"uid":"no label","steps":{"../ x":{"a":[]},"v1 ConfigMap":{"Config":["../"],"":[]}}}`} {
		f := newFixture(t, dependent.Object("Config", &corev1.ConfigMap{}, returning(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "far", Name: "a"}})))
		f.setRecord(garbage)
		assert.True(t, f.reconcile().Proceed())
		assert.JSONEq(t, `{"format":4,"owner":"shop/web","uid":"`+string(f.app.UID)+`","steps":{"v1 ConfigMap":{"Config":["far"]}}}`, f.app.Annotations[flowName+".record"])
	}
}

// earlierFormats has the golden file of each.
var earlierFormats = map[string]string{"format 1": "testdata/formats.golden", "format 2": "testdata/formats-v2.golden", "format 3": "testdata/formats-v3.golden"}

// storedIn returns the first group of the pattern's last match in a golden file.
func storedIn(t *testing.T, file, pattern string) string {
	golden, err := os.ReadFile(file)
	require.NoError(t, err)
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(string(golden), -1)
	require.NotEmpty(t, matches)
	return matches[len(matches)-1][1]
}

func (f *fixture) setRecord(record string) {
	f.edit(func(app *App) { app.Annotations = map[string]string{flowName + ".record": record} })
}

func TestFinishedJobsOfEarlierFormatsDoNotRunAgain(t *testing.T) {
	for format, file := range earlierFormats {
		f := newFixture(t)
		f.setRecord(storedIn(t, file, `record (.*failed.*)`))
		for range 2 { // The second process reads what the first has made of the record.
			f.restart(migration("Migration"), migration("Seed"))
			assert.Equal(t, map[string]dependent.StepState{"Migration": dependent.StepReady, "Seed": dependent.StepFailed}, states(f.reconcile()), format)
			assert.False(t, f.has(&batchv1.Job{}, "migration"), format)
			assert.False(t, f.has(&batchv1.Job{}, "seed"), format)
		}
	}
}

func TestDeadlinesOfEarlierFormatsRunOn(t *testing.T) {
	for format, file := range earlierFormats {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, migration("Migration").Timeout(time.Hour, waitfor.Fail()))
			f.app.Status.Conditions = []metav1.Condition{{Type: "Migration", Status: "False", Reason: "Waiting", ObservedGeneration: 1,
				LastTransitionTime: metav1.Now(), Message: "running " + storedIn(t, file, `condition Migration False Waiting (.*)`)}}
			require.NoError(t, f.client.Status().Update(t.Context(), f.app))
			time.Sleep(time.Hour)
			assert.Equal(t, dependent.StepTimedOut, states(f.reconcile())["Migration"], format)
		})
	}
}

func TestTeardownOfFormat2GoesOnWhereItWas(t *testing.T) {
	var calls journal
	call := func(name string) condition.Verdict {
		calls.add(name)
		return met
	}
	backup := dependent.Object("Backup", &corev1.Secret{}, returning(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "vault", Name: "backup"}}))
	f := newFixture(t, backup)
	require.True(t, f.reconcile().Proceed())
	f.setRecord(storedIn(t, earlierFormats["format 2"], `record (.*finished.*)`))
	f.app.Status.Conditions = []metav1.Condition{{Type: "Later", Status: "False", Reason: "Deleted", LastTransitionTime: metav1.Now()}}
	require.NoError(t, f.client.Status().Update(t.Context(), f.app))
	f.deleteOwner()

	f.restart(backup, external("Later", resource{delete: func(context.Context) (condition.Verdict, error) { return call("Later"), nil }}),
		dependent.OnDelete("Farewell", func(context.Context, *App) (condition.Verdict, error) { return call("Farewell"), nil }, waitfor.Await()))
	assert.True(t, f.reconcile().Proceed())
	assert.Empty(t, calls.entries)
	assert.Error(t, f.client.Get(t.Context(), client.ObjectKey{Namespace: "vault", Name: "backup"}, &corev1.Secret{}))
}

func TestSizeInARecordOfFormat2CountsOnlyInTheMiddleOfAReplacement(t *testing.T) {
	for name, tt := range map[string]struct {
		replaces bool
		reason   string
		want     *int32
	}{
		"the step waits for the old object to go": {true, "Waiting", new(int32(3))},
		"the step has never run":                  {true, "", nil},
		"the step replaces nothing":               {false, "Waiting", nil},
	} {
		t.Run(name, func(t *testing.T) {
			step := dependent.Object("Web", &appsv1.Deployment{}, returning(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}}))
			if tt.replaces {
				step.Replace()
			}
			f := newFixture(t, step)
			f.setRecord(`{"Web":{"replicas":{"shop/web":3}}}`)
			if tt.reason != "" {
				f.app.Status.Conditions = []metav1.Condition{{Type: "Web", Status: "False", Reason: tt.reason, LastTransitionTime: metav1.Now()}}
				require.NoError(t, f.client.Status().Update(t.Context(), f.app))
			}
			f.reconcile()
			web := &appsv1.Deployment{}
			require.True(t, f.has(web, "web"))
			assert.Equal(t, tt.want, web.Spec.Replicas)
		})
	}
}
