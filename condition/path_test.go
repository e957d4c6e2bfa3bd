package condition

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition/internal/view"
)

func TestAPlainPathReadsWhatJSONPathWould(t *testing.T) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"a.b/c": "dotted", "empty": ""}, CreationTimestamp: metav1.Unix(0, 0), Generation: 3},
		Spec: corev1.PodSpec{
			EnableServiceLinks: new(false), HostNetwork: true, Containers: []corev1.Container{{Name: "app"}},
			Overhead: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1024Mi")},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
	secret := &corev1.Secret{Data: map[string][]byte{"key": []byte("hi")}}
	for _, tc := range []struct {
		obj        client.Object
		path, want string
	}{
		{pod, ".status.phase", "Running"},
		{pod, "status['phase']", "Running"},
		{pod, `.metadata.labels.a\.b/c`, "dotted"},
		{pod, ".metadata.creationTimestamp", "1970-01-01T00:00:00Z"},
		{pod, ".spec.enableServiceLinks", "false"},
		{pod, ".spec.hostNetwork", "true"},
		{pod, ".spec.overhead.memory", "1Gi"},
		{secret, ".data.key", "aGk="},
		// These are left to JSONPath.
		{pod, ".spec.hostPID", ""},
		{pod, ".metadata.labels.empty", ""},
		{pod, ".metadata.labels", ""},
		{pod, ".metadata.generation", ""},
		{pod, ".spec.containers.name", ""},
		{pod, ".spec.containers[0].name", ""},
		{pod, ".status.phase.more", ""},
		{pod, "..phase", ""},
		{pod, ".status.*", ""},
	} {
		p, err := compilePath(tc.path)
		require.NoError(t, err)
		typed, _ := view.Read(tc.obj)
		content, err := typed.Content()
		require.NoError(t, err)
		untyped, _ := view.Read(&unstructured.Unstructured{Object: content})
		assert.Equal(t, tc.want, p.textIn(typed.Value), tc.path)
		assert.Equal(t, tc.want, p.textIn(untyped.Value), tc.path)
		if tc.want != "" {
			found, err := p.find(content)
			require.NoError(t, err)
			assert.Equal(t, "["+tc.want+"]", fmt.Sprint(found), tc.path)
		}
	}
}
