package ecosystem_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// runWorkflow has a Database step that stands as its ConfigMap says, and a Web step after it.
func runWorkflow(t *testing.T, namespace string, timeout time.Duration) {
	mgr := testbed.NewManager(t, namespace)
	waiter, err := waitfor.New(mgr, "app")
	require.NoError(t, err)
	config := func(name string) *dependent.Step[*ownerv1.Owner, *corev1.ConfigMap] {
		return dependent.Object(name, &corev1.ConfigMap{}, func(_ context.Context, owner *ownerv1.Owner) (*corev1.ConfigMap, error) {
			return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: strings.ToLower(name)}, Data: map[string]string{"version": "v" + owner.Spec.Value}}, nil
		})
	}
	database := config("Database").Timeout(timeout, waitfor.Fail()).ReadyWhen(condition.Func("running", func(c *corev1.ConfigMap) condition.Verdict {
		switch c.Data["running"] {
		case c.Data["version"]:
			return condition.Verdict{State: condition.Met}
		case "broken":
			return condition.Verdict{State: condition.Failed, Message: "the disk is full"}
		}
		return condition.Verdict{State: condition.Pending, Message: "starting " + c.Data["version"]}
	}))
	flow, err := dependent.NewWorkflow(waiter, dependent.Config{Name: "ecosystem.kubewait.example/app"}, database, config("Web").After(database))
	require.NoError(t, err)
	require.NoError(t, ctrl.NewControllerManagedBy(mgr).For(&ownerv1.Owner{}).WatchesRawSource(waiter).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			owner := &ownerv1.Owner{}
			if err := mgr.GetClient().Get(ctx, req.NamespacedName, owner); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			return flow.Reconcile(ctx, owner).Result()
		})))
	mgr.Run()
}

// An onlooker has kstatus read every version of an owner, as a deploying tool's watch may.
type onlooker struct {
	t      *testing.T
	events <-chan watch.Event
	last   kstatus.Status
}

func watchOwner(t *testing.T, owner *ownerv1.Owner) *onlooker {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(ownerv1.GroupVersion.WithKind("OwnerList"))
	stream, err := testbed.Client().Watch(t.Context(), list, client.InNamespace(owner.Namespace),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: owner.ResourceVersion}})
	require.NoError(t, err)
	t.Cleanup(stream.Stop)
	return &onlooker{t: t, events: stream.ResultChan(), last: kstatus.InProgressStatus}
}

// expect reads on to a version with the status and the message. On the way, the
// status may only go from the last one to this one.
func (o *onlooker) expect(status kstatus.Status, message string) {
	o.t.Helper()
	for timeout := time.After(testbed.Patience); ; {
		select {
		case event := <-o.events:
			owner, ok := event.Object.(*unstructured.Unstructured)
			require.True(o.t, ok, "the watch ended: %v", event)
			// To kstatus, any object with no status is Current. A CRD cures that with
			// a default status.observedGeneration of -1, which this one lacks.
			if owner.Object["status"] == nil {
				continue
			}
			result, err := kstatus.Compute(owner)
			require.NoError(o.t, err)
			require.Contains(o.t, []kstatus.Status{o.last, status}, result.Status, "%s: %v", result.Message, owner.Object["status"])
			if o.last = result.Status; o.last == status && strings.Contains(result.Message, message) {
				return
			}
		case <-timeout:
			require.FailNow(o.t, "kstatus never said so", "want %s %q; it last said %s", status, message, o.last)
		}
	}
}

func mergePatch(t *testing.T, obj client.Object, patch string) {
	t.Helper()
	require.NoError(t, testbed.Client().Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func TestKstatusFollowsAWorkflow(t *testing.T) {
	t.Parallel()
	namespace := testbed.Namespace(t)
	owner := testbed.CreateOwner(t, namespace, "shop", ownerv1.OwnerSpec{Value: "1"})
	tool := watchOwner(t, owner)
	database := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "database"}}
	runWorkflow(t, namespace, time.Hour)

	tool.expect(kstatus.InProgressStatus, "starting v1")
	mergePatch(t, database, `{"data":{"running":"v1"}}`)
	tool.expect(kstatus.CurrentStatus, "")
	require.NoError(t, testbed.Client().Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "web"}, &corev1.ConfigMap{}),
		"the owner was Current before its last step")

	mergePatch(t, owner, `{"spec":{"value":"2"}}`)
	tool.expect(kstatus.InProgressStatus, "latest observed generation is 1")
	tool.expect(kstatus.InProgressStatus, "starting v2")
	mergePatch(t, database, `{"data":{"running":"broken"}}`)
	tool.expect(kstatus.FailedStatus, "the disk is full")
	mergePatch(t, database, `{"data":{"running":"v2"}}`)
	tool.expect(kstatus.CurrentStatus, "")

	require.NoError(t, testbed.Client().Delete(t.Context(), owner))
	tool.expect(kstatus.TerminatingStatus, "")
}

func TestKstatusReadsATimeoutAsFailed(t *testing.T) {
	t.Parallel()
	namespace := testbed.Namespace(t)
	tool := watchOwner(t, testbed.CreateOwner(t, namespace, "shop", ownerv1.OwnerSpec{Value: "1"}))
	runWorkflow(t, namespace, 500*time.Millisecond)

	tool.expect(kstatus.FailedStatus, "held by step Database")
}
