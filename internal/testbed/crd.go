package testbed

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubewait/kubewait/internal/testbed/crds"
)

// Kind is an ad-hoc custom resource with no schema.
type Kind struct {
	schema.GroupVersionKind
	// Status gives it a status subresource.
	Status bool
	// ClusterScoped takes it out of namespaces.
	ClusterScoped bool
}

// NewKind names a namespaced kind with no status subresource, in a group of its
// own, so that parallel tests do not meet. It installs nothing.
func NewKind(kind string) Kind {
	return Kind{GroupVersionKind: schema.GroupVersionKind{Group: "g" + rand.String(8) + ".kubewait.example", Version: "v1", Kind: kind}}
}

// Resource returns the plural name, as RBAC rules and a [Match] use it.
func (k Kind) Resource() string { return strings.ToLower(k.Kind) + "s" }

// Object returns an empty object of the kind.
func (k Kind) Object(namespace, name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(k.GroupVersionKind)
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return obj
}

// CRD returns the kind's definition, to adjust, install or delete.
func (k Kind) CRD() *apiextensionsv1.CustomResourceDefinition {
	version := apiextensionsv1.CustomResourceDefinitionVersion{
		Name: k.Version, Served: true, Storage: true,
		Schema: &apiextensionsv1.CustomResourceValidation{
			OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
		},
	}
	if k.Status {
		version.Subresources = &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}}
	}
	scope := apiextensionsv1.NamespaceScoped
	if k.ClusterScoped {
		scope = apiextensionsv1.ClusterScoped
	}
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: k.Resource() + "." + k.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group:    k.Group,
			Names:    apiextensionsv1.CustomResourceDefinitionNames{Kind: k.Kind, Plural: k.Resource()},
			Scope:    scope,
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{version},
		},
	}
}

// InstallCRD creates or updates a CRD, and returns once [Client] can use its kind.
func InstallCRD(t testing.TB, crd *apiextensionsv1.CustomResourceDefinition) {
	t.Helper()
	require.NoError(t, crds.Install(context.Background(), Config(), crd.DeepCopy()))
	// Aggregated discovery, which clients use, trails the group's own document.
	Eventually(t, func(c *assert.CollectT) {
		_, err := Client().RESTMapper().RESTMapping(schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind})
		assert.NoError(c, err)
	})
}
