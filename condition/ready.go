package condition

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition/internal/view"
)

// Ready is Met when the object's current spec is realised, so that a dependent
// can go ahead, and Failed when only a change will help. Any other verdict says
// what is missing.
//
// Built-in, Gateway API and some popular kinds have rules of their own; those
// with no status are Met when they exist. Any other kind is judged by convention, and is
// Unknown if it reports nothing: use [Exists] for a kind that never does. A
// terminating object is never Met. docs/readiness.md lists the rules, and
// [ReadyByKind] replaces them for the kinds you choose.
func Ready() Condition { return ready{} }

type ready struct{}

func (ready) String() string { return "ready" }

func (ready) Evaluate(obj client.Object) Verdict {
	o, ok := view.Read(obj)
	if !ok {
		return notFound
	}
	if o.Terminating {
		return terminating(obj)
	}
	kind := o.GVK.GroupKind()
	judge, ok := rules[kind]
	if !ok {
		judge, ok = projectRules[kind]
	}
	switch {
	case ok && judge == nil, !ok && view.HasNoStatus(kind):
		return present
	case o.MetadataOnly:
		return metadataOnly
	case !ok:
		judge = byConvention
	}
	status := o.Get("status")
	observed, behind := status.Behind(o.Generation)
	if behind && !isFinishedPod(kind, status) && !isStaticHelmRepository(&o) {
		return withReportedError(stale("status", observed, o.Generation), &o)
	}
	return withReportedError(judge(resource{o, status, observed > 0}), &o)
}

// resource is an object that is not terminating and whose status is not behind.
type resource struct {
	view.Object
	status   view.Value
	observed bool // the status has an observedGeneration
}

func (r *resource) entry(kind string) entry { return findEntry(r.status.Get("conditions"), kind) }

// unobserved is for kinds whose controller always sets observedGeneration.
// Until it does, their zero counters are defaults and not findings.
func (r *resource) unobserved() bool { return r.Generation > 0 && !r.observed }

// require is Met if list has an entry of this type that is current and True.
func (r *resource) require(list view.Value, kind string) Verdict {
	e := findEntry(list, kind)
	if !e.Exists() {
		return unreported(kind)
	}
	if observed, behind := e.Behind(r.Generation); behind {
		return stale("condition "+kind, observed, r.Generation)
	}
	if !e.isTrue() {
		return e.verdict(Pending)
	}
	return isReady
}

var (
	isReady     = met("is ready")
	notObserved = Verdict{Unknown, "NotObserved", "its controller has not reported on it yet"}
)

func met(message string) Verdict { return Verdict{Met, "Ready", message} }

const gatewayGroup = "gateway.networking.k8s.io"

// rules is keyed by group too, so that a custom kind that borrows a name goes by
// convention. A nil rule is for a kind that is in force once it is stored.
var rules = map[schema.GroupKind]func(resource) Verdict{
	{Group: "apps", Kind: "Deployment"}:  deploymentReady,
	{Group: "apps", Kind: "StatefulSet"}: statefulSetReady,
	{Group: "apps", Kind: "DaemonSet"}:   daemonSetReady,
	{Group: "apps", Kind: "ReplicaSet"}:  replicaSetReady,
	{Kind: "ReplicationController"}:      replicaSetReady,
	{Group: "batch", Kind: "Job"}:        jobReady,
	{Group: "batch", Kind: "CronJob"}:    nil,
	{Kind: "Pod"}:                        podReady,

	{Kind: "PersistentVolumeClaim"}:                     claimReady,
	{Kind: "PersistentVolume"}:                          volumeReady,
	{Group: "storage.k8s.io", Kind: "VolumeAttachment"}: attachmentReady,
	{Group: "storage.k8s.io", Kind: "CSINode"}:          nil,

	{Group: "resource.k8s.io", Kind: "ResourceClaim"}: resourceClaimReady,

	{Kind: "Service"}: serviceReady,
	{Group: "networking.k8s.io", Kind: "Ingress"}: ingressReady,

	{Kind: "Namespace"}:     namespaceReady,
	{Kind: "Node"}:          nodeReady,
	{Kind: "ResourceQuota"}: quotaReady,
	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}:           definitionReady,
	{Group: "apiregistration.k8s.io", Kind: "APIService"}:                       apiServiceReady,
	{Group: "policy", Kind: "PodDisruptionBudget"}:                              budgetReady,
	{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}:                     autoscalerReady,
	{Group: "certificates.k8s.io", Kind: "CertificateSigningRequest"}:           signingRequestReady,
	{Group: "admissionregistration.k8s.io", Kind: "ValidatingAdmissionPolicy"}:  nil,
	{Group: "flowcontrol.apiserver.k8s.io", Kind: "FlowSchema"}:                 nil,
	{Group: "flowcontrol.apiserver.k8s.io", Kind: "PriorityLevelConfiguration"}: nil,

	{Group: gatewayGroup, Kind: "GatewayClass"}:   gatewayClassReady,
	{Group: gatewayGroup, Kind: "Gateway"}:        gatewayReady,
	{Group: gatewayGroup, Kind: "ListenerSet"}:    gatewayReady,
	{Group: gatewayGroup, Kind: "HTTPRoute"}:      routeReady,
	{Group: gatewayGroup, Kind: "GRPCRoute"}:      routeReady,
	{Group: gatewayGroup, Kind: "TLSRoute"}:       routeReady,
	{Group: gatewayGroup, Kind: "TCPRoute"}:       routeReady,
	{Group: gatewayGroup, Kind: "UDPRoute"}:       routeReady,
	{Group: gatewayGroup, Kind: "ReferenceGrant"}: nil,
}
