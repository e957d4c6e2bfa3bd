package workflows

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
)

func claimAt(namespace, name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: named(namespace, name), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new("standard"),
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

// dataStep has one claim, called data, and does not wait for its volume.
func dataStep(namespace string) *dependent.Step[*App, *corev1.PersistentVolumeClaim] {
	return dependent.Object("Data", &corev1.PersistentVolumeClaim{}, from(func(*App) *corev1.PersistentVolumeClaim {
		return claimAt(namespace, "data")
	})).ReadyWhen(condition.Exists())
}

func webAt(namespace string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: named(namespace, "web")}
}

func imageOf(web *appsv1.Deployment) string { return web.Spec.Template.Spec.Containers[0].Image }

// unreplaced asserts that each of these very objects exists and is not being deleted.
func unreplaced(t *testing.T, objects ...client.Object) {
	t.Helper()
	intact(t, objects...)
	for _, obj := range objects {
		assert.Equal(t, obj.GetUID(), get(t, obj).GetUID(), "%T %s", obj, obj.GetName())
	}
}

// unchanged asserts that nothing has been stored for any of these objects since it was read.
func unchanged(t *testing.T, objects ...client.Object) {
	t.Helper()
	for _, obj := range objects {
		assert.Equal(t, obj, get(t, obj))
	}
}

func typesOf(conditions []metav1.Condition) (types []string) {
	for _, c := range conditions {
		types = append(types, c.Type)
	}
	return types
}

// neverShowed asserts that a Secret's value is not on the owner, in an Event, in the log or in the last report.
func (o *operator) neverShowed(app *App, value string) {
	o.t.Helper()
	var events eventsv1.EventList
	require.NoError(o.t, testbed.Client().List(o.t.Context(), &events, client.InNamespace(o.ns)))
	o.poke(app)
	owner := get(o.t, app)
	shown := fmt.Sprint(owner.Annotations, owner.Status, events.Items, o.Log.Lines(), o.report.Load().Steps())
	assert.NotContains(o.t, shown, value)
	assert.NotContains(o.t, shown, base64.StdEncoding.EncodeToString([]byte(value)))
}
