package condition_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubewait/kubewait/condition"
)

func TestReadyKnowsPopularKinds(t *testing.T) {
	const (
		claim      = "resource.k8s.io/v1 ResourceClaim"
		repository = "source.toolkit.fluxcd.io/v1 HelmRepository"
		release    = "helm.toolkit.fluxcd.io/v2 HelmRelease"
		pool       = "kafka.strimzi.io/v1beta2 KafkaNodePool"
		check      = "cluster.x-k8s.io/v1beta1 MachineHealthCheck"
		routing    = "networking.istio.io/v1 VirtualService"
		notebook   = "kubeflow.org/v1 Notebook"
		ray        = "ray.io/v1 RayCluster"
		flink      = "flink.apache.org/v1beta1 FlinkDeployment"
		template   = "templates.gatekeeper.sh/v1 ConstraintTemplate"
		rollout    = "argoproj.io/v1alpha1 Rollout"
		shoot      = "core.gardener.cloud/v1beta1 Shoot"
		listeners  = "gateway.networking.k8s.io/v1 ListenerSet"
		monitor    = "monitoring.coreos.com/v1 ServiceMonitor"

		workloadAtThree = "metadata: {annotations: {rollout.argoproj.io/workload-generation: '3'}}, "
	)
	assertReady(t, []readyCase{
		{claim, "", "status: {allocation: {devices: {}}}", met},
		{claim, "", "status: {}", pending},
		{claim, "", "status: {allocation: {}, devices: [{conditions: [{type: Ready, status: 'False'}]}]}", pending},

		{repository, "", "spec: {type: oci}", met},
		{repository, "", "spec: {type: oci}, status: {observedGeneration: -1}", met},
		{repository, "Ready=False:AuthenticationFailed", "spec: {type: oci}", pending},
		{repository, "", "status: {observedGeneration: -1}", unknown},
		{repository, "Ready=True:Succeeded", "", met},
		{release, "Released=True:InstallSucceeded", "", unknown},
		{release, "Released=True Ready=True", "", met},
		{release, "Stalled=True Ready=False", "", failed},
		{"notification.toolkit.fluxcd.io/v1beta3 Alert", "", "", met},
		{"notification.toolkit.fluxcd.io/v1beta2 Alert", "", "", unknown},

		{pool, "", "spec: {replicas: 3}, status: {observedGeneration: 2, replicas: 3, nodeIds: [0, 1, 2]}", met},
		{pool, "", "spec: {replicas: 3}, status: {observedGeneration: 2, replicas: 2}", pending},
		{pool, "", "spec: {replicas: 3}, status: {observedGeneration: 2, replicas: 4}", pending},
		{pool, "NotReady=True", "spec: {replicas: 3}, status: {observedGeneration: 2, replicas: 3}", pending},
		{pool, "", "spec: {replicas: 3}", unknown},

		{check, "RemediationAllowed=True", "status: {expectedMachines: 3, currentHealthy: 3}", met},
		{check, "RemediationAllowed=True", "status: {expectedMachines: 3, currentHealthy: 2}", pending},
		{check, "RemediationAllowed=True Paused=True", "", pending},
		{check, "", "", unknown},

		{routing, "", "", met},
		{routing, "", "status: {validationMessages: [{level: WARNING}]}", met},
		{routing, "", "status: {validationMessages: [{level: ERROR, type: {code: IST0101}}]}", pending},
		{"networking.istio.io/v1 WorkloadEntry", "Healthy=False", "", pending},
		{"security.istio.io/v1 AuthorizationPolicy", "", "", met},
		{monitor, "", "", met},
		{monitor, "", "status: {bindings: [{conditions: [{type: Accepted, status: 'False'}]}]}", pending},

		{notebook, "", "status: {readyReplicas: 1, containerState: {running: {}}}", met},
		{notebook, "", "status: {readyReplicas: 0, containerState: {running: {}}}", pending},
		{notebook, "", "status: {readyReplicas: 1, containerState: {waiting: {reason: CrashLoopBackOff}}}", pending},

		{ray, "HeadPodReady=True RayClusterProvisioned=True", "", met},
		{ray, "RayClusterProvisioned=True", "", unknown},
		{ray, "HeadPodReady=True RayClusterProvisioned=True ReplicaFailure=True", "", pending},
		{ray, "", "status: {state: ready}", met},

		{flink, "", "status: {lifecycleState: STABLE, jobStatus: {state: RUNNING}}", met},
		{flink, "", "status: {reconciliationStatus: {state: DEPLOYED}, jobStatus: {state: CREATED}}", pending},

		{template, "", "status: {created: true, byPod: [{id: a, observedGeneration: 2}]}", met},
		{template, "", "status: {created: true, byPod: [{id: a, observedGeneration: 1}]}", unknown},
		{template, "", "status: {created: true, byPod: [{id: a, errors: [{message: bad rego}]}]}", pending},

		{rollout, "", workloadAtThree + "status: {phase: Healthy, workloadObservedGeneration: '3'}", met},
		{rollout, "", workloadAtThree + "status: {phase: Healthy, workloadObservedGeneration: '2'}", unknown},

		{shoot, "APIServerAvailable=True", "status: {lastOperation: {state: Succeeded}}", met},
		{shoot, "APIServerAvailable=False", "status: {lastOperation: {state: Succeeded}}", pending},
		{shoot, "APIServerAvailable=True", "status: {lastOperation: {state: Error}}", pending},
		{shoot, "", "status: {lastOperation: {state: Failed}}", failed},

		{"cluster.x-k8s.io/v1beta1 Machine", "Ready=True", "status: {phase: Provisioned}", pending},
		{"cluster.x-k8s.io/v1beta1 Machine", "Ready=True", "status: {phase: Running}", met},
		{listeners, "Accepted=True Programmed=True", "", met},
		{listeners, "Accepted=True", "", unknown},
		{"pkg.crossplane.io/v1 Provider", "Installed=True", "", unknown},
		{"pkg.crossplane.io/v1 Provider", "Installed=True Healthy=True", "", met},
		{"autoscaling.k8s.io/v1 VerticalPodAutoscaler", "RecommendationProvided=True", "", met},
	})
}

func TestAFalseConditionOfSeverityErrorHoldsAReadyObject(t *testing.T) {
	const cluster = "cluster.x-k8s.io/v1beta1 Cluster"
	readyBut := func(entry string) string {
		return "status: {phase: Provisioned, conditions: [{type: Ready, status: 'True'}, {" + entry + "}]}"
	}
	assertReady(t, []readyCase{
		{cluster, "", readyBut("type: InfrastructureReady, status: 'False', severity: Error"), pending},
		{cluster, "", readyBut("type: Frobnicated, status: 'False', severity: Error"), pending},
		{cluster, "", readyBut("type: NodeHealthy, status: 'False', severity: Error, reason: CheckDisabled"), pending},
		{cluster, "", readyBut("type: InfrastructureReady, status: 'False', severity: Info"), met},
		{cluster, "", readyBut("type: InfrastructureReady, status: 'True', severity: Error"), met},
		{cluster, "", readyBut("type: Degraded, status: 'False', severity: Error"), met},
	})
}

// VirtualService stands for a Go type of another project.
type VirtualService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
}

func (v *VirtualService) DeepCopyObject() runtime.Object { return new(*v) }

func TestATypedObjectGetsTheRuleOfTheKindThatItNames(t *testing.T) {
	routing := &VirtualService{}
	v := condition.Ready().Evaluate(routing)
	assert.Equal(t, unknown, v.State)
	assert.Equal(t, "NoStatus", v.Reason)

	routing.APIVersion, routing.Kind = "networking.istio.io/v1", "VirtualService"
	assert.Equal(t, met, condition.Ready().Evaluate(routing).State)
}

func TestAKindThatIsKnownToReportIsNotSaidToHaveNoStatus(t *testing.T) {
	for _, kind := range []string{"argoproj.io/v1alpha1 Workflow", "argoproj.io/v1alpha1 Application", "cluster.x-k8s.io/v1beta1 Machine"} {
		v := condition.Ready().Evaluate(withConditions(t, kind, "", ""))
		assert.Equal(t, unknown, v.State, kind)
		assert.Equal(t, "NotObserved", v.Reason, kind)
	}
}
