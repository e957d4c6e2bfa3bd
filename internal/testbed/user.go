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

// Grant adds rules, in every namespace, and returns once they are in force.
func (u User) Grant(t testing.TB, rules ...rbacv1.PolicyRule) {
	t.Helper()
	// The authorizer learns of a role late but whole, so one rule that no other
	// role has shows that all are in force.
	name := u.Name + "-" + rand.String(8)
	marker := rbacv1.PolicyRule{NonResourceURLs: []string{"/" + name}, Verbs: []string{"get"}}
	require.NoError(t, Client().Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Rules:      append([]rbacv1.PolicyRule{marker}, rules...),
	}))
	require.NoError(t, Client().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: u.Name}},
	}))
	Eventually(t, func(c *assert.CollectT) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:                  u.Name,
			NonResourceAttributes: &authorizationv1.NonResourceAttributes{Path: "/" + name, Verb: "get"},
		}}
		require.NoError(c, Client().Create(t.Context(), review))
		assert.True(c, review.Status.Allowed)
	})
}
