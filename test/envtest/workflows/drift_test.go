package workflows

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

func TestDriftIsRepairedThoughTheGenerationStays(t *testing.T) {
	kind := schedulingv1.SchemeGroupVersion.WithKind("PriorityClass")
	for name, stepFor := range map[string]func(name string) node{
		"typed": func(name string) node {
			return dependent.Object("Class", &schedulingv1.PriorityClass{}, from(func(*App) *schedulingv1.PriorityClass {
				return &schedulingv1.PriorityClass{ObjectMeta: named("", name), Value: 1, Description: "ours"}
			}))
		},
		"unstructured": func(name string) node {
			class := &unstructured.Unstructured{Object: map[string]any{"value": int64(1), "description": "ours"}}
			class.SetGroupVersionKind(kind)
			class.SetName(name)
			return dependent.Object("Class", class, from(func(*App) *unstructured.Unstructured { return class }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			app := o.start(stepFor(o.ns)).create(ownerv1.OwnerSpec{})
			awaitReady(t, app)
			o.settle(app)

			before := get(t, &schedulingv1.PriorityClass{ObjectMeta: named("", o.ns)})
			edited := patch(t, before.DeepCopy(), `{"description":"theirs"}`)
			require.Equal(t, before.Generation, edited.Generation)
			await(t, before, func(c *assert.CollectT, class *schedulingv1.PriorityClass) {
				assert.Equal(c, "ours", class.Description)
			})
		})
	}
}

func TestDriftIsRepairedInAListThatDesiredLeavesEmpty(t *testing.T) {
	o := newOperator(t)
	role := dependent.Object("Role", &rbacv1.Role{}, from(func(*App) *rbacv1.Role {
		return &rbacv1.Role{ObjectMeta: named("", "none"), Rules: []rbacv1.PolicyRule{}}
	}))
	// This list has keys, so another's items in it are no drift.
	blank := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ServiceAccount"}}
	account := dependent.Object("Account", blank, from(func(*App) *unstructured.Unstructured {
		desired := blank.DeepCopy()
		desired.SetName("account")
		desired.Object["secrets"] = []any{}
		return desired
	}))
	app := o.start(role, account).create(ownerv1.OwnerSpec{})
	awaitReady(t, app)

	theirs := patch(t, &corev1.ServiceAccount{ObjectMeta: named(o.ns, "account")}, `{"secrets":[{"name":"theirs"}]}`)
	edited := patch(t, &rbacv1.Role{ObjectMeta: named(o.ns, "none")},
		`{"rules":[{"apiGroups":["*"],"resources":["*"],"verbs":["*"]}]}`)
	await(t, edited, func(c *assert.CollectT, role *rbacv1.Role) { assert.Empty(c, role.Rules) })

	o.start(role, account).poke(app)
	assert.Empty(t, o.Requests.List(applies), "a restart finds something to apply")
	unchanged(t, theirs)
}
