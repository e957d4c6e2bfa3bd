package main

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
)

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// newFlag returns a ConfigMap that is ready when it says so.
func newFlag(namespace, name string, ready bool) *corev1.ConfigMap {
	flag := &corev1.ConfigMap{ObjectMeta: named(namespace, name), Data: map[string]string{"state": "pending"}}
	if ready {
		flag.Data["state"] = "ready"
	}
	return flag
}

func flagReady(flag *corev1.ConfigMap) bool { return flag.Data["state"] == "ready" }

// flagCondition is the condition that a user would make of a check.
func flagCondition(isReady func(*corev1.ConfigMap) bool) condition.Condition {
	return condition.Func("ready", func(flag *corev1.ConfigMap) condition.Verdict {
		if isReady(flag) {
			return condition.Verdict{State: condition.Met, Message: "is ready"}
		}
		return condition.Verdict{State: condition.Pending, Message: "is not ready"}
	})
}

func newDeployment(namespace, name string) *appsv1.Deployment {
	d := &appsv1.Deployment{ObjectMeta: named(namespace, name)}
	shapeDeployment(d)
	return d
}

// shapeDeployment sets only what the operator owns, so that it leaves the server's defaults alone.
func shapeDeployment(d *appsv1.Deployment) {
	labels := map[string]string{"app": d.Name}
	d.Spec.Replicas = new(int32(3))
	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
	d.Spec.Template.Labels = labels
	if len(d.Spec.Template.Spec.Containers) == 0 {
		d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web"}}
	}
	d.Spec.Template.Spec.Containers[0].Image = "web:1.4.2"
}

// deploymentReady is the check of kubectl rollout status.
func deploymentReady(d *appsv1.Deployment) bool {
	s := &d.Status
	return s.ObservedGeneration >= d.Generation && s.UpdatedReplicas >= *d.Spec.Replicas &&
		s.Replicas <= s.UpdatedReplicas && s.AvailableReplicas >= s.UpdatedReplicas
}

// rollOut stands in for the Deployment controller.
func rollOut(ctx context.Context, namespace string) error {
	var list appsv1.DeploymentList
	if err := testbed.Client().List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return err
	}
	return inParallel(ctx, len(list.Items), func(ctx context.Context, i int) error {
		d := &list.Items[i]
		if deploymentReady(d) {
			return nil
		}
		n := *d.Spec.Replicas
		d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n}
		return testbed.Client().Status().Update(ctx, d)
	})
}
