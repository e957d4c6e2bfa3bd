//go:build unix

package envtest

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestWorkloads(t *testing.T) {
	t.Parallel()
	var fates, asked sync.Map // by the label "app"
	cp, _ := start(t, Options{ControllerManager: true, PodFate: func(pod *corev1.Pod) Fate {
		asked.Store(pod.Labels["app"], true)
		fate, _ := fates.LoadOrStore(pod.Labels["app"], PodDefault)
		return fate.(Fate)
	}})
	c, err := client.New(cp.Config(), client.Options{})
	require.NoError(t, err)

	named := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"app": name}}
	}
	selector := func(name string) *metav1.LabelSelector { return &metav1.LabelSelector{MatchLabels: named(name).Labels} }
	template := func(name string, restart corev1.RestartPolicy) corev1.PodTemplateSpec {
		return corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: named(name).Labels},
			Spec:       corev1.PodSpec{RestartPolicy: restart, Containers: []corev1.Container{{Name: "main", Image: "app"}}},
		}
	}
	until := func(t *testing.T, obj client.Object, holds func() bool) {
		t.Helper()
		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			require.NoError(collect, c.Get(t.Context(), client.ObjectKeyFromObject(obj), obj))
			assert.True(collect, holds(), "%+v", obj)
		}, patience, tick)
	}

	t.Run("Pods run by default, and go with their owner", func(t *testing.T) {
		deployment := &appsv1.Deployment{ObjectMeta: named("d"), Spec: appsv1.DeploymentSpec{Selector: selector("d"), Template: template("d", "")}}
		stateful := &appsv1.StatefulSet{ObjectMeta: named("s"), Spec: appsv1.StatefulSetSpec{Selector: selector("s"), Template: template("s", ""), Replicas: new(int32(2))}}
		daemon := &appsv1.DaemonSet{ObjectMeta: named("ds"), Spec: appsv1.DaemonSetSpec{Selector: selector("ds"), Template: template("ds", "")}}
		rc := &corev1.ReplicationController{ObjectMeta: named("rc"), Spec: corev1.ReplicationControllerSpec{Template: new(template("rc", ""))}}
		for obj, ready := range map[client.Object]func() bool{
			deployment: func() bool { return deployment.Status.AvailableReplicas == 1 },
			stateful:   func() bool { return stateful.Status.ReadyReplicas == 2 },
			daemon:     func() bool { return daemon.Status.NumberReady == 1 },
			rc:         func() bool { return rc.Status.ReadyReplicas == 1 },
		} {
			require.NoError(t, c.Create(t.Context(), obj))
			until(t, obj, ready)
			require.NoError(t, c.Delete(t.Context(), obj, client.PropagationPolicy(metav1.DeletePropagationBackground)))
		}
		require.Eventually(t, func() bool {
			var pods corev1.PodList
			return c.List(t.Context(), &pods) == nil && len(pods.Items) == 0
		}, patience, tick)
	})

	t.Run("a held Pod follows its fate as that changes", func(t *testing.T) {
		fates.Store("held", PodPending)
		pod := &corev1.Pod{ObjectMeta: named("held"), Spec: template("held", "").Spec}
		require.NoError(t, c.Create(t.Context(), pod))
		for range 2 {
			require.Eventually(t, func() bool { _, ok := asked.LoadAndDelete("held"); return ok }, patience, tick)
		}
		until(t, pod, func() bool { return pod.Status.Phase == corev1.PodPending && pod.Spec.NodeName != "" })
		for _, step := range []struct {
			fate  Fate
			phase corev1.PodPhase
			ready bool
		}{
			{PodUnready, corev1.PodRunning, false},
			{PodReady, corev1.PodRunning, true},
			{PodUnready, corev1.PodRunning, false},
			{PodFailed, corev1.PodFailed, false},
		} {
			fates.Store("held", step.fate)
			until(t, pod, func() bool {
				return pod.Status.Phase == step.phase && pod.Status.ContainerStatuses[0].Ready == step.ready
			})
		}
	})

	claimSpec := corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
	}
	untilGone := func(t *testing.T, obj client.Object) {
		t.Helper()
		require.Eventually(t, func() bool {
			return apierrors.IsNotFound(c.Get(t.Context(), client.ObjectKeyFromObject(obj), obj))
		}, patience, tick)
	}

	t.Run("a claim is bound, grows, and takes its volume with it once no Pod uses it", func(t *testing.T) {
		store := &appsv1.StatefulSet{ObjectMeta: named("store"), Spec: appsv1.StatefulSetSpec{
			Selector: selector("store"), Template: template("store", ""), Replicas: new(int32(3)),
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: claimSpec}},
		}}
		require.NoError(t, c.Create(t.Context(), store))
		until(t, store, func() bool { return store.Status.ReadyReplicas == 3 })
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: named("data-store-2")}
		require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(claim), claim))
		require.Equal(t, corev1.ClaimBound, claim.Status.Phase)
		assert.Equal(t, "1Gi", claim.Status.Capacity.Storage().String())

		grow := client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"resources":{"requests":{"storage":"5Gi"}}}}`))
		require.NoError(t, c.Patch(t.Context(), claim, grow))
		until(t, claim, func() bool { return claim.Status.Capacity.Storage().String() == "5Gi" })
		volume := &corev1.PersistentVolume{}
		require.NoError(t, c.Get(t.Context(), client.ObjectKey{Name: claim.Spec.VolumeName}, volume))
		assert.Equal(t, "5Gi", volume.Spec.Capacity.Storage().String())

		require.NoError(t, c.Delete(t.Context(), claim))
		until(t, claim, func() bool { return claim.DeletionTimestamp != nil })
		require.NoError(t, c.Delete(t.Context(), store))
		untilGone(t, claim)
		untilGone(t, volume)
	})

	t.Run("a Pod is not scheduled before its claim is bound", func(t *testing.T) {
		pod := &corev1.Pod{ObjectMeta: named("early"), Spec: template("early", "").Spec}
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "late"},
		}}}
		later := &corev1.Pod{ObjectMeta: named("later"), Spec: template("later", "").Spec}
		require.NoError(t, c.Create(t.Context(), pod))
		require.NoError(t, c.Create(t.Context(), later))
		until(t, later, func() bool { return later.Status.Phase == corev1.PodRunning })
		require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		assert.Empty(t, pod.Spec.NodeName)

		require.NoError(t, c.Create(t.Context(), &corev1.PersistentVolumeClaim{ObjectMeta: named("late"), Spec: claimSpec}))
		until(t, pod, func() bool { return pod.Status.Phase == corev1.PodRunning })
	})

	t.Run("a disruption budget follows its Pods", func(t *testing.T) {
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: named("guarded"), Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: selector("guarded"), MaxUnavailable: new(intstr.FromInt32(1)),
		}}
		require.NoError(t, c.Create(t.Context(), budget))
		require.NoError(t, c.Create(t.Context(), &appsv1.StatefulSet{ObjectMeta: named("guarded"), Spec: appsv1.StatefulSetSpec{
			Selector: selector("guarded"), Template: template("guarded", ""), Replicas: new(int32(2)),
		}}))
		until(t, budget, func() bool { return budget.Status.CurrentHealthy == 2 && budget.Status.DisruptionsAllowed == 1 })
		fates.Store("guarded", PodUnready)
		until(t, budget, func() bool { return budget.Status.CurrentHealthy == 0 && budget.Status.DisruptionsAllowed == 0 })
	})

	t.Run("Jobs succeed by default, can fail, and expire", func(t *testing.T) {
		fates.Store("bad", PodFailed)
		good := &batchv1.Job{ObjectMeta: named("good"), Spec: batchv1.JobSpec{Template: template("good", corev1.RestartPolicyNever)}}
		bad := &batchv1.Job{ObjectMeta: named("bad"), Spec: batchv1.JobSpec{Template: template("bad", corev1.RestartPolicyNever), BackoffLimit: new(int32(0))}}
		require.NoError(t, c.Create(t.Context(), good))
		require.NoError(t, c.Create(t.Context(), bad))
		until(t, good, func() bool { return good.Status.CompletionTime != nil })
		until(t, bad, func() bool { return bad.Status.Failed == 1 })

		require.NoError(t, c.Patch(t.Context(), good, client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"ttlSecondsAfterFinished":0}}`))))
		untilGone(t, good)
	})
}
