package objects

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A workload whose desired state has no replicas keeps the size that it has.

var replicasPath = fieldPath{"spec", "replicas"}

func setsReplicas(body *unstructured.Unstructured) bool {
	desired, _, _ := unstructured.NestedFieldNoCopy(body.Object, replicasPath...)
	return desired != nil
}

// handOverReplicas keeps a workload at its size when desired stops setting replicas, as
// it does to make way for an autoscaler. An apply would otherwise reset the field. It
// returns the object as it is afterwards.
func (s *Set) handOverReplicas(ctx context.Context, body *unstructured.Unstructured, live client.Object) (client.Object, error) {
	if setsReplicas(body) {
		return live, nil
	}
	own, _ := applyEntry(live, s.Settings.Names.FieldManager)
	if !fieldsIn(own).has(replicasPath) {
		return live, nil
	}
	if scalable, err := s.Kube.HasScale(ctx, s.Settings.Kind.GVK); err != nil || !scalable {
		return live, err
	}
	replicas, _, _ := unstructured.NestedFieldNoCopy(decoded(live), replicasPath...)
	handover := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"replicas": replicas}}}
	handover.SetGroupVersionKind(s.Settings.Kind.GVK)
	handover.SetNamespace(live.GetNamespace())
	handover.SetName(live.GetName())
	return s.applyAs(ctx, handoverManager, handover, live)
}

// saveReplicas stores on the owner the size of a workload that is about to be replaced.
// The new one would otherwise start at 1, and delete the Pods that it adopts.
func (s *Set) saveReplicas(ctx context.Context, key client.ObjectKey, body *unstructured.Unstructured, live client.Object) error {
	replicas, hasReplicas, _ := unstructured.NestedInt64(decoded(live), replicasPath...)
	if !hasReplicas || setsReplicas(body) {
		return nil
	}
	if scalable, err := s.Kube.HasScale(ctx, s.Settings.Kind.GVK); err != nil || !scalable {
		return err
	}
	s.Owner.UpdateRecord(s.Settings.Step, func(r *StepRecord) { r.Replicas = withEntry(r.Replicas, key.String(), replicas) })
	return s.Owner.Save(ctx, false)
}

// restoreReplicas gives the saved size, if there is one, to a workload that is to be
// created. The next apply hands the field over.
func (s *Set) restoreReplicas(key client.ObjectKey, body *unstructured.Unstructured) {
	if replicas, isSaved := s.Owner.Record(s.Settings.Step).Replicas[key.String()]; isSaved && !setsReplicas(body) {
		_ = unstructured.SetNestedField(body.Object, replicas, replicasPath...) // The server refuses a spec that is no map.
	}
}

func (s *Set) forgetReplicas(key client.ObjectKey) {
	if _, isSaved := s.Owner.Record(s.Settings.Step).Replicas[key.String()]; isSaved {
		s.Owner.UpdateRecord(s.Settings.Step, func(r *StepRecord) { delete(r.Replicas, key.String()) })
	}
}
