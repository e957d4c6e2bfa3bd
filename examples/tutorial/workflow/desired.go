package workflow

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/kubewait/kubewait/examples/tutorial/api/v1"
)

func desiredService(_ context.Context, site *v1.Site) (*corev1.Service, error) {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: site.Name},
		Spec:       corev1.ServiceSpec{Selector: map[string]string{"site": site.Name}, Ports: []corev1.ServicePort{{Port: 80}}},
	}, nil
}

func desiredDeployment(_ context.Context, site *v1.Site) (*appsv1.Deployment, error) {
	labels := map[string]string{"site": site.Name}
	content := corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: site.Spec.Content}}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: site.Name},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{
					Containers: []corev1.Container{{
						Name: "server", Image: "nginx", VolumeMounts: []corev1.VolumeMount{{Name: "content", MountPath: "/usr/share/nginx/html"}},
					}},
					Volumes: []corev1.Volume{{Name: "content", VolumeSource: corev1.VolumeSource{ConfigMap: &content}}},
				},
			},
		},
	}, nil
}
