package view

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// tier has no JSON form for its zero value.
type tier int

func (t tier) MarshalJSON() ([]byte, error) {
	if t == 0 {
		return nil, errors.New("no tier")
	}
	return []byte(`"gold"`), nil
}

type tiered struct {
	corev1.ConfigMap `json:",inline"`

	Tier tier   `json:"tier"`
	Note string `json:"note"`
}

func TestContentAtAgreesWithContentOnThatField(t *testing.T) {
	config := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Data: map[string]string{"a": "1"}}
	for _, obj := range []client.Object{
		&config,
		&corev1.Pod{Spec: corev1.PodSpec{NodeName: "one"}, Status: corev1.PodStatus{Phase: corev1.PodRunning}},
		&tiered{ConfigMap: config, Tier: 1, Note: "kept"},
		&unstructured.Unstructured{Object: map[string]any{"kind": "Thing", "spec": "plain"}},
	} {
		o, _ := Read(obj)
		whole, err := o.Content()
		require.NoError(t, err)
		for _, name := range []string{"kind", "apiVersion", "metadata", "data", "spec", "status", "tier", "note", "unknown"} {
			part, err := o.ContentAt(name)
			require.NoError(t, err)
			assert.Equal(t, whole[name], part[name], "%s of %T", name, obj)
		}
		unnamed, err := o.ContentAt("")
		require.NoError(t, err)
		assert.Equal(t, whole, unnamed)
	}
}
