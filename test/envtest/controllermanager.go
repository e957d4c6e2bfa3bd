package envtest

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

var controllers = []string{
	"deployment", "replicaset", "replicationcontroller", "statefulset", "daemonset",
	"job", "ttl-after-finished", "disruption",
	"persistentvolume-binder", "pvc-protection", "pv-protection", "namespace", "garbagecollector",
}

func (cp *ControlPlane) startControllerManager(ctx context.Context) error {
	core, err := corev1client.NewForConfig(cp.admin)
	if err != nil {
		return err
	}
	// With no port open there is no health endpoint. The garbage collector is
	// the slowest controller to start, so its removing an orphan shows readiness.
	configMaps := core.ConfigMaps(metav1.NamespaceSystem)
	orphan, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name:            "envtest-orphan",
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "absent", UID: "absent"}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	manager, err := cp.guard.start(cp.binaries.controllerManager,
		"--kubeconfig="+cp.kubeconfig,
		"--bind-address="+loopback,
		"--secure-port=0",
		"--leader-elect=false",
		"--kube-api-qps=500",
		"--kube-api-burst=1000",
		// The volume binder retries a failed write only at its next resync.
		"--pvclaimbinder-sync-period=2s",
		"--controllers="+strings.Join(controllers, ","),
	)
	if err != nil {
		return err
	}
	return manager.await(ctx, func(ctx context.Context) error {
		_, err := configMaps.Get(ctx, orphan.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err == nil:
			return errors.New("the garbage collector has not run yet")
		default:
			return err
		}
	})
}
