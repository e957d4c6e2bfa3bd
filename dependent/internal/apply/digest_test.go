package apply

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
)

func TestStoredHashIsBlindToASecretsValues(t *testing.T) {
	k := kinds.Kind{GVK: corev1.SchemeGroupVersion.WithKind("Secret"), GoType: reflect.TypeFor[*corev1.Secret]()}
	hashes := func(key, value string) (string, digest) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{"copy": value}}, StringData: map[string]string{key: value}}
		body, err := kinds.Render(k, secret)
		require.NoError(t, err)
		stored, err := hashOfDesired(body, marks.Owner{UID: "uid"}, marks.Owner{UID: "uid"})
		require.NoError(t, err)
		private, err := digestOf(secret)
		require.NoError(t, err)
		return stored, private
	}
	stored, private := hashes("password", "one")
	storedAgain, privateAgain := hashes("password", "two")
	otherKey, _ := hashes("token", "one")
	assert.Equal(t, stored, storedAgain)
	assert.NotEqual(t, private, privateAgain)
	assert.NotEqual(t, stored, otherKey)
}

func TestStoredDigestChangesWithAllButTheStatus(t *testing.T) {
	// Each object is at generation 1 before and after, as a kind's own rules may have it.
	metadata := metav1.ObjectMeta{Name: "a", UID: "a", Generation: 1, ResourceVersion: "1"}
	class := func(description string) client.Object {
		return &schedulingv1.PriorityClass{ObjectMeta: metadata, Description: description}
	}
	pod := func(image string, phase corev1.PodPhase) client.Object {
		spec := corev1.PodSpec{Containers: []corev1.Container{{Image: image}}}
		return &corev1.Pod{ObjectMeta: metadata, Spec: spec, Status: corev1.PodStatus{Phase: phase}}
	}
	asUnstructured := func(obj client.Object) client.Object {
		return &unstructured.Unstructured{Object: kinds.WholeContent(obj)}
	}
	for name, tt := range map[string]struct {
		before, after client.Object
		wantSame      bool
	}{
		"a field outside a spec": {class("ours"), class("theirs"), false},
		"a field of a spec":      {pod("one", corev1.PodPending), pod("two", corev1.PodPending), false},
		"the status":             {pod("one", corev1.PodPending), pod("one", corev1.PodRunning), true},
	} {
		t.Run(name, func(t *testing.T) {
			tt.after.SetResourceVersion("2")
			tt.after.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "kubelet", Subresource: "status"}})
			assert.Equal(t, tt.wantSame, digestOfStored(tt.before) == digestOfStored(tt.after), "typed")
			before, after := asUnstructured(tt.before), asUnstructured(tt.after)
			assert.Equal(t, tt.wantSame, digestOfStored(before) == digestOfStored(after), "unstructured")
			assert.Equal(t, "2", after.GetResourceVersion(), "the object is left as it was")
		})
	}
}
