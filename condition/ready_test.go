package condition_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/condition"
)

func TestReadyByKind(t *testing.T) {
	const (
		deployment = "apps/v1 Deployment"
		set        = "apps/v1 StatefulSet"
		route      = "gateway.networking.k8s.io/v1 HTTPRoute"
		hpa        = "autoscaling/v2 HorizontalPodAutoscaler"
		one        = "observedGeneration: 2, replicas: 1, readyReplicas: 1, availableReplicas: 1"
		three      = "observedGeneration: 2, replicas: 3, readyReplicas: 3, availableReplicas: 3"
		accepted   = "conditions: [{type: Accepted, status: 'True'}]"
		deadline   = "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]"
		quota      = "status: {observedGeneration: 2, conditions: [{type: ReplicaFailure, status: 'True', message: exceeded quota}]}"
	)
	for _, tc := range []struct {
		name, kind, fields string
		want               condition.State
		says               string
	}{
		{"paused and rolled out", deployment, "spec: {paused: true}, status: {updatedReplicas: 1, " + one + "}", met, ""},
		{"paused midway", deployment, "spec: {paused: true}, status: {" + one + "}", pending, "paused"},
		{"old replicas left", deployment, "spec: {replicas: 2}, status: {updatedReplicas: 2, " + three + "}", pending, "1 of 3 replicas are old"},
		{"scaling down", deployment, "status: {updatedReplicas: 3, " + three + "}", pending, "3 replicas exist, want 1"},
		{"zero replicas unobserved", deployment, "spec: {replicas: 0}", unknown, "not reported"},
		{"deadline of an older spec", deployment, "status: {observedGeneration: 1, " + deadline + "}", unknown, "generation 1"},
		{"deadline inherited by a rollback", deployment, "spec: {strategy: {type: Recreate}}, status: {observedGeneration: 2, " + deadline + "}", pending, ""},
		{"complete after its deadline", deployment, "status: {updatedReplicas: 1, " + one + ", " + deadline + "}", met, ""},
		{"quota", deployment, quota, pending, "exceeded quota"},
		{"quota", "v1 ReplicationController", quota, pending, "exceeded quota"},
		{"OnDelete", set, "spec: {updateStrategy: {type: OnDelete}}, status: {" + one + "}", pending, "OnDelete"},
		{"stuck after a corrected spec", set, "spec: {replicas: 3}, status: {observedGeneration: 2, replicas: 3, readyReplicas: 2, " +
			"updatedReplicas: 2, currentRevision: a, updateRevision: a}", pending, "may have to be deleted"},
		{"counts", set, "spec: {replicas: 3}, status: {" + one + "}", pending, "1 of 3 replicas ready"},
		{"reverted partition", set, "spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {updatedReplicas: 2, currentRevision: a, updateRevision: a, " + three + "}", pending, "2 of 3"},
		{"OnDelete", "apps/v1 DaemonSet", "spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, desiredNumberScheduled: 1, currentNumberScheduled: 1}", pending, "OnDelete"},
		{"suspended", "batch/v1 Job", "spec: {suspend: true}", pending, "suspended"},
		{"about to fail", "batch/v1 Job", "status: {conditions: [{type: FailureTarget, status: 'True'}]}", failed, ""},
		{"last run failed", "batch/v1 CronJob", "status: {lastScheduleTime: '2025-01-01T00:00:00Z'}", met, ""},
		{"crash loop", "v1 Pod", "status: {phase: Running, containerStatuses: [{name: a, state: {waiting: {reason: ContainerCreating}}}, {name: b, state: {waiting: {reason: CrashLoopBackOff}}}]}", pending, "container b is waiting: CrashLoopBackOff"},
		{"image pull", "v1 Pod", "status: {phase: Pending, initContainerStatuses: [{name: a, state: {waiting: {reason: ErrImagePull}}}]}", pending, "ErrImagePull"},
		{"unschedulable", "v1 Pod", "status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}", pending, "Unschedulable"},
		{"finished before a change", "v1 Pod", "status: {phase: Failed, observedGeneration: 1}", failed, ""},
		{"awaiting resize", "v1 PersistentVolumeClaim", "status: {phase: Bound, conditions: [{type: FileSystemResizePending, status: 'True'}]}", met, ""},
		{"unbound", "v1 PersistentVolumeClaim", "", pending, "not bound"},
		{"available", "v1 PersistentVolume", "status: {phase: Available}", met, ""},
		{"released", "v1 PersistentVolume", "status: {phase: Released}", pending, "Released"},
		{"detached", "storage.k8s.io/v1 VolumeAttachment", "status: {attachError: {message: busy}}", pending, "busy"},
		{"external IPs", "v1 Service", "spec: {type: LoadBalancer, externalIPs: [192.0.2.1]}", met, ""},
		{"no address", "networking.k8s.io/v1 Ingress", "status: {loadBalancer: {ingress: [{}]}}", pending, "address"},
		{"ready", "v1 Node", "status: {conditions: [{type: DiskPressure, status: 'False'}, {type: Ready, status: 'True'}]}", met, ""},
		{"lost", "v1 Node", "status: {conditions: [{type: Ready, status: Unknown, reason: NodeStatusUnknown}]}", pending, "NodeStatusUnknown"},
		{"computed", "v1 ResourceQuota", "spec: {hard: {pods: '1'}}, status: {hard: {pods: '1'}, used: {pods: '0'}}", met, ""},
		{"raised", "v1 ResourceQuota", "spec: {hard: {pods: '2'}}, status: {hard: {pods: '1'}, used: {pods: '0'}}", pending, ""},
		{"under budget", "policy/v1 PodDisruptionBudget", "status: {observedGeneration: 2, currentHealthy: 1, desiredHealthy: 3}", met, ""},
		{"no metrics", hpa, "status: {conditions: [{type: AbleToScale, status: 'True'}, {type: ScalingActive, status: 'False', reason: NoMetrics}]}", pending, "NoMetrics"},
		{"v1", "autoscaling/v1 HorizontalPodAutoscaler", `metadata: {annotations: {autoscaling.alpha.kubernetes.io/conditions: '[{"type":"AbleToScale","status":"True"},{"type":"ScalingActive","status":"True"}]'}}`, met, ""},
		{"active", "v1 Namespace", "status: {phase: Active}", met, ""},
		{"available", "apiregistration.k8s.io/v1 APIService", "status: {conditions: [{type: Available, status: 'True'}]}", met, ""},
		{"no endpoints", "apiregistration.k8s.io/v1 APIService", "status: {conditions: [{type: Available, status: 'False', reason: MissingEndpoints}]}", pending, "MissingEndpoints"},
		{"denied", "certificates.k8s.io/v1 CertificateSigningRequest", "status: {conditions: [{type: Denied, status: 'True'}]}", failed, "Denied"},
		{"no network", "v1 Node", "status: {conditions: [{type: NetworkUnavailable, status: 'True'}, {type: Ready, status: 'True'}]}", pending, "NetworkUnavailable"},
		{"cannot sync", "policy/v1 PodDisruptionBudget", "status: {observedGeneration: 2, conditions: [{type: DisruptionAllowed, status: 'False', reason: SyncFailed}]}", pending, "SyncFailed"},
		{"reclaim failed", "v1 PersistentVolume", "status: {phase: Failed}", failed, ""},
		{"bad spec", route, "status: {parents: [{parentRef: {name: a}, conditions: [{type: Accepted, status: 'False', reason: UnsupportedValue}]}]}", failed, "parent a"},
		{"issued", "certificates.k8s.io/v1 CertificateSigningRequest", "status: {certificate: YQ==}", met, ""},
		{"no status", "rbac.authorization.k8s.io/v1 Role", "", met, ""},
		{"no status", "networking.k8s.io/v1 NetworkPolicy", "", met, ""},
		{"terminating", "v1 ConfigMap", "metadata: {deletionTimestamp: '2025-01-01T00:00:00Z', finalizers: [a/b]}", pending, "a/b"},
		{"accepted", "gateway.networking.k8s.io/v1 GatewayClass", "status: {" + accepted + "}", met, ""},
		{"bad listener", "gateway.networking.k8s.io/v1 Gateway", "status: {conditions: [{type: Accepted, status: 'True'}, {type: Programmed, status: 'True'}], listeners: [{name: tls, conditions: [{type: ResolvedRefs, status: 'False'}]}]}", pending, "listener tls"},
		{"second parent silent", route, "spec: {parentRefs: [{name: a}, {name: b}]}, status: {parents: [{parentRef: {name: a}, " + accepted + "}]}", unknown, "parent b"},
		{"defaults in a reference", route, "metadata: {namespace: ns}, spec: {parentRefs: [{name: a}]}, status: {parents: [{parentRef: {name: a, kind: Gateway, namespace: ns}, " + accepted + "}]}", met, ""},
		{"borrowed name", "serving.knative.dev/v1 Service", "", unknown, "Exists()"},
		{"borrowed name", "example.com/v1 Secret", "", unknown, "Exists()"},
		{"borrowed name", "example.com/v1 Job", "status: {phase: Completed}", met, ""},
	} {
		t.Run(tc.kind+" "+tc.name, func(t *testing.T) {
			v := judge(t, condition.Ready(), object(t, tc.kind, tc.fields))
			assert.Equal(t, tc.want, v.State, v.Message)
			assert.Contains(t, v.Message, tc.says)
		})
	}
}

// Service borrows a built-in name, and has no TypeMeta to say otherwise.
type Service struct{ Widget }

func TestATypedKindThatBorrowsANameGoesByConvention(t *testing.T) {
	assert.Equal(t, unknown, condition.Ready().Evaluate(&Service{}).State)
}

func TestAMetadataOnlyObjectIsJudgedOnItsMetadataAlone(t *testing.T) {
	of := func(kind string) *metav1.PartialObjectMetadata {
		return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}, ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	}
	assert.Equal(t, met, condition.Ready().Evaluate(of("Secret")).State)
	assert.Equal(t, met, condition.Field(".metadata.name", "a").Evaluate(of("Service")).State)
	for _, c := range []condition.Condition{
		condition.Ready(), condition.Status("Ready", "True"), condition.Field(".spec.type"), condition.Field("..type"),
		always(met),
	} {
		assert.Equal(t, unknown, c.Evaluate(of("Service")).State, c)
	}
}
