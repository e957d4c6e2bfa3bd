package main

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	v1 "github.com/kubewait/kubewait/examples/webapp/api/v1"
)

const port = 80

func podLabels(app *v1.App) map[string]string { return map[string]string{"app": app.Name} }

func container(app *v1.App, address string, command ...string) corev1.Container {
	return corev1.Container{Name: "app", Image: app.Spec.Image, Command: command, Env: []corev1.EnvVar{
		{Name: "DATABASE_ADDRESS", Value: address},
		{Name: "DATABASE_PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: app.Spec.Credentials}, Key: "password",
		}}},
	}}
}

func migrationJob(app *v1.App, address string) *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: app.Name + "-migration"},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{container(app, address, "sh", "-c", `echo "migrating $DATABASE_ADDRESS"`)},
		}}},
	}
}

// webDeployment leaves replicas unset, and so to an autoscaler.
func webDeployment(app *v1.App, address string) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: app.Name},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: podLabels(app)},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: podLabels(app)},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{container(app, address)}},
			},
		},
	}
}

// desiredService shows that an apply configuration will do as well as an object.
func desiredService(_ context.Context, app *v1.App) (*corev1ac.ServiceApplyConfiguration, error) {
	return corev1ac.Service(app.Name, app.Namespace).
		WithSpec(corev1ac.ServiceSpec().WithSelector(podLabels(app)).WithPorts(corev1ac.ServicePort().WithPort(port))), nil
}

func desiredIngress(_ context.Context, app *v1.App) (*networkingv1.Ingress, error) {
	backend := networkingv1.IngressServiceBackend{Name: app.Name, Port: networkingv1.ServiceBackendPort{Number: port}}
	return &networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{Name: app.Name},
		Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{
			Host: app.Spec.Host,
			IngressRuleValue: networkingv1.IngressRuleValue{HTTP: &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{
				Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{Service: &backend},
			}}}},
		}}},
	}, nil
}
