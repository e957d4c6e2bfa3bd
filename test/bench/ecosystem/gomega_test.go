package ecosystem_test

import (
	"context"
	"testing"

	"github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/envtest/komega"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waittest"
)

var _ types.GomegaMatcher = waittest.Matcher{}

// approver approves every ConfigMap.
type approver struct{ ctrl.Manager }

func (a approver) Reconcile(ctx context.Context, request *corev1.ConfigMap) (ctrl.Result, error) {
	request.Data = map[string]string{"state": "approved"}
	return ctrl.Result{}, a.GetClient().Update(ctx, request)
}

func TestGomegaWaitsForACondition(t *testing.T) {
	op := waittest.Start(t, waittest.Config{Server: testbed.Config(), Setup: func(mgr ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(reconcile.AsReconciler(mgr.GetClient(), approver{mgr}))
	}})
	g := gomega.NewWithT(t)
	g.SetDefaultEventuallyTimeout(testbed.Patience)
	request := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: op.Namespace, Name: "request"}}
	g.Expect(op.Client.Create(t.Context(), request)).To(gomega.Succeed())

	approved := condition.Field("{.data.state}", "approved")
	g.Expect(request).NotTo(waittest.Meet(approved))
	g.Eventually(komega.New(op.Client).Object(request)).Should(waittest.Meet(approved))

	g.Expect([]*corev1.ConfigMap{request}).To(gomega.HaveEach(gomega.And(
		waittest.Meet(approved), gomega.Not(waittest.Meet(condition.Deleted())))))
}

func TestGomegaReportsTheVerdict(t *testing.T) {
	var failures []string
	failing := gomega.NewGomega(func(message string, _ ...int) { failures = append(failures, message) })
	request := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "request"}, Data: map[string]string{"state": "refused"}}

	failing.Expect(request).To(waittest.Meet(condition.Field("{.data.state}", "approved")))
	failing.Expect(request).NotTo(waittest.Meet(condition.Exists()))
	failing.Expect("request").NotTo(waittest.Meet(condition.Exists()))

	gomega.NewWithT(t).Expect(failures).To(gomega.HaveExactElements(
		gomega.MatchRegexp(`shop/request to meet .*approved.*, but the verdict is Pending: .*refused`),
		gomega.MatchRegexp(`shop/request not to meet .*, but the verdict is Met`),
		gomega.ContainSubstring("got a string: pass a pointer to one Kubernetes object"),
	))
}
