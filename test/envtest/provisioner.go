package envtest

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
)

const (
	storageClassName = "standard"
	storageDriver    = "envtest.kubewait.test"

	// The volume binder names, on a claim, the driver that should provision it.
	wantedDriverAnnotation = "volume.kubernetes.io/storage-provisioner"
	// A driver names itself on the volumes that it must delete.
	provisionedByAnnotation = "pv.kubernetes.io/provisioned-by"
)

func defaultStorageClass() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{
			Name:        storageClassName,
			Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"},
		},
		Provisioner:          storageDriver,
		AllowVolumeExpansion: new(true),
	}
}

// provisioner stands in for a storage driver: it creates, grows and deletes
// volumes. The real volume binder binds and releases them. Its methods do not
// modify their arguments.
type provisioner struct {
	core    corev1client.CoreV1Interface
	volumes cache.Store
}

// advanceClaim gives a claim its volume, or the size that it now asks for.
func (p provisioner) advanceClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.Annotations[wantedDriverAnnotation] != storageDriver || claim.DeletionTimestamp != nil {
		return nil
	}
	wanted := claim.Spec.Resources.Requests.Storage()
	switch {
	case claim.Spec.VolumeName == "":
		return p.provision(ctx, claim)
	case claim.Status.Phase == corev1.ClaimBound && wanted.Cmp(*claim.Status.Capacity.Storage()) > 0:
		return p.grow(ctx, claim)
	default:
		return nil
	}
}

func (p provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	name := "pvc-" + string(claim.UID)
	if _, exists, err := p.volumes.GetByKey(name); exists || err != nil {
		return err
	}
	_, err := p.core.PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{provisionedByAnnotation: storageDriver}},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
			Capacity:                      requestedCapacity(claim),
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			StorageClassName:              *claim.Spec.StorageClassName,
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: storageDriver, VolumeHandle: name},
			},
		},
	}, metav1.CreateOptions{})
	return err
}

// grow changes the volume first, so that a claim never reports more than its volume has.
func (p provisioner) grow(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	volume, err := p.core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	volume.Spec.Capacity = requestedCapacity(claim)
	if _, err := p.core.PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{}); err != nil {
		return err
	}
	grown := claim.DeepCopy()
	grown.Status.Capacity = requestedCapacity(claim)
	_, err = p.core.PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, grown, metav1.UpdateOptions{})
	return err
}

func (p provisioner) deleteIfReleased(ctx context.Context, volume *corev1.PersistentVolume) error {
	provisionedHere := volume.Annotations[provisionedByAnnotation] == storageDriver
	released := volume.Status.Phase == corev1.VolumeReleased
	retained := volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete
	if !provisionedHere || !released || retained || volume.DeletionTimestamp != nil {
		return nil
	}
	return p.core.PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{})
}

func requestedCapacity(claim *corev1.PersistentVolumeClaim) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()}
}
