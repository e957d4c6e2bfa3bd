package testbed

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace creates a namespace named after the test. It goes with the control plane.
func Namespace(t testing.TB) string {
	t.Helper()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: namePrefix(t)}}
	require.NoError(t, Client().Create(t.Context(), ns))
	return ns.Name
}

// CreateOwner creates an Owner and returns it as stored.
func CreateOwner(t testing.TB, namespace, name string, spec ownerv1.OwnerSpec) *ownerv1.Owner {
	t.Helper()
	owner := &ownerv1.Owner{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: spec}
	require.NoError(t, Client().Create(t.Context(), owner))
	return owner
}

func namePrefix(t testing.TB) string {
	name := notInName.ReplaceAllString(strings.ToLower(t.Name()), "-")
	return strings.Trim(name[:min(len(name), 30)], "-") + "-"
}
