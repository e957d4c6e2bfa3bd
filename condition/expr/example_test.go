package expr_test

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/condition/expr"
)

func ExampleCompile() {
	quorum, err := expr.Compile("self.status.readyReplicas * 2 > self.spec.replicas")
	if err != nil {
		panic(err)
	}
	db := &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Replicas: new(int32(3))}}
	fmt.Println(quorum.Evaluate(db).Message)
	db.Status.ReadyReplicas = 2
	fmt.Println(quorum.Evaluate(db).State)
	// Output:
	// self.status.readyReplicas is not set
	// Met
}

func ExampleCompileWithFailure() {
	finished, err := expr.CompileWithFailure(`self.status.phase == "Succeeded"`, `self.status.phase == "Failed"`)
	if err != nil {
		panic(err)
	}
	fmt.Println(finished.Evaluate(&corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed}}).State)
	// Output: Failed
}
