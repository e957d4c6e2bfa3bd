package testbed_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
)

func TestAManagerSeesOnlyItsNamespaceOnEitherQueue(t *testing.T) {
	for _, legacy := range []string{"", "1"} {
		t.Setenv("KUBEWAIT_LEGACY_QUEUE", legacy)
		ns := testbed.Namespace(t)
		testbed.CreateOwner(t, testbed.Namespace(t), "theirs", ownerv1.OwnerSpec{})
		testbed.CreateOwner(t, ns, "ours", ownerv1.OwnerSpec{})
		mgr := testbed.NewManager(t, ns)
		require.NoError(t, ctrl.NewControllerManagedBy(mgr).For(&ownerv1.Owner{}).Complete(
			reconcile.Func(func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
				ctrl.LoggerFrom(ctx).Info("seen")
				return ctrl.Result{}, nil
			})))

		mgr.Run()
		testbed.Eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, mgr.Log.Lines(`"seen"`, `"ours"`)) })
		mgr.Stop()

		assert.Empty(t, mgr.Log.Lines(`"theirs"`))
		assert.Positive(t, mgr.Requests.Count(testbed.Match{Verb: "watch", Resource: "owners", Namespace: ns}))
		priority := mgr.GetControllerOptions().UsePriorityQueue
		assert.Equal(t, legacy == "1", priority != nil && !*priority)
	}
}

func TestOwnerValidatesItsConditions(t *testing.T) {
	t.Parallel()
	owner := testbed.CreateOwner(t, testbed.Namespace(t), "a", ownerv1.OwnerSpec{})
	good := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Met", LastTransitionTime: metav1.Now()}
	badReason := good
	badReason.Reason = "not a reason"
	for _, conditions := range [][]metav1.Condition{{badReason}, {good, good}} {
		owner.Status.Conditions = conditions
		assert.True(t, apierrors.IsInvalid(testbed.Client().Status().Update(t.Context(), owner)))
	}
	owner.Status.Conditions = []metav1.Condition{good}
	assert.NoError(t, testbed.Client().Status().Update(t.Context(), owner))
}

func TestAnAdHocKindHasAStatusSubresourceOnRequest(t *testing.T) {
	t.Parallel()
	for _, status := range []bool{false, true} {
		kind := testbed.NewKind("Widget")
		kind.Status = status
		testbed.InstallCRD(t, kind.CRD())
		obj := kind.Object(testbed.Namespace(t), "w")
		require.NoError(t, testbed.Client().Create(t.Context(), obj))
		assert.Equal(t, status, testbed.Client().Status().Update(t.Context(), obj) == nil)
	}
}

func TestAUserMayDoOnlyWhatIsGranted(t *testing.T) {
	t.Parallel()
	user := testbed.NewUser(t)
	c, err := client.New(user.Config, client.Options{})
	require.NoError(t, err)
	assert.True(t, apierrors.IsForbidden(c.List(t.Context(), &corev1.PodList{})))
	user.Grant(t, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}})
	assert.NoError(t, c.List(t.Context(), &corev1.PodList{}))
}

func TestEachNamespaceHasItsOwnPodFate(t *testing.T) {
	t.Parallel()
	failing, plain := testbed.Namespace(t), testbed.Namespace(t)
	testbed.SetPodFate(t, failing, func(*corev1.Pod) envtest.Fate { return envtest.PodFailed })
	for ns, want := range map[string]corev1.PodPhase{failing: corev1.PodFailed, plain: corev1.PodRunning} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "p"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app"}}},
		}
		require.NoError(t, testbed.Client().Create(t.Context(), pod))
		testbed.Eventually(t, func(c *assert.CollectT) {
			require.NoError(c, testbed.Client().Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
			assert.Equal(c, want, pod.Status.Phase)
		})
	}
}
