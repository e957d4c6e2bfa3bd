package condition_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(s))
	utilruntime.Must(apiextensionsv1.AddToScheme(s))
	return s
}()

type reference struct {
	Group       *string `json:"group,omitempty"`
	Kind        *string `json:"kind,omitempty"`
	Namespace   *string `json:"namespace,omitempty"`
	Name        string  `json:"name"`
	SectionName *string `json:"sectionName,omitempty"`
}

// CommonStatus is embedded, as Knative's and Crossplane's are.
type CommonStatus struct {
	ObservedGeneration any                `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

// Widget is the Go type for every kind that the scheme lacks.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              struct {
		Replicas   *int32      `json:"replicas,omitempty"`
		ParentRefs []reference `json:"parentRefs,omitempty"`
	} `json:"spec"`
	Status *struct {
		CommonStatus `json:",inline"`
		Phase        string `json:"phase,omitempty"`
		Parents      []struct {
			ParentRef  reference          `json:"parentRef"`
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"parents,omitempty"`
		Listeners []struct {
			Name       string             `json:"name"`
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"listeners,omitempty"`
	} `json:"status,omitempty"`
}

func (*Widget) DeepCopyObject() runtime.Object { panic("a condition has no need to copy") }

// object reads "APIVERSION KIND" and the YAML of the other fields. The generation is 2.
func object(t testing.TB, kind, fields string) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	apiVersion, kind, _ := strings.Cut(kind, " ")
	require.NoError(t, yaml.Unmarshal([]byte("{"+fields+"}"), &u.Object))
	u.SetAPIVersion(apiVersion)
	u.SetKind(kind)
	u.SetGeneration(2)
	return u
}

func typed(t testing.TB, u *unstructured.Unstructured) client.Object {
	t.Helper()
	obj, err := scheme.New(u.GroupVersionKind())
	if err != nil {
		obj = &Widget{}
	}
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, obj))
	return obj.(client.Object)
}

// judge returns the verdict, having checked that every form of u gets the same one.
func judge(t *testing.T, c condition.Condition, u *unstructured.Unstructured) condition.Verdict {
	t.Helper()
	v, obj := c.Evaluate(u), typed(t, u)
	assert.Equal(t, v, c.Evaluate(obj), "typed")
	if gvk := u.GroupVersionKind(); scheme.Recognizes(gvk) || gvk.Group == "example.com" {
		obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		assert.Equal(t, v, c.Evaluate(obj), "typed, without TypeMeta")
	}
	return v
}

const (
	unknown = condition.Unknown
	pending = condition.Pending
	met     = condition.Met
	failed  = condition.Failed

	widget = "example.com/v1 Widget"
)
