//go:build upgrade

package upgrade

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

// cluster reads the test's namespace, and does the work of Kubernetes' own controllers.
type cluster struct {
	t         *testing.T
	namespace string
}

func (c cluster) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: c.namespace, Name: name}
}

func (c cluster) owner(name string) *ownerv1.Owner { return &ownerv1.Owner{ObjectMeta: c.named(name)} }

func (c cluster) create(name, target string) {
	testbed.CreateOwner(c.t, c.namespace, name, ownerv1.OwnerSpec{Target: target})
}

func (c cluster) delete(obj client.Object) {
	c.t.Helper()
	require.NoError(c.t, testbed.Client().Delete(c.t.Context(), obj, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

func (c cluster) patch(obj client.Object, patch string) {
	c.t.Helper()
	require.NoError(c.t, testbed.Client().Patch(c.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (c cluster) await(obj client.Object, want condition.Condition) {
	c.t.Helper()
	waittest.Await(c.t, testbed.Client(), waitfor.Object(obj, want), testbed.Patience)
}

func (c cluster) awaitReason(owner, conditionType, reason string) {
	c.t.Helper()
	c.await(c.owner(owner), condition.Field(fmt.Sprintf(`{.status.conditions[?(@.type==%q)].reason}`, conditionType), reason))
}

// setStatus waits for the object, and patches its status with the result of status.
func (c cluster) setStatus(obj client.Object, status func() string) {
	c.t.Helper()
	c.await(obj, condition.Exists())
	patch := client.RawPatch(types.MergePatchType, []byte(`{"status":`+status()+`}`))
	require.NoError(c.t, testbed.Client().Status().Patch(c.t.Context(), obj, patch))
}

const (
	jobComplete = `{"startTime":"2026-01-01T00:00:00Z","completionTime":"2026-01-01T00:00:01Z","succeeded":1,"conditions":[
		{"type":"SuccessCriteriaMet","status":"True"},{"type":"Complete","status":"True"}]}`
	jobFailed = `{"startTime":"2026-01-01T00:00:00Z","failed":1,"conditions":[
		{"type":"FailureTarget","status":"True"},{"type":"Failed","status":"True"}]}`
)

// endJob gives the Job its last status, and deletes it as its TTL would.
func (c cluster) endJob(name, status string) {
	c.t.Helper()
	job := &batchv1.Job{ObjectMeta: c.named(name)}
	c.setStatus(job, func() string { return status })
	c.delete(job)
}

func (c cluster) rollOut(name string) {
	c.t.Helper()
	web := &appsv1.Deployment{ObjectMeta: c.named(name)}
	c.setStatus(web, func() string {
		return fmt.Sprintf(`{"observedGeneration":%d,"replicas":2,"updatedReplicas":2,"readyReplicas":2,"availableReplicas":2,"conditions":[
			{"type":"Available","status":"True"},{"type":"Progressing","status":"True","reason":"NewReplicaSetAvailable"}]}`, web.Generation)
	})
}

// wait is what a condition stores, less its text.
type wait struct {
	Reason string
	reschedule.Progress
}

// waits returns every condition of every owner, by "owner/type".
func (c cluster) waits(t require.TestingT) map[string]wait {
	var owners ownerv1.OwnerList
	require.NoError(t, testbed.Client().List(c.t.Context(), &owners, client.InNamespace(c.namespace)))
	waits := map[string]wait{}
	for _, owner := range owners.Items {
		for _, stored := range owner.Status.Conditions {
			progress, _ := reschedule.ProgressOf(stored)
			waits[owner.Name+"/"+stored.Type] = wait{stored.Reason, progress}
		}
	}
	return waits
}

// dependents returns the UID and generation of what the workflows have made, by kind
// and name. A rollout would raise the generation.
func (c cluster) dependents() map[string]string {
	found := map[string]string{}
	for list, namespace := range map[client.ObjectList]string{
		&corev1.SecretList{}: c.namespace, &appsv1.DeploymentList{}: c.namespace, &corev1.ConfigMapList{}: "default",
	} {
		require.NoError(c.t, testbed.Client().List(c.t.Context(), list, client.InNamespace(namespace)))
		require.NoError(c.t, meta.EachListItem(list, func(item runtime.Object) error {
			obj := item.(client.Object)
			found[fmt.Sprintf("%T %s", obj, obj.GetName())] = fmt.Sprint(obj.GetUID(), " at generation ", obj.GetGeneration())
			return nil
		}))
	}
	return found
}

// countJobs counts the Jobs that are created from now on, by name. The count is
// complete when the function that it returns is called.
func (c cluster) countJobs() func() map[string]int {
	var jobs batchv1.JobList
	require.NoError(c.t, testbed.Client().List(c.t.Context(), &jobs, client.InNamespace(c.namespace)))
	history, err := testbed.Client().Watch(c.t.Context(), &jobs, client.InNamespace(c.namespace),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: jobs.ResourceVersion}})
	require.NoError(c.t, err)

	const lastJob = "end-of-history"
	counted := make(chan map[string]int, 1)
	go func() {
		defer close(counted)
		defer history.Stop()
		created := map[string]int{}
		for event := range history.ResultChan() {
			job, isJob := event.Object.(*batchv1.Job)
			switch {
			case !isJob || event.Type != "ADDED":
			case job.Name == lastJob:
				counted <- created
				return
			default:
				created[job.Name]++
			}
		}
	}()
	return func() map[string]int {
		pod := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: "app"}}}
		require.NoError(c.t, testbed.Client().Create(c.t.Context(),
			&batchv1.Job{ObjectMeta: c.named(lastJob), Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: pod}}}))
		created, complete := <-counted
		assert.True(c.t, complete, "the watch of Jobs broke")
		return created
	}
}
