package workflows

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
)

// jobRuns is how many Jobs the API server has created for the operator, since it started or settled.
func (o *operator) jobRuns() int {
	isReal := func(r testbed.Request) bool { return !r.Query.Has("dryRun") }
	return o.Requests.Count(testbed.Match{Resource: "jobs", Code: http.StatusCreated, Where: isReal})
}

func jobStep(ttl *int32) *dependent.Step[*App, *batchv1.Job] {
	return dependent.Object("Migration", &batchv1.Job{}, from(func(app *App) *batchv1.Job {
		return &batchv1.Job{ObjectMeta: named("", "migration"), Spec: batchv1.JobSpec{
			TTLSecondsAfterFinished: ttl,
			BackoffLimit:            new(int32(0)),
			Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
				RestartPolicy: corev1.RestartPolicyNever,
				Containers:    []corev1.Container{{Name: "run", Image: app.Spec.Value}},
			}},
		}}
	}))
}

// jobOperator also returns the Job's name, and a way to decide what becomes of Pods.
func jobOperator(t *testing.T, first envtest.Fate) (*operator, *batchv1.Job, func(envtest.Fate)) {
	o := newOperator(t)
	var fate atomic.Int64
	fate.Store(int64(first))
	testbed.SetPodFate(t, o.ns, func(*corev1.Pod) envtest.Fate { return envtest.Fate(fate.Load()) })
	return o, &batchv1.Job{ObjectMeta: named(o.ns, "migration")}, func(f envtest.Fate) { fate.Store(int64(f)) }
}

func awaitPodImages(t *testing.T, ns string, want ...string) {
	t.Helper()
	testbed.Eventually(t, func(c *assert.CollectT) {
		var pods corev1.PodList
		require.NoError(c, testbed.Client().List(t.Context(), &pods, client.InNamespace(ns)))
		var images []string
		for _, pod := range pods.Items {
			images = append(images, pod.Spec.Containers[0].Image)
		}
		assert.Equal(c, want, images)
	})
}

func TestImmutableChangeFailsUnlessReplaced(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodSucceeded)
	app := o.start(jobStep(nil)).create(ownerv1.OwnerSpec{Value: "v1"})
	awaitReady(t, app)
	first := get(t, job).UID

	message := awaitReason(t, patch(t, app, `{"spec":{"value":"v2"}}`), "Migration", "Failed")
	assert.Contains(t, message, "spec.template is immutable")
	assert.Less(t, len(message), 250, message)
	assert.Equal(t, first, get(t, job).UID)

	t.Log("Nothing is deleted while the dry run fails.")
	o.prepare(jobStep(nil).Replace().IncludeWhen(isOn))
	mend := o.Requests.Intercept(testbed.Match{Verb: "create", Resource: "jobs"}, testbed.Fail(403))
	o.Run()
	awaitReason(t, app, "Migration", "CheckFailed")
	assert.Equal(t, first, get(t, job).UID)

	mend()
	awaitReady(t, app)
	second := get(t, job).UID
	assert.NotEqual(t, first, second)
	awaitPodImages(t, o.ns, "v2")

	t.Log("What could not be created again is not deleted.")
	assert.Contains(t, awaitReason(t, patch(t, app, `{"spec":{"value":""}}`), "Migration", "Failed"), "image: Required value")
	assert.Equal(t, second, get(t, job).UID)

	patch(t, app, turnOff)
	awaitPodImages(t, o.ns)
}

func TestJobRunsAgainWhenItsStepIsIncludedAgain(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodSucceeded)
	app := o.start(jobStep(nil).IncludeWhen(isOn)).create(ownerv1.OwnerSpec{Value: "v1"})
	awaitReady(t, app)
	awaitReady(t, patch(t, app, turnOff))
	absent(t, job)
	awaitReady(t, patch(t, app, turnOn))
	assert.Equal(t, 2, o.jobRuns())
}

func TestImmutableSecretFailsWithoutShowingItsData(t *testing.T) {
	o := newOperator(t)
	app := o.start(dependent.Object("Login", &corev1.Secret{}, from(func(app *App) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: named("", "login"), Immutable: new(true), StringData: map[string]string{"password": app.Spec.Value}}
	}))).create(ownerv1.OwnerSpec{Value: "first"})
	awaitReady(t, app)
	message := awaitReason(t, patch(t, app, `{"spec":{"value":"hunter2"}}`), "Login", "Failed")
	assert.Contains(t, message, "data is immutable")
	assert.NotRegexp(t, "hunter2|aHVudGVyMg", message)
}

func TestJobRemovedByItsTTLRunsOnceForEachDesiredState(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodSucceeded)
	step := jobStep(new(int32(0)))
	app := o.start(step).create(ownerv1.OwnerSpec{Value: "v1"})
	awaitReady(t, app)
	awaitGone(t, job)
	o.poke(app)
	assert.Equal(t, 1, o.jobRuns())
	o.settle(app)

	o.start(step).poke(app)
	awaitReady(t, patch(t, app, `{"spec":{"count":1}}`))
	assert.Zero(t, o.jobRuns())
	value, err := step.From(*o.report.Load())
	require.NoError(t, err)
	assert.Equal(t, "migration", value.Name)

	awaitReady(t, patch(t, app, `{"spec":{"value":"v2"}}`))
	assert.Equal(t, 1, o.jobRuns())
}

func TestJobsThatCopyTheOwnersAnnotationsRunOnce(t *testing.T) {
	copying := func(step, name string) node {
		return dependent.Object(step, &batchv1.Job{}, from(func(app *App) *batchv1.Job {
			job := &batchv1.Job{ObjectMeta: named("", name)}
			job.Annotations, job.Spec.Template.Annotations = app.Annotations, app.Annotations
			job.Spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "run", Image: "v1"}}}
			return job
		})).Replace()
	}
	o, job, _ := jobOperator(t, envtest.PodSucceeded)
	o.second, o.secondConfig = []node{copying("Backup", "backup")}, dependent.Config{Name: "shop.example.com/backup", Condition: "BackedUp"}
	app := patch(t, o.create(ownerv1.OwnerSpec{}), `{"metadata":{"annotations":{"dns.example.com/a.record":"10.0.0.1"}}}`)
	o.start(copying("Migration", "migration"))
	awaitReady(t, app)
	awaitReason(t, app, "BackedUp", "Met")
	o.poke(app)
	assert.Equal(t, 2, o.jobRuns())
	o.settle(app)
	assert.Equal(t, map[string]string{"dns.example.com/a.record": "10.0.0.1"}, get(t, job).Spec.Template.Annotations)
}

func TestJobThatEndsAndExpiresWhileTheOperatorIsDown(t *testing.T) {
	t.Parallel()
	for reason, fate := range map[string]envtest.Fate{"Met": envtest.PodSucceeded, "Failed": envtest.PodFailed} {
		t.Run(reason, func(t *testing.T) {
			o, job, setFate := jobOperator(t, envtest.PodPending)
			app := o.start(jobStep(new(int32(0)))).create(ownerv1.OwnerSpec{Value: "v1"})
			awaitReason(t, app, "Migration", "Waiting")
			o.Stop()
			setFate(fate)
			await(t, job, func(c *assert.CollectT, job *batchv1.Job) { assert.NotNil(c, job.DeletionTimestamp) })

			o.start(jobStep(new(int32(0))))
			awaitGone(t, job)
			o.poke(app)
			awaitReason(t, app, "Migration", reason)
			assert.Zero(t, o.jobRuns())
		})
	}
}

func TestJobDeletedBeforeItFinishedRunsAgain(t *testing.T) {
	t.Parallel()
	for name, ttl := range map[string]*int32{"with a TTL": new(int32(3600)), "without": nil} {
		t.Run(name, func(t *testing.T) {
			o, job, _ := jobOperator(t, envtest.PodPending)
			app := o.start(jobStep(ttl).Cleanup(dependent.GarbageCollect)).create(ownerv1.OwnerSpec{Value: "v1"})
			awaitReason(t, app, "Migration", "Waiting")
			first := get(t, job).UID
			remove(t, job, client.PropagationPolicy("Background"))
			await(t, job, func(c *assert.CollectT, job *batchv1.Job) { assert.NotEqual(c, first, job.UID) })

			t.Log("No finalizer keeps an unfinished Job beyond its owner.")
			remove(t, app)
			awaitGone(t, app, job)
		})
	}
}

func TestDeletingAFailedJobTriesItAgain(t *testing.T) {
	o, job, setFate := jobOperator(t, envtest.PodFailed)
	app := o.start(jobStep(nil)).create(ownerv1.OwnerSpec{Value: "v1"})
	awaitReason(t, app, "Migration", "Failed")
	await(t, job, func(c *assert.CollectT, job *batchv1.Job) {
		isFailed := func(entry batchv1.JobCondition) bool { return entry.Type == batchv1.JobFailed }
		assert.True(c, slices.ContainsFunc(job.Status.Conditions, isFailed), "FailureTarget may come first")
	})
	setFate(envtest.PodSucceeded)
	remove(t, job, client.PropagationPolicy("Background"))
	awaitReady(t, app)
}

func TestExcludedJobWithATTLGoesThoughItHasNotEnded(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodPending)
	app := o.start(jobStep(new(int32(0))).IncludeWhen(isOn)).create(ownerv1.OwnerSpec{Value: "v1"})
	awaitReason(t, app, "Migration", "Waiting")
	require.Contains(t, get(t, job).Finalizers, flowName)

	patch(t, app, turnOff)
	awaitGone(t, job)
}

func TestInactiveJobWithATTLIsHeldUntilItsStepIsActive(t *testing.T) {
	o, job, setFate := jobOperator(t, envtest.PodPending)
	app := o.start(jobStep(new(int32(0))).ActiveWhen(isOn)).create(ownerv1.OwnerSpec{Value: "v1"})
	awaitReason(t, app, "Migration", "Waiting")
	awaitReady(t, patch(t, app, turnOff))

	setFate(envtest.PodSucceeded)
	await(t, job, func(c *assert.CollectT, job *batchv1.Job) { assert.NotNil(c, job.DeletionTimestamp) })
	o.poke(app)
	require.Contains(t, get(t, job).Finalizers, flowName)

	awaitReason(t, patch(t, app, turnOn), "Migration", "Met")
	awaitGone(t, job)
	o.poke(app)
	assert.Equal(t, 1, o.jobRuns())
}

// awaitJobRuns checks how many Jobs the operator has created once the owner is ready.
func awaitJobRuns(t *testing.T, o *operator, app *App, want int) {
	t.Helper()
	awaitReady(t, app)
	o.poke(app)
	assert.Equal(t, want, o.jobRuns())
}

func TestFinishedJobStaysFinishedForARestoredOwnerButNotForACopy(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodSucceeded)
	app := o.start(jobStep(new(int32(0)))).create(ownerv1.OwnerSpec{Value: "v1"})
	awaitJobRuns(t, o, app, 1)
	awaitGone(t, job)
	backup := get(t, app)
	remove(t, app)
	awaitGone(t, app)
	restore := func(name string) *App {
		return create(t, &App{ObjectMeta: metav1.ObjectMeta{Namespace: o.ns, Name: name, Annotations: backup.Annotations}, Spec: backup.Spec})
	}

	restored := restore("web")
	awaitJobRuns(t, o, restored, 1)
	o.start(jobStep(new(int32(0))))
	awaitJobRuns(t, o, restored, 0)
	awaitJobRuns(t, o, restore("copy"), 1)
	awaitGone(t, job)
	awaitJobRuns(t, o, patch(t, restored, `{"spec":{"value":"v2"}}`), 2)
}

func TestBlockedStepLetsGoOfItsJob(t *testing.T) {
	t.Parallel()
	for _, situation := range []string{"it finishes", "it finishes after a restart", "it is deleted unfinished"} {
		t.Run(situation, func(t *testing.T) {
			o, job, setFate := jobOperator(t, envtest.PodPending)
			secret, login := create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")}), secretStep()
			steps := []node{login, jobStep(new(int32(0))).After(login)}
			app := o.start(steps...).create(ownerv1.OwnerSpec{Value: "v1"})
			awaitReason(t, app, "Migration", "Waiting")
			remove(t, secret)
			awaitReason(t, app, "Migration", "Blocked")
			if situation == "it finishes after a restart" {
				o.start(steps...)
			}

			runs := 0
			if situation == "it is deleted unfinished" {
				remove(t, job, client.PropagationPolicy("Background"))
				awaitGone(t, job)
				runs = 1
			}
			setFate(envtest.PodSucceeded)
			awaitGone(t, job)
			o.Requests.Reset()
			create(t, &corev1.Secret{ObjectMeta: named(o.ns, "login")})
			awaitJobRuns(t, o, app, runs)
		})
	}
}

func TestCreateOnlyJobNeverRunsAgain(t *testing.T) {
	o, job, _ := jobOperator(t, envtest.PodSucceeded)
	step := jobStep(nil).CreateOnly().IncludeWhen(isOn)
	app := o.start(step).create(ownerv1.OwnerSpec{Value: "v1"})
	awaitJobRuns(t, o, app, 1)
	awaitJobRuns(t, o, patch(t, app, `{"spec":{"value":"v2"}}`), 1)
	assert.Equal(t, "v1", get(t, job).Spec.Template.Spec.Containers[0].Image)

	remove(t, job, client.PropagationPolicy("Background"))
	o.start(step)
	for _, change := range []string{`{"spec":{"value":"v3"}}`, turnOff, turnOn} {
		awaitJobRuns(t, o, patch(t, app, change), 0)
	}
}

func TestPlanEndsThoughAnEarlierOwnersJobIsTerminating(t *testing.T) {
	o := newOperator(t)
	step := dependent.Object("Migration", &batchv1.Job{}, from(func(*App) *batchv1.Job {
		job := &batchv1.Job{ObjectMeta: named("", "migration")}
		job.Spec.Suspend, job.Spec.TTLSecondsAfterFinished, job.Spec.Template = new(true), new(int32(60)), podsOf("migration")
		job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
		return job
	}))
	job := &batchv1.Job{ObjectMeta: named(o.ns, "migration")}
	earlier := o.start(step).create(ownerv1.OwnerSpec{})
	awaitReason(t, earlier, "Migration", "Waiting")
	o.Stop()
	remove(t, patch(t, earlier, letGo))
	remove(t, job, client.PropagationPolicy(metav1.DeletePropagationBackground))

	changes := o.planOf(o.create(ownerv1.OwnerSpec{}), step)
	require.Len(t, changes, 1)
	assert.Equal(t, dependent.Create, changes[0].Action)
	assert.Contains(t, get(t, job).Finalizers, flowName)
}
