package histories

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A kind is what a step manages or does.
type kind string

const (
	configMaps   kind = "configmaps"
	secrets      kind = "secrets"
	claims       kind = "persistentvolumeclaims"
	deployments  kind = "deployments"
	jobs         kind = "jobs"
	clusterRoles kind = "clusterroles"

	external kind = "External"
	action   kind = "Do"
	gate     kind = "Wait"
	backup   kind = "OnDelete"
)

func (k kind) isObject() bool { return k.newList() != nil }

func (k kind) newList() client.ObjectList {
	switch k {
	case configMaps:
		return &corev1.ConfigMapList{}
	case secrets:
		return &corev1.SecretList{}
	case claims:
		return &corev1.PersistentVolumeClaimList{}
	case deployments:
		return &appsv1.DeploymentList{}
	case jobs:
		return &batchv1.JobList{}
	case clusterRoles:
		return &rbacv1.ClusterRoleList{}
	default:
		return nil
	}
}

// An objectID is a kind, a dash, and a number or for an external resource its step.
type objectID string

func objectOf(k kind, number int) objectID { return objectID(fmt.Sprint(k, "-", number)) }

func resourceOf(id stepID) objectID { return objectID(string(external) + "-" + string(id)) }

func (o objectID) kind() kind {
	k, _, _ := strings.Cut(string(o), "-")
	return kind(k)
}

// idOf undoes the prefix that keeps the cluster-scoped objects of different runs apart.
func idOf(name string) objectID { return objectID(name[strings.LastIndex(name, ".")+1:]) }

const (
	runLabel      = "run"
	desiredClass  = "standard"
	webhooksClass = "encrypted"
	webhooksImage = "mirror/"
)

// desired returns an object of the run in the namespace. Each kind keeps content in its own way.
func (o objectID) desired(namespace, content string) client.Object {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: string(o), Labels: map[string]string{runLabel: namespace}}
	pods := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": string(o)}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: content}}},
	}
	switch o.kind() {
	case configMaps:
		return &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"content": content}}
	case secrets:
		return &corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"content": content}}
	case claims:
		meta.Labels["content"] = content
		return &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new(desiredClass),
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		}}
	case deployments:
		return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: pods.Labels}, Template: pods}}
	case jobs:
		pods.Spec.RestartPolicy = corev1.RestartPolicyNever
		return &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Template: pods}}
	default:
		meta.Namespace, meta.Name = "", namespace+"."+string(o)
		return &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{"example.com"}, Resources: []string{content}, Verbs: []string{"get"}}}}
	}
}

// inspect judges a stored object without the library's help.
func inspect(obj client.Object) (content string, ready bool) {
	switch obj := obj.(type) {
	case *corev1.ConfigMap:
		return obj.Data["content"], true
	case *corev1.Secret:
		return string(obj.Data["content"]), true
	case *corev1.PersistentVolumeClaim:
		return obj.Labels["content"], obj.Status.Phase == corev1.ClaimBound
	case *appsv1.Deployment:
		s := obj.Status
		rolledOut := s.ObservedGeneration == obj.Generation && s.Replicas == 1 && s.UpdatedReplicas == 1 && s.AvailableReplicas == 1
		return strings.TrimPrefix(obj.Spec.Template.Spec.Containers[0].Image, webhooksImage), rolledOut
	case *batchv1.Job:
		return obj.Spec.Template.Spec.Containers[0].Image, obj.Status.Succeeded == 1
	case *rbacv1.ClusterRole:
		return obj.Rules[0].Resources[0], true
	default:
		panic(fmt.Sprintf("no history has a %T", obj))
	}
}

// spoil gives a stored object content that no spec asks for.
func spoil(obj client.Object) {
	const content = "spoiled"
	switch obj := obj.(type) {
	case *corev1.ConfigMap:
		obj.Data["content"] = content
	case *corev1.Secret:
		obj.Data["content"] = []byte(content)
	case *corev1.PersistentVolumeClaim:
		obj.Labels["content"] = content
	case *appsv1.Deployment:
		obj.Spec.Template.Spec.Containers[0].Image = content
	case *rbacv1.ClusterRole:
		obj.Rules[0].Resources[0] = content
	}
}
