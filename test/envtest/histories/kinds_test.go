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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	// widgets are of a custom kind that each run has for itself. They have no namespace.
	widgets kind = "widgets"

	external kind = "External"
	action   kind = "Do"
	gate     kind = "Wait"
	backup   kind = "OnDelete"
)

func (k kind) isObject() bool { return k != external && k != action && k != gate && k != backup }

func (k kind) hasStatus() bool { return k == claims || k == deployments || k == jobs }

func (k kind) newList(namespace string) client.ObjectList {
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
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(widgetKind(namespace).GroupVersion().WithKind("WidgetList"))
		return list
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

func (o objectID) isExternal() bool { return o.kind() == external }

// hasImmutableContent is true of Jobs, and of half of the Secrets.
func (o objectID) hasImmutableContent() bool {
	return o.kind() == jobs || o == objectOf(secrets, 1) || o == objectOf(secrets, 3)
}

// hasShape reports whether the object has an immutable field besides its content.
func (o objectID) hasShape() bool { return o.kind() == claims || o.kind() == deployments }

// idOf undoes the prefix that keeps the cluster-scoped objects of different runs apart.
func idOf(name string) objectID { return objectID(name[strings.LastIndex(name, ".")+1:]) }

const (
	runLabel      = "run"
	desiredClass  = "standard"
	webhooksClass = "encrypted"
	webhooksImage = "mirror/"
)

// A form is all that differs between two versions of an object.
type form struct {
	content string
	// isReshaped chooses the second value of a claim's access mode, or of a Deployment's selector.
	isReshaped bool
}

func (f form) String() string {
	if f.isReshaped {
		return f.content + " reshaped"
	}
	return f.content
}

// desired returns an object of the run in the namespace. Each kind keeps content in its own way.
func (o objectID) desired(namespace string, f form) client.Object {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: string(o), Labels: map[string]string{runLabel: namespace}}
	pods := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": string(o), "tier": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: f.content}}},
	}
	data := map[string]string{"content": f.content}
	switch o.kind() {
	case configMaps:
		return &corev1.ConfigMap{ObjectMeta: meta, Data: data}
	case secrets:
		return &corev1.Secret{ObjectMeta: meta, StringData: data, Immutable: new(o.hasImmutableContent())}
	case claims:
		meta.Labels["content"] = f.content
		mode := corev1.ReadWriteOnce
		if f.isReshaped {
			mode = corev1.ReadWriteMany
		}
		size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
		return &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new(desiredClass),
			AccessModes:      []corev1.PersistentVolumeAccessMode{mode},
			Resources:        corev1.VolumeResourceRequirements{Requests: size},
		}}
	case deployments:
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": string(o)}}
		if f.isReshaped {
			selector.MatchLabels = pods.Labels
		}
		return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Template: pods}}
	case jobs:
		pods.Spec.RestartPolicy = corev1.RestartPolicyNever
		return &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Template: pods}}
	case clusterRoles:
		meta.Namespace, meta.Name = "", namespace+"."+string(o)
		return &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{"example.com"}, Resources: []string{f.content}, Verbs: []string{"get"}},
		}}
	default:
		widget := widgetKind(namespace).Object("", string(o))
		widget.SetLabels(meta.Labels)
		widget.Object["content"] = f.content
		return widget
	}
}

// inspect judges a stored object without the library's help.
func inspect(obj client.Object) (stored form, ready bool) {
	switch obj := obj.(type) {
	case *corev1.ConfigMap:
		return form{content: obj.Data["content"]}, true
	case *corev1.Secret:
		return form{content: string(obj.Data["content"])}, true
	case *corev1.PersistentVolumeClaim:
		isReshaped := obj.Spec.AccessModes[0] == corev1.ReadWriteMany
		return form{obj.Labels["content"], isReshaped}, obj.Status.Phase == corev1.ClaimBound
	case *appsv1.Deployment:
		s := obj.Status
		rolledOut := s.Replicas == 1 && s.UpdatedReplicas == 1 && s.AvailableReplicas == 1
		image := strings.TrimPrefix(obj.Spec.Template.Spec.Containers[0].Image, webhooksImage)
		return form{image, len(obj.Spec.Selector.MatchLabels) > 1}, s.ObservedGeneration == obj.Generation && rolledOut
	case *batchv1.Job:
		return form{content: obj.Spec.Template.Spec.Containers[0].Image}, obj.Status.Succeeded == 1
	case *rbacv1.ClusterRole:
		return form{content: obj.Rules[0].Resources[0]}, true
	case *unstructured.Unstructured:
		return form{content: fmt.Sprint(obj.Object["content"])}, true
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
	case *unstructured.Unstructured:
		obj.Object["content"] = content
	}
}
