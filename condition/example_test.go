package condition_test

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/condition"
)

func ExampleReady() {
	db := &appsv1.StatefulSet{
		Spec:   appsv1.StatefulSetSpec{Replicas: new(int32(3))},
		Status: appsv1.StatefulSetStatus{Replicas: 3, ReadyReplicas: 1},
	}
	v := condition.Ready().Evaluate(db)
	fmt.Println(v.State, "-", v.Message)
	// Output: Pending - 1 of 3 replicas ready
}

func ExampleAll() {
	reachable := condition.All(
		condition.Status("Ready", metav1.ConditionTrue),
		condition.Field("{.status.podIP}"),
		condition.Not(condition.Field("{.metadata.deletionTimestamp}")),
	)
	fmt.Println(reachable.Evaluate(&corev1.Pod{}).Message)
	// Output: {.status.podIP} is not set
}

func ExampleFunc() {
	hasKey := condition.Func("has a TLS key", func(s *corev1.Secret) condition.Verdict {
		if len(s.Data["tls.key"]) == 0 {
			return condition.Verdict{State: condition.Pending, Message: "tls.key is empty"}
		}
		return condition.Verdict{State: condition.Met}
	})
	fmt.Println(hasKey.Evaluate(&corev1.Secret{}).Message)
	// Output: tls.key is empty
}

func ExampleParse() {
	running, err := condition.Parse("jsonpath={.status.phase}=Running")
	if err != nil {
		panic(err)
	}
	fmt.Println(running.Evaluate(&corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodPending}}).Message)
	// Output: {.status.phase} is "Pending", want "Running"
}

func ExampleValidate() {
	fmt.Println(condition.Validate(condition.Any(condition.Ready(), condition.Status("Ready", "yes"))))
	// Output: condition.Any, member 2: condition "Ready" cannot have the status "yes": use True, False or Unknown
}

func ExampleReadyByKind() {
	ready := condition.ReadyByKind(map[schema.GroupKind]condition.Condition{
		{Group: "minio.min.io", Kind: "Tenant"}:       condition.Field("{.status.currentState}", "Initialized"),
		{Group: "networking.k8s.io", Kind: "Ingress"}: condition.Exists(),
	})
	tenant := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "minio.min.io/v2", "kind": "Tenant", "status": map[string]any{"currentState": "Initialized"},
	}}
	fmt.Println(ready.Evaluate(tenant).State, ready.Evaluate(&corev1.Pod{}).State)
	// Output: Met Unknown
}

func ExampleIgnoreGeneration() {
	db := &unstructured.Unstructured{Object: map[string]any{
		"metadata": map[string]any{"generation": int64(7)},
		"status":   map[string]any{"observedGeneration": int64(1), "phase": "Ready"},
	}}
	ready := condition.IgnoreGeneration(condition.Ready())
	fmt.Println(condition.Ready().Evaluate(db).State, ready.Evaluate(db).State)
	// Output: Unknown Met
}
