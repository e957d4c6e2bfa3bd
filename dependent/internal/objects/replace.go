package objects

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// handleImmutable follows an update that validation has refused as changing an immutable
// field. With Replace it deletes the object, but only on two more proofs: the server
// would take the new object, and admission would let the old one be changed.
func (s *Set) handleImmutable(ctx context.Context, m *member, live client.Object, immutable []cause) (condition.Verdict, error) {
	fields := fieldsNamedBy(immutable)
	fresh, err := s.body(m, nil)
	if err != nil {
		return condition.Verdict{}, err
	}
	err = s.dryRunCreate(ctx, fresh, live)
	if causes := causesOf(err); slices.ContainsFunc(causes, func(c cause) bool { return !c.isBusy() }) {
		return s.failAsInvalid(causes, fresh, live), nil
	}
	if !s.Settings.Replace {
		reason := immutable[0].detail
		if s.Settings.Kind.is(secretKind) {
			reason = redact(reason, fresh, live)
		}
		return failed(fmt.Sprintf("%s is immutable: undo the change, use a new name, or Replace the object in the step (%s)", fields, reason)), nil
	}
	if err != nil {
		return condition.Verdict{}, s.explain(fields+" cannot be changed, and trying it as a new object failed", err, fresh, live)
	}
	// Validation comes first, so its refusal hid whatever admission would have said.
	if err := s.dryRunUpdates(ctx, fresh, live, immutable); err != nil {
		return condition.Verdict{}, s.explain(fields+" cannot be changed, and it is not replaced while it may not be updated", err, fresh, live)
	}
	if err := s.saveReplicas(ctx, m.key, fresh, live); err != nil {
		return condition.Verdict{}, err
	}
	propagation := s.propagation()
	if s.Settings.ReplaceOrphaning {
		propagation = metav1.DeletePropagationOrphan
	}
	if err := s.delete(ctx, live, propagation); err != nil {
		return condition.Verdict{}, s.explain("deleting it to replace it", err, fresh, live)
	}
	return condition.Verdict{}, errReadAgain
}

// dryRunCreate returns nil if fresh could be created once live is gone.
func (s *Set) dryRunCreate(ctx context.Context, fresh *unstructured.Unstructured, live client.Object) error {
	trial := fresh.DeepCopy()
	if s.Settings.Kind.is(serviceKind) {
		dropAllocationsOf(decoded(live), trial.Object)
	}
	// The name is checked last, after validation and admission.
	return client.IgnoreAlreadyExists(s.Kube.Create(ctx, trial, client.DryRunAll))
}

// dropAllocationsOf takes from a trial Service the ports and addresses that the live one
// holds. They will be free when it is created, but the dry run would find them taken.
func dropAllocationsOf(live, trial map[string]any) {
	liveSpec, _ := live["spec"].(map[string]any)
	spec, _ := trial["spec"].(map[string]any)

	heldPorts := []any{liveSpec["healthCheckNodePort"]}
	for _, port := range portsOf(liveSpec) {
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

	heldAddresses, _ := liveSpec["clusterIPs"].([]any)
	isHeld := func(address any) bool {
		return address != corev1.ClusterIPNone && slices.Contains(heldAddresses, address)
	}
	addresses, _ := spec["clusterIPs"].([]any)
	if isHeld(spec["clusterIP"]) || slices.ContainsFunc(addresses, isHeld) {
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
	}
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
