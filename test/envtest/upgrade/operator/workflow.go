package main

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

type node = dependent.Node[*ownerv1.Owner]

// newWorkflow builds Login and Shared → Migration → Web. Each object has the owner's
// name. Shared is in the default namespace, so it has no owner reference.
func newWorkflow(waiter *waitfor.Waiter, name string, timeout time.Duration) (*dependent.Workflow[*ownerv1.Owner], error) {
	login := dependent.Object("Login", &corev1.Secret{}, func(_ context.Context, owner *ownerv1.Owner) (*corev1.Secret, error) {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: owner.Name}, Data: map[string][]byte{"password": []byte("secret")}}, nil
	})
	shared := dependent.Objects("Shared", &corev1.ConfigMap{}, func(_ context.Context, owner *ownerv1.Owner) ([]*corev1.ConfigMap, error) {
		return []*corev1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: owner.Name}}}, nil
	})
	migration := dependent.Object("Migration", &batchv1.Job{}, func(_ context.Context, owner *ownerv1.Owner) (*batchv1.Job, error) {
		return &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Name: owner.Name},
			Spec:       batchv1.JobSpec{TTLSecondsAfterFinished: new(int32(0)), Template: podsOf(owner, corev1.RestartPolicyNever)},
		}, nil
	}).After(login, shared).Replace().Timeout(timeout, waitfor.Fail())
	web := dependent.Object("Web", &appsv1.Deployment{}, func(_ context.Context, owner *ownerv1.Owner) (*appsv1.Deployment, error) {
		pods := podsOf(owner, corev1.RestartPolicyAlways)
		return &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: owner.Name},
			Spec:       appsv1.DeploymentSpec{Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: pods.Labels}, Template: pods},
		}, nil
	}).After(migration).Replace().Timeout(timeout, waitfor.Fail())
	steps := append([]node{login, shared, migration, web}, oneTimeSteps(migration, web)...)
	return dependent.NewWorkflow(waiter, dependent.Config{Name: name}, steps...)
}

func podsOf(owner *ownerv1.Owner, restart corev1.RestartPolicy) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": owner.Name}},
		Spec:       corev1.PodSpec{RestartPolicy: restart, Containers: []corev1.Container{{Name: "main", Image: "app:1"}}},
	}
}
