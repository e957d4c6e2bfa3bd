package fleet

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func TestATurnAsAWorkflowStepHoldsAndDeletesNothing(t *testing.T) {
	t.Parallel()
	const size = 6
	f := newFleet(t, size)
	o := f.newOperator(testbed.NewManager(t, f.ns))

	turn := dependent.Wait(turnWait, func(ctx context.Context, owner *ownerv1.Owner) (string, waitfor.Subject, error) {
		want, err := o.wanted(ctx)
		return want, o.gate.Turn(owner, appliedTo(owner), want), err
	})
	config := dependent.Object("Config", &corev1.ConfigMap{}, func(ctx context.Context, owner *ownerv1.Owner) (*corev1.ConfigMap, error) {
		want, err := turn.Value(ctx)
		if want != owner.Status.Revision {
			f.journal.begin(owner, want)
		}
		return &corev1.ConfigMap{ObjectMeta: f.meta(owner.Name), Data: map[string]string{"revision": want}}, err
	}).After(turn).ReadyWhen(condition.Func("unjammed", func(cm *corev1.ConfigMap) condition.Verdict {
		if f.jammed.Load() && cm.Data["revision"] == "v2" {
			return condition.Verdict{State: condition.Pending}
		}
		return condition.Verdict{State: condition.Met}
	}))
	flow, err := dependent.NewWorkflow(o.waiter, dependent.Config{Name: "fleet.example.com/owner"}, turn, config)
	require.NoError(t, err)
	o.run(func(ctx context.Context, owner *ownerv1.Owner) (reconcile.Result, error) {
		report := flow.Reconcile(ctx, owner)
		if !report.Proceed() {
			return report.Result()
		}
		want, err := turn.From(report)
		if err != nil {
			return reconcile.Result{}, err
		}
		return reconcile.Result{}, o.settle(ctx, owner, want)
	})

	configs := func(c assert.TestingT) map[string]corev1.ConfigMap {
		var list corev1.ConfigMapList
		assert.NoError(c, testbed.Client().List(t.Context(), &list, client.InNamespace(f.ns)))
		byName := map[string]corev1.ConfigMap{}
		for _, cm := range list.Items {
			if cm.Name != "release" {
				byName[cm.Name] = cm
			}
		}
		return byName
	}
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Len(c, configs(c), size) })
	before := configs(t)

	holder := f.jam(size)
	o.allowLooks(holder, 3)
	held := configs(t)
	for name, cm := range before {
		if name != holder {
			assert.Equal(t, cm, held[name], "a waiting owner's objects are left as they are")
			assert.Equal(t, "Blocked", conditionOf(f.owner(t, name), "Config").Reason)
		}
	}

	f.unjam()
	f.awaitRevision("v2", size)
	f.assertPaced(size, false)
	for name, cm := range configs(t) {
		assert.Equal(t, before[name].UID, cm.UID)
		assert.Equal(t, "v2", cm.Data["revision"])
	}
	assert.Zero(t, o.Requests.Count(testbed.Match{Verb: "delete"}))
}
