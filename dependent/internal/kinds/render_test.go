package kinds

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
)

type gadget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              gadgetSpec `json:"spec,omitempty"`
}

type gadgetSpec struct {
	Enabled bool                          `json:"enabled"`
	Every   metav1.Duration               `json:"every,omitempty"`
	Ports   map[string]corev1.ServicePort `json:"ports,omitempty"`
	Raw     runtime.RawExtension          `json:"raw,omitempty"`
}

func (g *gadget) DeepCopyObject() runtime.Object { return new(*g) }

func TestRenderAsksOnlyForWhatWasSet(t *testing.T) {
	name := metav1.ObjectMeta{Name: "a"}
	for what, tt := range map[string]struct {
		kind    string
		desired any
		want    string
	}{
		"no replicas, strategy, resources or status": {"Deployment", &appsv1.Deployment{ObjectMeta: name,
			Spec:   appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c"}}}}},
			Status: appsv1.DeploymentStatus{Replicas: 3},
		}, `{"spec":{"template":{"spec":{"containers":[{"name":"c"}]}}}}`},
		"zeros behind pointers and in maps": {"Pod", &corev1.Pod{ObjectMeta: name, Spec: corev1.PodSpec{
			Priority: new(int32(0)),
			Overhead: corev1.ResourceList{"cpu": resource.Quantity{}},
			Volumes:  []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
		}}, `{"spec":{"priority":0,"overhead":{"cpu":"0"},"volumes":[{"name":"v","emptyDir":{}}]}}`},
		"no targetPort 0": {"Service", &corev1.Service{ObjectMeta: name, Spec: corev1.ServiceSpec{
			Ports: []corev1.ServicePort{{Port: 80}, {Port: 81, TargetPort: intstr.FromInt32(8081)}},
		}}, `{"spec":{"ports":[{"port":80},{"port":81,"targetPort":8081}]}}`},
		"required zeros of a custom type": {"Gadget", &gadget{ObjectMeta: name}, `{"spec":{"enabled":false}}`},
		"structs in maps, and raw JSON": {"Gadget", &gadget{ObjectMeta: name, Spec: gadgetSpec{
			Ports: map[string]corev1.ServicePort{"http": {Port: 80}}, Raw: runtime.RawExtension{Raw: []byte(`{"a":{},"b":0}`)},
		}}, `{"spec":{"enabled":false,"ports":{"http":{"port":80}},"raw":{"a":{},"b":0}}}`},
		"raw JSON that is an empty object": {"Gadget", &gadget{ObjectMeta: name, Spec: gadgetSpec{Raw: runtime.RawExtension{Raw: []byte(`{}`)}}},
			`{"spec":{"enabled":false,"raw":{}}}`},
		"no metadata of the server's": {"ConfigMap", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Name: "a", UID: "u", ResourceVersion: "1", CreationTimestamp: metav1.Now(), ManagedFields: []metav1.ManagedFieldsEntry{{}},
		}}, `{}`},
		"stringData over data": {"Secret", &corev1.Secret{ObjectMeta: name,
			Data: map[string][]byte{"a": []byte("old"), "b": []byte("b")}, StringData: map[string]string{"a": "a"},
		}, `{"data":{"a":"YQ==","b":"Yg=="}}`},
		"a configuration as it is": {"Service", (&corev1ac.ServiceApplyConfiguration{}).WithName("a").WithSpec(corev1ac.ServiceSpec()), `{"spec":{}}`},
	} {
		t.Run(what, func(t *testing.T) {
			body, err := Render(Kind{GVK: schema.GroupVersionKind{Version: "v1", Kind: tt.kind}, GoType: reflect.TypeOf(tt.desired)}, tt.desired)
			require.NoError(t, err)
			assert.Equal(t, map[string]any{"name": "a"}, body.Object["metadata"])
			assert.Equal(t, tt.kind, body.GetKind())
			for _, field := range []string{"apiVersion", "kind", "metadata"} {
				delete(body.Object, field)
			}
			got, err := json.Marshal(body.Object)
			require.NoError(t, err)
			assert.JSONEq(t, tt.want, string(got))
		})
	}
}
