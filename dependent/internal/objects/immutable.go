package objects

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// immutableFields has the fields of built-in kinds that validation may refuse to change. It lists them
// in groups, because a refusal can name one field of a group for a change to another.
var immutableFields = map[schema.GroupKind][][]fields.Path{
	claimKind: groups("spec.accessModes", "spec.dataSource", "spec.dataSourceRef", "spec.selector", "spec.storageClassName", "spec.volumeMode", "spec.volumeName"),
	jobKind: groups("spec.backoffLimitPerIndex", "spec.completionMode", "spec.completions", "spec.managedBy", "spec.podFailurePolicy",
		"spec.selector", "spec.successPolicy", "spec.template"),
	configMapKind:   groups("binaryData", "data", "immutable"),
	daemonSetKind:   groups("spec.selector"),
	deploymentKind:  groups("spec.selector"),
	podKind:         groups("spec"),
	replicaSetKind:  groups("spec.selector"),
	secretKind:      groups("data", "immutable", "type"),
	serviceKind:     groups("spec.clusterIP spec.clusterIPs", "spec.healthCheckNodePort", "spec.ipFamilies", "spec.loadBalancerClass"),
	statefulSetKind: groups("spec.podManagementPolicy", "spec.revisionHistoryLimit", "spec.selector", "spec.serviceName", "spec.volumeClaimTemplates"),

	{Kind: "PersistentVolume"}: groups("spec.persistentvolumesource spec.csi spec.fc spec.hostPath spec.iscsi spec.local spec.nfs",
		"nodeAffinity spec.nodeAffinity", "volumeMode spec.volumeMode"),
	{Group: "rbac.authorization.k8s.io", Kind: "ClusterRoleBinding"}: groups("roleRef"),
	{Group: "rbac.authorization.k8s.io", Kind: "RoleBinding"}:        groups("roleRef"),
	{Group: "scheduling.k8s.io", Kind: "PriorityClass"}:              groups("preemptionPolicy", "value Value"),
	{Group: "storage.k8s.io", Kind: "CSIDriver"}:                     groups("spec.attachRequired spec.attachedRequired", "spec.volumeLifecycleModes"),
	{Group: "storage.k8s.io", Kind: "StorageClass"}:                  groups("parameters", "provisioner", "reclaimPolicy", "volumeBindingMode"),
}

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

// ParseField reads the path of an immutable field. It may be written as kubectl's JSONPath, such as {.spec.size}.
func ParseField(text string) (fields.Path, error) {
	dotted := strings.TrimPrefix(strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(text), "{"), "}"), ".")
	names := strings.Split(dotted, ".")
	if slices.Contains(names, "") || strings.ContainsAny(dotted, "[]{}*$, ") || names[0] == "metadata" || names[0] == "status" {
		return nil, fmt.Errorf("%q is not the path of an immutable field: give one such as \"spec.storage.class\", and name a list as a whole", text)
	}
	return fields.At(names...), nil
}

// immutableIn returns the immutable fields that a refusal may be about.
func (s *Settings) immutableIn(causes []cause) []fields.Path {
	var paths []fields.Path
	for _, c := range lasting(causes) {
		refused, before := c.path(), len(paths)
		overlaps := func(path fields.Path) bool { return path.IsWithin(refused) || refused.IsWithin(path) }
		for _, group := range immutableFields[s.Kind.GVK.GroupKind()] {
			if len(refused) > 0 && slices.ContainsFunc(group, overlaps) {
				paths = append(paths, group...)
			}
		}
		paths = append(paths, slices.DeleteFunc(slices.Clone(s.Immutable), func(path fields.Path) bool { return !overlaps(path) })...)
		if len(paths) == before && len(refused) > 0 && c.saysImmutable() {
			paths = append(paths, refused)
		}
	}
	slices.SortFunc(paths, slices.Compare)
	return slices.CompactFunc(paths, slices.Equal)
}

// sortImmutable divides those of the immutable fields that an apply would change. Desired has changed
// the second lot. In the first, the stored value is the work of a webhook or a controller, and is to be kept.
//
// A map or list may also differ by what desired has left out of it, which only a refusal shows.
func sortImmutable(paths []fields.Path, last lastApplied, body *unstructured.Unstructured, live client.Object, isRefused bool) (kept, changed []fields.Path) {
	if len(paths) == 0 {
		return nil, nil
	}
	content := contentOf(live)
	for _, path := range paths {
		desired, stored := valueAt(body.Object, path), valueAt(content, path)
		differs := !fields.Holds(desired, stored) || desired == nil && stored != nil && last.owned.Has(path)
		mayDiffer := isRefused && desired != nil && !fields.Holds(stored, desired)
		switch hadSame := last.hadSame(body.Object, path); {
		case hadSame && (differs || mayDiffer):
			kept = append(kept, path)
		case !hadSame && (differs || mayDiffer):
			changed = append(changed, path)
		}
	}
	return kept, changed
}

// withStoredValues returns body, but with these fields as they are in live.
func withStoredValues(body *unstructured.Unstructured, live client.Object, paths []fields.Path) *unstructured.Unstructured {
	if len(paths) == 0 {
		return body
	}
	body, content := body.DeepCopy(), contentOf(live)
	for _, path := range paths {
		unstructured.RemoveNestedField(body.Object, path.Names()...)
		if value := valueAt(content, path); value != nil {
			_ = unstructured.SetNestedField(body.Object, value, path.Names()...) // If this fails, validation refuses the apply.
		}
	}
	return body
}
