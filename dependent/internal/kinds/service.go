package kinds

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// WithoutAllocationsOf returns body, and for a Service leaves out the ports and addresses that other
// has. They are free once that is deleted, but a dry run would find them taken.
func WithoutAllocationsOf(k Kind, other client.Object, body *unstructured.Unstructured) *unstructured.Unstructured {
	if !k.Is(Service) {
		return body
	}
	body = body.DeepCopy()
	taken, _ := Content(other)["spec"].(map[string]any)
	spec, _ := body.Object["spec"].(map[string]any)

	takenPorts := []any{taken["healthCheckNodePort"]}
	for _, port := range portsOf(taken) {
		takenPorts = append(takenPorts, port["nodePort"])
	}
	for _, port := range portsOf(spec) {
		if slices.Contains(takenPorts, port["nodePort"]) {
			delete(port, "nodePort")
		}
	}
	if slices.Contains(takenPorts, spec["healthCheckNodePort"]) {
		delete(spec, "healthCheckNodePort")
	}

	takenAddresses, _ := taken["clusterIPs"].([]any)
	isTaken := func(address any) bool {
		return address != corev1.ClusterIPNone && slices.Contains(takenAddresses, address)
	}
	addresses, _ := spec["clusterIPs"].([]any)
	if isTaken(spec["clusterIP"]) || slices.ContainsFunc(addresses, isTaken) {
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
	}
	return body
}

func portsOf(spec map[string]any) []map[string]any {
	var ports []map[string]any
	items, _ := spec["ports"].([]any)
	for _, item := range items {
		if port, ok := item.(map[string]any); ok {
			ports = append(ports, port)
		}
	}
	return ports
}
