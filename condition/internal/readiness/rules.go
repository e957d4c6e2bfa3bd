// Package readiness has the rules behind condition.Ready, and reads an object's
// status.conditions for it and for condition.Status.
package readiness

import (
	"fmt"
	"maps"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/condition/internal/view"
)

// Of judges an object by the rule for its kind, or by convention if there is none. The object must not be
// terminating.
func Of(o *view.Object) Verdict {
	kind := o.GVK.GroupKind()
	judge, ok := allRules()[kind]
	switch {
	case ok && judge == nil:
		return present
	case o.MetadataOnly:
		return Verdict{Unknown, "MetadataOnly", view.MetadataOnlyMessage}
	case !ok:
		judge = byConventionUnlessMisspelt
	}
	status := o.Get("status")
	observed, behind := status.Behind(o.Generation)
	if behind && !isFinishedPod(kind, status) && !isStaticHelmRepository(o) {
		return Stale(o, "status", observed)
	}
	v := judge(resource{*o, status, observed > 0})
	switch {
	case v.State != Unknown:
		return v
	case ok && v == noEvidence:
		return notObserved // A kind with a rule is known to report, so its existence will not do.
	}
	return withReportedError(v, o)
}

const gatewayGroup = "gateway.networking.k8s.io"

// rules has the rules for the built-in and Gateway API kinds. It is keyed by group too, so that a custom kind
// that borrows a name goes by convention. A nil rule is for a kind that is in force once it is stored.
var rules = map[schema.GroupKind]func(resource) Verdict{
	{Group: "apps", Kind: "Deployment"}:  deploymentReady,
	{Group: "apps", Kind: "StatefulSet"}: statefulSetReady,
	{Group: "apps", Kind: "DaemonSet"}:   daemonSetReady,
	{Group: "apps", Kind: "ReplicaSet"}:  replicaSetReady,
	{Kind: "ReplicationController"}:      replicaSetReady,
	{Group: "batch", Kind: "Job"}:        jobReady,
	{Group: "batch", Kind: "CronJob"}:    nil,
	{Kind: "Pod"}:                        podReady,

	{Kind: "PersistentVolumeClaim"}:                     volumeClaimReady,
	{Kind: "PersistentVolume"}:                          volumeReady,
	{Group: "storage.k8s.io", Kind: "VolumeAttachment"}: attachmentReady,
	{Group: "storage.k8s.io", Kind: "CSINode"}:          nil,

	{Group: "resource.k8s.io", Kind: "ResourceClaim"}: resourceClaimReady,

	{Kind: "Service"}: serviceReady,
	{Group: "networking.k8s.io", Kind: "Ingress"}: ingressReady,

	{Kind: "Namespace"}:     namespaceReady,
	{Kind: "Node"}:          nodeReady,
	{Kind: "ResourceQuota"}: quotaReady,
	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}:           crdReady,
	{Group: "apiregistration.k8s.io", Kind: "APIService"}:                       apiServiceReady,
	{Group: "policy", Kind: "PodDisruptionBudget"}:                              disruptionBudgetReady,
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

// allRules returns the rule of every kind that has one. Built-in kinds with no status get a nil rule.
var allRules = sync.OnceValue(func() map[schema.GroupKind]func(resource) Verdict {
	all := map[schema.GroupKind]func(resource) Verdict{}
	for _, kind := range view.KindsWithNoStatus() {
		all[kind] = nil
	}
	maps.Copy(all, projectRules)
	maps.Copy(all, rules)
	return all
})

// kindsByGroup returns the kinds of allRules, by their group.
var kindsByGroup = sync.OnceValue(func() map[string][]string {
	kinds := map[string][]string{}
	for kind := range allRules() {
		kinds[kind.Group] = append(kinds[kind.Group], kind.Kind)
	}
	return kinds
})

// byConventionUnlessMisspelt judges a kind that has no rule. If it is a known kind in the wrong letter case,
// which only an object that was typed by hand can have, the verdict is Failed and names the right spelling.
func byConventionUnlessMisspelt(r resource) Verdict {
	for _, known := range kindsByGroup()[r.GVK.Group] {
		if strings.EqualFold(known, r.GVK.Kind) {
			return Verdict{Failed, "MisspeltKind", fmt.Sprintf("there is no kind %q: letter case matters, so write %q",
				r.GVK.Kind, known)}
		}
	}
	return byConvention(r)
}
