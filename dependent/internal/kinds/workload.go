package kinds

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// The paths of a workload's size and of its Pod template.
var (
	ReplicasPath = fields.At("spec", "replicas")
	TemplatePath = fields.At("spec", "template")
)

// RollsPods reports whether a change of the kind's Pod template replaces its Pods.
func RollsPods(k Kind) bool {
	return k.Is(Deployment) || k.Is(StatefulSet) || k.Is(DaemonSet) || !k.IsBuiltIn()
}

// UpdateRestartsPods reports whether an update with these differences ends Pods that are running.
func UpdateRestartsPods(k Kind, before, after client.Object, differences []fields.Difference) bool {
	if k.Is(Pod) {
		return slices.ContainsFunc(differences, func(d fields.Difference) bool { return d.Path[len(d.Path)-1] == "f:image" })
	}
	old, current := WholeContent(before), Content(after)
	if !RollsPods(k) || !hasPods(old) || !hasPods(current) || !followsTemplate(current) {
		return false
	}
	isOfTemplate := func(d fields.Difference) bool { return d.Path.IsWithin(TemplatePath) }
	// A change that a pause or a strategy has held back rolls out once that is lifted.
	updated, _, _ := unstructured.NestedInt64(old, "status", "updatedReplicas")
	running, _, _ := unstructured.NestedInt64(old, "status", "replicas")
	isResumed := !followsTemplate(old) || partitionOf(current) < partitionOf(old)
	return slices.ContainsFunc(differences, isOfTemplate) || isResumed && updated < running
}

// RunsPods reports whether deleting obj ends Pods that are running.
func RunsPods(k Kind, obj client.Object) bool {
	return k.Is(Pod) || hasPods(Content(obj)) && (!k.Is(Job) || !StatusOfJob(obj).HasEnded())
}

// hasPods reports whether a workload has a Pod template, and is not scaled to zero.
func hasPods(workload map[string]any) bool {
	_, hasTemplate, _ := unstructured.NestedFieldNoCopy(workload, "spec", "template", "spec", "containers")
	replicas, isScaled, _ := unstructured.NestedInt64(workload, "spec", "replicas")
	return hasTemplate && (!isScaled || replicas > 0)
}

func followsTemplate(workload map[string]any) bool {
	isPaused, _, _ := unstructured.NestedBool(workload, "spec", "paused")
	strategy, _, _ := unstructured.NestedString(workload, "spec", "updateStrategy", "type")
	replicas, isScaled, _ := unstructured.NestedInt64(workload, "spec", "replicas")
	return !isPaused && strategy != "OnDelete" && (!isScaled || partitionOf(workload) < replicas)
}

func partitionOf(workload map[string]any) int64 {
	partition, _, _ := unstructured.NestedInt64(workload, "spec", "updateStrategy", "rollingUpdate", "partition")
	return partition
}
