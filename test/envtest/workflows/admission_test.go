package workflows

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

func (o *operator) admit(resourceName string, handle func(admission.Request) admission.Response) {
	o.t.Helper()
	uninstall, err := testbed.InstallWebhook(o.t.Context(), o.ns, []string{resourceName}, handle)
	require.NoError(o.t, err)
	o.t.Cleanup(uninstall)
}

// mutate has a webhook change the objects of a resource as they are created or updated.
func mutate[T any](o *operator, resourceName string, change func(*T, admission.Request)) {
	o.t.Helper()
	o.admit(resourceName, func(req admission.Request) admission.Response {
		if req.Operation == admissionv1.Delete {
			return admission.Allowed("")
		}
		obj := new(T)
		assert.NoError(o.t, json.Unmarshal(req.Object.Raw, obj))
		change(obj, req)
		changed, err := json.Marshal(obj)
		assert.NoError(o.t, err)
		return admission.PatchResponseFromRaw(req.Object.Raw, changed)
	})
}

func TestFieldThatAWebhookSetAtCreationIsNoChange(t *testing.T) {
	t.Parallel()
	for _, replaces := range []bool{false, true} {
		t.Run(fmt.Sprint("Replace is ", replaces), func(t *testing.T) {
			o := newOperator(t)
			mutate(o, "persistentvolumeclaims", func(claim *corev1.PersistentVolumeClaim, req admission.Request) {
				if req.Operation == admissionv1.Create {
					claim.Spec.StorageClassName = new("encrypted")
				}
			})
			mutate(o, "jobs", func(job *batchv1.Job, req admission.Request) {
				if req.Operation == admissionv1.Create {
					job.Spec.Template.Spec.NodeSelector["flavor"] = "spot"
				}
			})
			claimStep := dependent.Object("Claim", &corev1.PersistentVolumeClaim{}, from(func(app *App) *corev1.PersistentVolumeClaim {
				claim := claimAt("", "data")
				claim.Labels = map[string]string{"version": app.Spec.Value}
				return claim
			})).AllowDataLoss().ReadyWhen(condition.Exists())
			queuedStep := dependent.Object("Job", &batchv1.Job{}, from(func(app *App) *batchv1.Job {
				job := &batchv1.Job{ObjectMeta: named("", "queued"), Spec: batchv1.JobSpec{Template: podsOf("queued")}}
				job.Labels = map[string]string{"version": app.Spec.Value}
				job.Spec.Template.Spec.RestartPolicy, job.Spec.Template.Spec.NodeSelector = corev1.RestartPolicyNever, map[string]string{"pool": "batch"}
				return job
			})).ReadyWhen(condition.Exists())
			if replaces {
				claimStep.Replace()
				queuedStep.Replace()
			}
			app := o.start(claimStep, queuedStep).create(ownerv1.OwnerSpec{Value: "1"})
			awaitReady(t, app)
			objects := []client.Object{get(t, claimAt(o.ns, "data")), get(t, &batchv1.Job{ObjectMeta: named(o.ns, "queued")})}

			awaitReady(t, patch(t, app, `{"spec":{"value":"2"}}`))
			o.start(claimStep, queuedStep).settle(app)
			awaitReady(t, patch(t, app, `{"spec":{"value":"3"}}`))
			unreplaced(t, objects...)
			for _, obj := range objects {
				assert.Equal(t, "3", get(t, obj).GetLabels()["version"])
			}
		})
	}
}

func TestImageThatAWebhookRewroteOnceIsPutBack(t *testing.T) {
	o := newOperator(t)
	mutate(o, "deployments", func(web *appsv1.Deployment, req admission.Request) {
		if web.Labels["touched"] != "" && !strings.Contains(string(req.OldObject.Raw), `"touched":`) {
			web.Spec.Template.Spec.Containers[0].Image = "rewritten"
		}
	})
	app := o.start(webStep().ReadyWhen(condition.Exists())).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReady(t, app)

	web := patch(t, webAt(o.ns), `{"metadata":{"labels":{"touched":"yes"}}}`)
	require.Equal(t, "rewritten", imageOf(web))
	await(t, web, func(c *assert.CollectT, web *appsv1.Deployment) { assert.Equal(c, "web:v1", imageOf(web)) })
}

func TestImageThatAWebhookAlwaysRewritesIsLeftToTheServer(t *testing.T) {
	testbed.RequireWorkloads(t)
	o := newOperator(t)
	mutate(o, "deployments", func(web *appsv1.Deployment, _ admission.Request) {
		web.Spec.Template.Spec.Containers[0].Image = "mirror/" + strings.TrimPrefix(imageOf(web), "mirror/")
	})
	app := o.start(webStep()).create(ownerv1.OwnerSpec{Value: "1"})
	awaitReady(t, app)
	o.settle(app)
	before := get(t, webAt(o.ns))

	o.start(webStep()).settle(app)
	awaitReady(t, app)
	assert.Equal(t, before.Spec, get(t, before).Spec)
	assert.Empty(t, o.events(t, "ApplyLoop"))
}

func TestWebhooksDenialShowsNoSecretValue(t *testing.T) {
	t.Parallel()
	const value = "correct-horse-battery"
	secretAt := func(ns string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: named(ns, "login"), StringData: map[string]string{"password": value}}
	}
	deny := func(o *operator, operation admissionv1.Operation) {
		o.admit("secrets", func(req admission.Request) admission.Response {
			if req.Operation != operation {
				return admission.Allowed("")
			}
			return admission.Denied("not this one: " + value + " or " + base64.StdEncoding.EncodeToString([]byte(value)))
		})
	}
	t.Run("of a deletion", func(t *testing.T) {
		o := newOperator(t)
		deny(o, admissionv1.Delete)
		step := dependent.Object("Login", &corev1.Secret{}, from(func(*App) *corev1.Secret { return secretAt("") }))
		app := o.start(step).create(ownerv1.OwnerSpec{})
		awaitReady(t, app)
		o.Stop()
		remove(t, app)
		o.start(step)
		assert.Contains(t, awaitReason(t, app, "Login", "CheckFailed"), "not this one")
		o.neverShowed(app, value)
	})
	t.Run("of an adoption", func(t *testing.T) {
		o := newOperator(t)
		deny(o, admissionv1.Update)
		create(t, secretAt(o.ns))
		app := o.start(dependent.Object("Login", &corev1.Secret{}, from(func(*App) *corev1.Secret {
			return &corev1.Secret{ObjectMeta: named("", "login"), StringData: map[string]string{"password": "another-password"}}
		})).Adopt().CreateOnly()).create(ownerv1.OwnerSpec{})
		assert.Contains(t, awaitReason(t, app, "Login", "CheckFailed"), "not this one")
		o.neverShowed(app, value)
	})
}
