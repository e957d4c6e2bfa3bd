package objects

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// withoutAllocationsOf returns body, and for a Service leaves out the ports and addresses that holder
// has. They are free once that is deleted, but a dry run would find them taken.
func (s *Settings) withoutAllocationsOf(holder client.Object, body *unstructured.Unstructured) *unstructured.Unstructured {
	if !s.Kind.Is(serviceKind) {
		return body
	}
	body = body.DeepCopy()
	held, _ := contentOf(holder)["spec"].(map[string]any)
	spec, _ := body.Object["spec"].(map[string]any)

	heldPorts := []any{held["healthCheckNodePort"]}
	for _, port := range portsOf(held) {
		heldPorts = append(heldPorts, port["nodePort"])
	}
	for _, port := range portsOf(spec) {
		if slices.Contains(heldPorts, port["nodePort"]) {
			delete(port, "nodePort")
		}
	}
	if slices.Contains(heldPorts, spec["healthCheckNodePort"]) {
		delete(spec, "healthCheckNodePort")
	}

	heldAddresses, _ := held["clusterIPs"].([]any)
	isHeld := func(address any) bool {
		return address != corev1.ClusterIPNone && slices.Contains(heldAddresses, address)
	}
	addresses, _ := spec["clusterIPs"].([]any)
	if isHeld(spec["clusterIP"]) || slices.ContainsFunc(addresses, isHeld) {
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

// holderOfAllocations names another of the owner's Services that has a port or address that body asks for, if any.
func (s *Set) holderOfAllocations(body *unstructured.Unstructured) string {
	if !s.Kind.Is(serviceKind) {
		return ""
	}
	for _, other := range s.View.All() {
		key := client.ObjectKeyFromObject(other)
		if key != client.ObjectKeyFromObject(body) && !reflect.DeepEqual(body, s.withoutAllocationsOf(other, body)) {
			return s.Kind.Describe(key)
		}
	}
	return ""
}
