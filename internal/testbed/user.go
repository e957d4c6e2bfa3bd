package testbed

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// User is an account that may do only what it has been granted.
type User struct {
	Name   string
	Config *rest.Config
}

// NewUser returns a new user who is granted the rules in every namespace.
func NewUser(t testing.TB, rules ...rbacv1.PolicyRule) User {
	t.Helper()
	name := namePrefix(t) + rand.String(8)
	cfg, err := Plane().UserConfig(name)
	require.NoError(t, err)
	user := User{Name: name, Config: cfg}
	user.Grant(t, rules...)
	return user
}

// Grant adds rules, in every namespace, and returns once they are in force. So does
// revoke, which takes them away again.
func (u User) Grant(t testing.TB, rules ...rbacv1.PolicyRule) (revoke func()) {
	t.Helper()
	return u.GrantIn(t, "", rules...)
}

// GrantIn is [User.Grant] for one namespace.
func (u User) GrantIn(t testing.TB, namespace string, rules ...rbacv1.PolicyRule) (revoke func()) {
	t.Helper()
	// The authorizer learns of a role late but whole, so one rule that no other
	// role has shows that all are in force.
	name := u.Name + "-" + rand.String(8)
	marker := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{name}, Verbs: []string{"get"}}
	require.NoError(t, Client().Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Rules:      append([]rbacv1.PolicyRule{marker}, rules...),
	}))
	role := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name}
	subjects := []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: u.Name}}
	var binding client.Object = &rbacv1.ClusterRoleBinding{RoleRef: role, Subjects: subjects}
	if namespace != "" {
		binding = &rbacv1.RoleBinding{RoleRef: role, Subjects: subjects}
	}
	binding.SetNamespace(namespace)
	binding.SetName(name)
	require.NoError(t, Client().Create(t.Context(), binding))

	await := func(allowed bool) {
		Eventually(t, func(c *assert.CollectT) {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               u.Name,
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Resource: name, Verb: "get"},
			}}
			require.NoError(c, Client().Create(t.Context(), review))
			assert.Equal(c, allowed, review.Status.Allowed)
		})
	}
	await(true)
	return func() {
		require.NoError(t, Client().Delete(t.Context(), binding))
		await(false)
	}
}
