package ecosystem_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/fluxcd/pkg/runtime/patch"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

const (
	fluxManager = "flux-style"
	sourceReady = "SourceReady"
)

// release is an Owner with the methods that Flux's packages ask for.
type release struct {
	ownerv1.Owner `json:",inline"`
}

func (r *release) GetConditions() []metav1.Condition  { return r.Status.Conditions }
func (r *release) SetConditions(c []metav1.Condition) { r.Status.Conditions = c }
func (r *release) DeepCopyObject() runtime.Object     { return &release{*r.DeepCopy()} }

type releaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []release `json:"items"`
}

func (l *releaseList) DeepCopyObject() runtime.Object {
	c := &releaseList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		c.Items = append(c.Items, release{*l.Items[i].DeepCopy()})
	}
	return c
}

// runFluxOperator reconciles as Flux's controllers do: one deferred patch saves everything.
func runFluxOperator(t *testing.T, namespace string, wait func() waitfor.Wait) *testbed.Manager {
	scheme := runtime.NewScheme()
	require.NoError(t, corev1.AddToScheme(scheme))
	scheme.AddKnownTypeWithName(ownerv1.GroupVersion.WithKind("Owner"), &release{})
	scheme.AddKnownTypeWithName(ownerv1.GroupVersion.WithKind("OwnerList"), &releaseList{})
	metav1.AddToGroupVersion(scheme, ownerv1.GroupVersion)
	mgr := testbed.NewManager(t, namespace, func(o *manager.Options) { o.Scheme = scheme })
	waiter, err := waitfor.New(mgr, "release", waitfor.WithStore(waitfor.StoreCaller))
	require.NoError(t, err)

	reconciler := reconcile.Func(func(ctx context.Context, req reconcile.Request) (_ reconcile.Result, err error) {
		obj := &release{}
		if err := mgr.GetClient().Get(ctx, req.NamespacedName, obj); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		patcher := patch.NewSerialPatcher(obj, mgr.GetClient())
		defer func() {
			err = errors.Join(err, patcher.Patch(ctx, obj, patch.WithFieldOwner(fluxManager), patch.WithStatusObservedGeneration{},
				patch.WithOwnedConditions{Conditions: []string{"Ready", sourceReady}}))
		}()
		out := waiter.Until(ctx, obj, wait())
		if out.Proceed() {
			obj.Status.Revision = "applied"
			conditions.MarkTrue(obj, "Ready", "Succeeded", "applied")
		} else {
			conditions.MarkFalse(obj, "Ready", "DependencyNotReady", "waiting for the source")
		}
		return out.Result()
	})
	require.NoError(t, ctrl.NewControllerManagedBy(mgr).For(&release{}).WatchesRawSource(waiter).Complete(reconciler))
	mgr.Run()
	return mgr
}

// awaitReason refreshes the owner until the wait's stored condition has the reason.
func awaitReason(t *testing.T, owner *ownerv1.Owner, reason string) (stored metav1.Condition) {
	t.Helper()
	testbed.Eventually(t, func(c *assert.CollectT) {
		require.NoError(c, testbed.Client().Get(t.Context(), client.ObjectKeyFromObject(owner), owner))
		found := meta.FindStatusCondition(owner.Status.Conditions, sourceReady)
		require.NotNil(c, found)
		stored = *found
		assert.Equal(c, reason, stored.Reason)
		assert.Equal(c, owner.Generation, owner.Status.ObservedGeneration)
	})
	return stored
}

func TestFluxPatchHelperSavesAWaitAcrossARestart(t *testing.T) {
	t.Parallel()
	namespace := testbed.Namespace(t)
	source := func() *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "source"}}
	}
	wait := func() waitfor.Wait {
		return waitfor.Wait{Name: sourceReady, For: waitfor.Object(source(), condition.Field(".data.revision")), Timeout: time.Hour}
	}
	owner := testbed.CreateOwner(t, namespace, "web", ownerv1.OwnerSpec{})
	meta.SetStatusCondition(&owner.Status.Conditions, metav1.Condition{Type: "Audited", Status: metav1.ConditionTrue, Reason: "Passed"})
	require.NoError(t, testbed.Client().Status().Update(t.Context(), owner))

	first := runFluxOperator(t, namespace, wait)
	began, ok := reschedule.ProgressOf(awaitReason(t, owner, waitfor.ReasonWaiting))
	require.True(t, ok)
	assert.True(t, conditions.IsFalse(&release{*owner}, "Ready"))
	first.Stop()

	// A new message shows that the second operator has saved the wait too.
	subject := source()
	require.NoError(t, testbed.Client().Create(t.Context(), subject))
	second := runFluxOperator(t, namespace, wait)
	testbed.Eventually(t, func(c *assert.CollectT) {
		require.NoError(c, testbed.Client().Get(t.Context(), client.ObjectKeyFromObject(owner), owner))
		assert.Contains(c, conditions.GetMessage(&release{*owner}, sourceReady), "is not set")
	})
	resumed, _ := reschedule.ProgressOf(awaitReason(t, owner, waitfor.ReasonWaiting))
	assert.Equal(t, began.Since, resumed.Since, "the deadline moved")

	subject.Data = map[string]string{"revision": "1"}
	require.NoError(t, testbed.Client().Update(t.Context(), subject))
	awaitReason(t, owner, waitfor.ReasonMet)
	testbed.Eventually(t, func(c *assert.CollectT) {
		require.NoError(c, testbed.Client().Get(t.Context(), client.ObjectKeyFromObject(owner), owner))
		assert.Equal(c, "applied", owner.Status.Revision)
	})
	assert.True(t, conditions.IsTrue(&release{*owner}, "Ready"))
	assert.True(t, conditions.IsTrue(&release{*owner}, "Audited"), "another controller's condition was lost")

	for _, mgr := range []*testbed.Manager{first, second} {
		writes := mgr.Requests.List(testbed.Match{Verb: testbed.Write, Resource: "owners"})
		require.NotEmpty(t, writes)
		for _, write := range writes {
			assert.Equal(t, fluxManager, write.Query.Get("fieldManager"), "the waiter wrote by itself: %v", write)
		}
	}
}

func TestFluxPatchHelperWritesSpendNoAttempts(t *testing.T) {
	t.Parallel()
	const pause, attempts = 300 * time.Millisecond, 3
	namespace := testbed.Namespace(t)
	owner := testbed.CreateOwner(t, namespace, "web", ownerv1.OwnerSpec{})
	var firstCheck atomic.Pointer[time.Time]
	probe := waitfor.Probe("source", func(context.Context) (condition.Verdict, error) {
		firstCheck.CompareAndSwap(nil, new(time.Now()))
		return condition.Verdict{State: condition.Pending}, nil
	})
	backoff := reschedule.Every(pause)
	backoff.MaxAttempts, backoff.Jitter = attempts, 0
	runFluxOperator(t, namespace, func() waitfor.Wait {
		return waitfor.Wait{Name: sourceReady, For: probe, Mode: waitfor.Reschedule(backoff), OnTimeout: waitfor.GiveUp()}
	})

	progress, _ := reschedule.ProgressOf(awaitReason(t, owner, waitfor.ReasonTimedOut))
	assert.Equal(t, attempts, progress.Attempt)
	assert.GreaterOrEqual(t, time.Since(*firstCheck.Load()), (attempts-1)*pause, "the reconciles that the patches caused counted as attempts")
}
