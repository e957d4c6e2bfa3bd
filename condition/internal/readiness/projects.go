package readiness

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/condition/internal/view"
)

var helmRepository = schema.GroupKind{Group: "source.toolkit.fluxcd.io", Kind: "HelmRepository"}

// projectRules are for popular custom kinds that the conventions get wrong.
var projectRules = indexByKind([]kindsRule{
	{"networking.istio.io", "DestinationRule EnvoyFilter Gateway ProxyConfig ServiceEntry Sidecar VirtualService " +
		"WorkloadEntry WorkloadGroup", istioReady},
	{"security.istio.io", "AuthorizationPolicy PeerAuthentication RequestAuthentication", istioReady},
	{"telemetry.istio.io", "Telemetry", istioReady},
	{"extensions.istio.io", "WasmPlugin", istioReady},

	{"monitoring.coreos.com", "AlertmanagerConfig PodMonitor Probe PrometheusRule ScrapeConfig ServiceMonitor",
		readyUnlessOpposed},
	{"argoproj.io", "AppProject ClusterWorkflowTemplate CronWorkflow WorkflowTemplate", readyUnlessOpposed},
	{"apiextensions.crossplane.io", "Composition EnvironmentConfig", readyUnlessOpposed},
	{"snapshot.storage.k8s.io", "VolumeSnapshotClass", readyUnlessOpposed},

	{"helm.toolkit.fluxcd.io", "HelmRelease", requireConditions("Ready")},
	{"kustomize.toolkit.fluxcd.io", "Kustomization", requireConditions("Ready")},
	{"pkg.crossplane.io", "Configuration Function Provider", requireConditions("Installed", "Healthy")},
	{"autoscaling.k8s.io", "VerticalPodAutoscaler", requireConditions("RecommendationProvided")},

	{helmRepository.Group, helmRepository.Kind, helmRepositoryReady},
	{"notification.toolkit.fluxcd.io", "Alert Provider", fluxNotificationReady},
	{"kafka.strimzi.io", "KafkaNodePool", kafkaNodePoolReady},
	{"cluster.x-k8s.io", "MachineHealthCheck", machineHealthCheckReady},
	{"cluster.x-k8s.io", "Machine", machineReady},
	{"machine.openshift.io", "Machine", machineReady},
	{"kubeflow.org", "Notebook", notebookReady},
	{"ray.io", "RayCluster", rayClusterReady},
	{"flink.apache.org", "FlinkDeployment", flinkDeploymentReady},
	{"templates.gatekeeper.sh", "ConstraintTemplate", constraintTemplateReady},
	{"argoproj.io", "Application Workflow", byConvention}, // They report, but have no status subresource to say so.
	{"argoproj.io", "Rollout", argoRolloutReady},
	{"core.gardener.cloud", "Shoot", shootReady},
})

// kindsRule is the rule for some kinds of one group. The kinds are separated by spaces.
type kindsRule struct {
	group, kinds string
	judge        func(resource) Verdict
}

func indexByKind(table []kindsRule) map[schema.GroupKind]func(resource) Verdict {
	index := map[schema.GroupKind]func(resource) Verdict{}
	for _, row := range table {
		for kind := range strings.FieldsSeq(row.kinds) {
			index[schema.GroupKind{Group: row.group, Kind: kind}] = row.judge
		}
	}
	return index
}

// requireConditions returns a rule that wants these conditions True, and no objection.
func requireConditions(types ...string) func(resource) Verdict {
	return func(r resource) Verdict {
		v := readyUnlessOpposed(r)
		for _, conditionType := range types {
			if v.State != Met {
				break
			}
			v = r.require(r.status.Get("conditions"), conditionType)
		}
		return v
	}
}

// istioReady judges Istio's configuration kinds. They are Met without a status, because istiod writes one
// only if it is set up to.
func istioReady(r resource) Verdict {
	for finding := range r.status.Get("validationMessages").Items {
		const errorLevel = 3 // the number behind ERROR in Istio's Go types
		if isOneOf(finding.Str("level"), "ERROR") || finding.Int("level") == errorLevel {
			findingType := finding.Get("type")
			return Verdict{Pending, "ValidationError", Explain("Istio's analysis reports an error", findingType.Str("code"),
				findingType.Str("name"))}
		}
	}
	return readyUnlessOpposed(r)
}

// isStaticHelmRepository reports whether o is an OCI HelmRepository that no controller reports on, as in Flux
// since 2.2. Its observedGeneration can stay at the default of -1.
func isStaticHelmRepository(o *view.Object) bool {
	return o.GVK.GroupKind() == helmRepository && o.Get("spec").Str("type") == "oci" &&
		o.Get("status").Get("conditions").Len() == 0
}

func helmRepositoryReady(r resource) Verdict {
	if isStaticHelmRepository(&r.Object) {
		return present
	}
	return byConvention(r)
}

// fluxNotificationReady judges Flux's Alert and Provider, which have a status only up to v1beta2.
func fluxNotificationReady(r resource) Verdict {
	if r.GVK.Version == "v1beta1" || r.GVK.Version == "v1beta2" {
		return byConvention(r)
	}
	return readyUnlessOpposed(r)
}

// kafkaNodePoolReady is Met when the pool's nodes are part of the cluster. Whether they run shows only on the
// Kafka object.
func kafkaNodePoolReady(r resource) Verdict {
	if !r.hasObservedGeneration {
		return notObserved
	}
	have := r.status.IntOr("replicas", int64(r.status.Get("nodeIds").Len()))
	if want := r.Get("spec").IntOr("replicas", have); have < want {
		return tooFew("NodesNotAssigned", have, want, "nodes assigned")
	}
	return readyUnlessOpposed(r)
}

func machineHealthCheckReady(r resource) Verdict {
	if healthy, want := r.status.Int("currentHealthy"), r.status.Int("expectedMachines"); healthy < want {
		return tooFew("MachinesNotHealthy", healthy, want, "machines healthy")
	}
	if v := r.require(r.status.Get("conditions"), "RemediationAllowed"); v.State != Met {
		return v
	}
	return readyUnlessOpposed(r)
}

// machineReady judges a Machine by convention, except that the phase Provisioned is Pending: the machine
// exists, but is not a Node yet.
func machineReady(r resource) Verdict {
	v := byConvention(r)
	if v.State == Met && r.status.Str("phase") == "Provisioned" {
		return phaseVerdict(r, Pending)
	}
	return v
}

// notebookReady judges a Kubeflow Notebook by the state of its one Pod.
func notebookReady(r resource) Verdict {
	for _, state := range [...]string{"waiting", "terminated"} {
		if detail := r.status.Get("containerState").Get(state); detail.Exists() {
			reason := detail.Str("reason")
			return Verdict{Pending, cmp.Or(reason, "NotRunning"),
				Explain("its container is "+state, reason, Clip(detail.Str("message")))}
		}
	}
	if r.status.Int("readyReplicas") == 0 || !r.status.Get("containerState").Get("running").Exists() {
		return Verdict{Pending, "NotReady", "its Pod is not running and ready yet"}
	}
	return readyUnlessOpposed(r)
}

var rayConditionsReady = requireConditions("HeadPodReady", "RayClusterProvisioned")

// rayClusterReady judges a RayCluster. It needs HeadPodReady too, because RayClusterProvisioned stays True
// once set. Versions that write no conditions are judged by convention, from their state.
func rayClusterReady(r resource) Verdict {
	if r.status.Get("conditions").Len() == 0 {
		return byConvention(r)
	}
	return rayConditionsReady(r)
}

// flinkDeploymentReady judges a FlinkDeployment by convention, and then by its job, if it has one. The other
// fields say DEPLOYED and READY before the job runs.
func flinkDeploymentReady(r resource) Verdict {
	v := byConvention(r)
	job := r.status.Get("jobStatus")
	if state := job.Str("state"); v.State == Met && !isOneOf(state, "", "RUNNING", "FINISHED") {
		return phaseIs(Pending, job, "jobStatus.state", state)
	}
	return v
}

// constraintTemplateReady judges Gatekeeper's ConstraintTemplate, on which each of Gatekeeper's Pods reports.
func constraintTemplateReady(r resource) Verdict {
	for pod := range r.status.Get("byPod").Items {
		if text := errorText(pod.Get("errors")); text != "" {
			return inPart("Pod", pod.Str("id"), Verdict{Pending, "Error", text})
		}
		if observed, behind := pod.Behind(r.Generation); behind {
			return stale("the report of Pod "+pod.Str("id"), observed, r.Generation)
		}
	}
	if !r.status.Get("created").IsTrue() {
		return Verdict{Pending, "NotCreated", "its constraint kind is not created yet"}
	}
	return isReady
}

// argoRolloutReady judges an Argo Rollout by convention, once it has observed the workload that it takes its
// template from. A change to that workload does not advance the Rollout's own generation.
func argoRolloutReady(r resource) Verdict {
	generation := r.Get("metadata").Get("annotations").Int("rollout.argoproj.io/workload-generation")
	if observed, ok := r.status.NumberAt("workloadObservedGeneration"); ok && observed < generation {
		return stale("the status of its workload", observed, generation)
	}
	return byConvention(r)
}

// shootReady judges a Gardener Shoot by its last operation, because its conditions are all about parts.
func shootReady(r resource) Verdict {
	operation := r.status.Get("lastOperation")
	state := operation.Str("state")
	switch state {
	case "":
		return notObserved
	case "Succeeded":
		return readyUnlessOpposed(r)
	}
	v := Verdict{Pending, state, Explain("lastOperation.state is "+state, operation.Str("description"))}
	if state == "Failed" { // after Error, Gardener tries again
		v.State = Failed
	}
	return v
}
