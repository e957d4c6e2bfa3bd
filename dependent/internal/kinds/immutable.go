package kinds

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// immutableFields has the fields of built-in kinds that validation may refuse to change.
var immutableFields = map[schema.GroupKind][][]fields.Path{
	Claim: groups("spec.accessModes", "spec.dataSource", "spec.dataSourceRef", "spec.selector",
		"spec.storageClassName", "spec.volumeMode", "spec.volumeName"),
	Job: groups("spec.backoffLimitPerIndex", "spec.completionMode", "spec.completions", "spec.managedBy",
		"spec.podFailurePolicy", "spec.scheduling", "spec.selector", "spec.successPolicy", "spec.template"),
	Service: groups("spec.clusterIP spec.clusterIPs", "spec.healthCheckNodePort", "spec.ipFamilies",
		"spec.loadBalancerClass"),
	StatefulSet: groups("spec.podManagementPolicy", "spec.revisionHistoryLimit", "spec.selector",
		"spec.serviceName", "spec.volumeClaimTemplates"),
	Volume: groups("spec.persistentvolumesource spec.csi spec.fc spec.hostPath spec.iscsi spec.local spec.nfs",
		"nodeAffinity spec.nodeAffinity", "volumeMode spec.volumeMode"),

	ConfigMap:  groups("binaryData", "data", "immutable"),
	DaemonSet:  groups("spec.selector"),
	Deployment: groups("spec.selector"),
	Pod:        groups("spec"),
	ReplicaSet: groups("spec.selector"),
	Secret:     groups("data", "immutable", "type"),

	{Group: "apps", Kind: "ControllerRevision"}:        groups("data"),
	{Group: "discovery.k8s.io", Kind: "EndpointSlice"}: groups("addressType"),
	{Group: "networking.k8s.io", Kind: "IPAddress"}:    groups("spec.parentRef"),
	{Group: "networking.k8s.io", Kind: "IngressClass"}: groups("spec.controller"),
	{Group: "networking.k8s.io", Kind: "ServiceCIDR"}:  groups("spec.cidrs"),
	{Group: "node.k8s.io", Kind: "RuntimeClass"}:       groups("handler"),

	{Group: "resource.k8s.io", Kind: "ResourceClaim"}:         groups("spec"),
	{Group: "resource.k8s.io", Kind: "ResourceClaimTemplate"}: groups("spec"),
	{Group: "resource.k8s.io", Kind: "ResourceSlice"}:         groups("spec.driver", "spec.nodeName", "spec.pool.name"),

	{Group: "rbac.authorization.k8s.io", Kind: "ClusterRoleBinding"}: groups("roleRef"),
	{Group: "rbac.authorization.k8s.io", Kind: "RoleBinding"}:        groups("roleRef"),
	{Group: "scheduling.k8s.io", Kind: "PriorityClass"}:              groups("preemptionPolicy", "value Value"),

	{Group: "storage.k8s.io", Kind: "CSIDriver"}: groups("spec.attachRequired spec.attachedRequired",
		"spec.volumeLifecycleModes"),
	{Group: "storage.k8s.io", Kind: "StorageClass"}: groups("parameters", "provisioner", "reclaimPolicy",
		"volumeBindingMode"),

	{Group: "storage.k8s.io", Kind: "CSIStorageCapacity"}:    groups("nodeTopology", "storageClassName"),
	{Group: "storage.k8s.io", Kind: "VolumeAttachment"}:      groups("spec"),
	{Group: "storage.k8s.io", Kind: "VolumeAttributesClass"}: groups("driverName", "parameters"),
}

// ImmutableFields returns those of a built-in kind. They come in groups, because a refusal can
// name one field of a group for a change to another.
func ImmutableFields(k Kind) [][]fields.Path { return immutableFields[k.GVK.GroupKind()] }

// groups takes for each group its dotted paths, with spaces between them.
func groups(texts ...string) [][]fields.Path {
	all := make([][]fields.Path, len(texts))
	for i, text := range texts {
		for _, path := range strings.Fields(text) {
			all[i] = append(all[i], fields.At(strings.Split(path, ".")...))
		}
	}
	return all
}
