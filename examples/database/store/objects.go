package store

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
)

// MemberNames end the names of a Database's StatefulSets.
var MemberNames = []string{"a", "b", "c"}

func named(db *v1.Database, suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: db.Namespace, Name: db.Name + suffix}
}

// Labels are on the Pods of all members.
func Labels(db *v1.Database) map[string]string { return map[string]string{"database": db.Name} }

// Service gives each member a host name, also while it is not ready.
func Service(db *v1.Database) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: named(db, ""),
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: Labels(db), PublishNotReadyAddresses: true},
	}
}

// Budget keeps a drain of nodes from taking two members at once.
func Budget(db *v1.Database) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: named(db, ""),
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt(len(MemberNames) - 1)),
			Selector:     &metav1.LabelSelector{MatchLabels: Labels(db)},
		},
	}
}

// Members returns a StatefulSet of one Pod for each member.
func Members(db *v1.Database) []*appsv1.StatefulSet {
	var members []*appsv1.StatefulSet
	for _, name := range MemberNames {
		labels := Labels(db)
		labels["member"] = name
		members = append(members, &appsv1.StatefulSet{
			ObjectMeta: named(db, "-"+name),
			Spec: appsv1.StatefulSetSpec{
				Replicas:    new(int32(1)),
				ServiceName: db.Name,
				// With the default policy, a Pod that never gets ready is never replaced.
				PodManagementPolicy:  appsv1.ParallelPodManagement,
				Selector:             &metav1.LabelSelector{MatchLabels: labels},
				Template:             corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: memberPod(db)},
				VolumeClaimTemplates: []corev1.PersistentVolumeClaim{*claim(db, metav1.ObjectMeta{Name: "data"})},
			},
		})
	}
	return members
}

func memberPod(db *v1.Database) corev1.PodSpec {
	server := container(db)
	server.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	var volumes []corev1.Volume
	if db.Spec.TLS {
		server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: "tls", MountPath: "/tls"})
		certificate := &corev1.SecretVolumeSource{SecretName: CertificateName(db).Name}
		volumes = append(volumes, corev1.Volume{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: certificate}})
	}
	return corev1.PodSpec{Containers: []corev1.Container{server}, Volumes: volumes}
}

func container(db *v1.Database, command ...string) corev1.Container {
	password := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: PasswordName(db).Name}, Key: PasswordKey}
	return corev1.Container{Name: "store", Image: db.Spec.Image, Command: command, Env: []corev1.EnvVar{
		{Name: "PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: password}},
	}}
}

// Claims returns the members' claims, under the names that their StatefulSets give them.
func Claims(db *v1.Database) []*corev1.PersistentVolumeClaim {
	var claims []*corev1.PersistentVolumeClaim
	for _, name := range MemberNames {
		claims = append(claims, claim(db, metav1.ObjectMeta{Namespace: db.Namespace, Name: fmt.Sprintf("data-%s-%s-0", db.Name, name)}))
	}
	return claims
}

func claim(db *v1.Database, name metav1.ObjectMeta) *corev1.PersistentVolumeClaim {
	size := resource.MustParse(fmt.Sprint(db.Spec.StorageGiB, "Gi"))
	return &corev1.PersistentVolumeClaim{ObjectMeta: name, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
	}}
}

// Backup returns the Job of the last backup. It outlives the Database as a record, so its
// name tells it from that of an earlier Database.
func Backup(db *v1.Database) *batchv1.Job {
	const hour = 60 * 60
	return &batchv1.Job{
		ObjectMeta: named(db, fmt.Sprintf("-backup-%.8s", db.UID)),
		Spec: batchv1.JobSpec{
			ActiveDeadlineSeconds:   new(int64(2 * hour)),
			TTLSecondsAfterFinished: new(int32(24 * hour)),
			Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
				RestartPolicy: corev1.RestartPolicyNever,
				Containers:    []corev1.Container{container(db, "echo", "backing up", db.Name)},
			}},
		},
	}
}
