package readiness

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/test/envtest"
)

func selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": "app"}}
}

func template() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: selector().MatchLabels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:1"}}},
	}
}

func image(tag string) string {
	return `"template":{"spec":{"containers":[{"name":"app","image":"app:` + tag + `"}]}}`
}

// assertRunning wants exactly n Pods that are not on their way out, all ready,
// and all from the template but for a StatefulSet's below the partition.
func assertRunning(t *testing.T, pods []corev1.Pod, n, partition int32, template corev1.PodTemplateSpec) {
	t.Helper()
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	assert.Equal(t, int(n), len(pods), "Pods when Met")
	for _, pod := range pods {
		assert.True(t, isReady(pod), "Met while %s is not ready", pod.Name)
		if ordinal, _ := strconv.Atoi(pod.Labels[appsv1.PodIndexLabel]); ordinal >= int(partition) {
			assert.Equal(t, template.Spec.Containers[0].Image, pod.Spec.Containers[0].Image, "Met while %s is old", pod.Name)
		}
	}
}

func deletePods(t *testing.T, namespace string) {
	t.Helper()
	require.NoError(t, testbed.Client().DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace(namespace)))
}

func TestADeploymentIsNeverMetEarly(t *testing.T) {
	t.Parallel()
	a := start(t, &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(2)), Selector: selector(), Template: template()}},
		&appsv1.DeploymentList{},
		func(d *appsv1.Deployment, pods []corev1.Pod) {
			assertRunning(t, pods, *d.Spec.Replicas, 0, d.Spec.Template)
		})
	a.settle()
	a.change(`"replicas":4`)
	a.settle()
	a.change(image("2"))
	a.settle()
	a.change(`"replicas":2`)
	a.until(condition.Met)

	a.change(`"paused":true`)
	a.until(condition.Met)
	a.change(image("3"))
	assert.Contains(t, a.until(condition.Pending).Message, "paused")
	a.change(`"paused":false,"strategy":{"type":"Recreate","rollingUpdate":null}`)
	a.settle()

	// Under Recreate, the controller sometimes never starts the deadline's clock.
	a.change(image("broken") + `,"progressDeadlineSeconds":1,"strategy":{"type":"RollingUpdate"}`)
	a.let(envtest.PodUnready)
	assert.Equal(t, "ProgressDeadlineExceeded", a.until(condition.Failed).Reason)
	a.change(image("4") + `,"progressDeadlineSeconds":600,"strategy":{"type":"Recreate","rollingUpdate":null}`)
	a.settle()
	a.change(`"replicas":0`)
	a.until(condition.Met)
}

func TestAStatefulSetIsNeverMetEarly(t *testing.T) {
	t.Parallel()
	a := start(t, &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Replicas: new(int32(2)), Selector: selector(), Template: template()}},
		&appsv1.StatefulSetList{},
		func(s *appsv1.StatefulSet, pods []corev1.Pod) {
			var partition int32
			if rolling := s.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
				partition = *rolling.Partition
			}
			assertRunning(t, pods, *s.Spec.Replicas, partition, s.Spec.Template)
		})
	partition := func(n string) string { return `"updateStrategy":{"rollingUpdate":{"partition":` + n + `}}` }
	a.settle()
	a.change(`"replicas":3`)
	a.settle()
	a.change(image("2"))
	a.settle()

	a.change(image("3") + "," + partition("2"))
	a.settle()
	a.change(image("2"))
	a.settle()
	a.change(image("3") + "," + partition("1"))
	a.settle()
	a.change(partition("0"))
	a.stall()
	a.settle()

	a.change(image("4") + `,"updateStrategy":{"type":"OnDelete","rollingUpdate":null}`)
	assert.Equal(t, "OnDelete", a.until(condition.Pending).Reason)
	deletePods(t, a.obj.Namespace)
	a.settle()
	a.change(`"replicas":1`)
	a.until(condition.Met)
}

func TestADaemonSetIsNeverMetEarly(t *testing.T) {
	t.Parallel()
	a := start(t, &appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Selector: selector(), Template: template()}},
		&appsv1.DaemonSetList{},
		func(d *appsv1.DaemonSet, pods []corev1.Pod) {
			if len(d.Spec.Template.Spec.NodeSelector) == 0 {
				assertRunning(t, pods, 1, 0, d.Spec.Template)
			} else {
				assertRunning(t, pods, 0, 0, d.Spec.Template)
			}
		})
	a.settle()
	a.change(image("2"))
	a.settle()
	a.change(image("3") + `,"updateStrategy":{"rollingUpdate":{"maxSurge":1,"maxUnavailable":0}}`)
	a.stall()
	a.settle()
	a.change(`"template":{"spec":{"nodeSelector":{"no":"node"}}}`)
	a.until(condition.Met)
	// The image is new, as the controller counts a terminating Pod of the same revision as ready.
	a.change(`"template":{"spec":{"nodeSelector":null,"containers":[{"name":"app","image":"app:back"}]}}`)
	a.settle()

	a.change(image("4") + `,"updateStrategy":{"type":"OnDelete","rollingUpdate":null}`)
	assert.Equal(t, "OnDelete", a.until(condition.Pending).Reason)
	deletePods(t, a.obj.Namespace)
	a.settle()
}

func startJob(t *testing.T, spec batchv1.JobSpec) *audit[*batchv1.Job] {
	t.Helper()
	spec.Template = template()
	spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return start(t, &batchv1.Job{Spec: spec}, &batchv1.JobList{}, func(job *batchv1.Job, pods []corev1.Pod) {
		pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodSucceeded })
		assert.Equal(t, int(*job.Spec.Completions), len(pods), "succeeded Pods when Met")
	})
}

func TestAJobIsMetOnlyOnceComplete(t *testing.T) {
	t.Parallel()
	a := startJob(t, batchv1.JobSpec{Completions: new(int32(3)), Suspend: new(true)})
	assert.Equal(t, "Suspended", a.until(condition.Pending).Reason)
	a.change(`"suspend":false`)
	a.until(condition.Pending)
	a.change(`"parallelism":2`)
	a.settle()
}

func TestAJobOutOfRetriesIsFailed(t *testing.T) {
	t.Parallel()
	a := startJob(t, batchv1.JobSpec{BackoffLimit: new(int32(0))})
	a.let(envtest.PodFailed)
	assert.Equal(t, "BackoffLimitExceeded", a.until(condition.Failed).Reason)
}
