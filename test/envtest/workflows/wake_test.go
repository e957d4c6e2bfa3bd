package workflows

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

func TestProgressOfAnUnreadyObjectWakesNobody(t *testing.T) {
	t.Parallel()
	const ticks = 30
	for name, valueIsRead := range map[string]bool{"by default": false, "unless OnReport may read it": true} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			if valueIsRead {
				o.onReport = func(*App, dependent.Report) {}
			}
			kind := testbed.NewKind("Slow")
			kind.Status = true
			testbed.InstallCRD(t, kind.CRD())
			obj := kind.Object(o.ns, "custom")
			report := func(status string, tick int) {
				change := fmt.Sprintf(`{"status":{"tick":%d,"conditions":[{"type":"Ready","status":%q}]}}`, tick, status)
				require.NoError(t, testbed.Client().Status().Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(change))))
				o.sees(obj)
			}
			app := o.start(customStep("Slow", kind)).create(ownerv1.OwnerSpec{Value: "1"})
			awaitReason(t, app, "Slow", "Waiting")
			report("False", 0)
			o.settle(app)

			start := o.passes.Load()
			for tick := range ticks {
				before := o.passes.Load()
				if report("False", tick+1); valueIsRead {
					testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, o.passes.Load(), before) })
				}
			}
			if !valueIsRead {
				assert.Less(t, o.passes.Load()-start, int64(ticks/3))
			}

			t.Log("Drift and readiness still wake the owner.")
			patch(t, obj, `{"spec":{"value":"drift"}}`)
			await(t, obj, func(c *assert.CollectT, live *unstructured.Unstructured) {
				assert.Equal(c, "1", live.Object["spec"].(map[string]any)["value"])
			})
			o.settle(app)
			report("True", 0)
			awaitReady(t, app)
		})
	}
}

func TestOnlyABuiltInConditionKeepsAnUnreadyStepQuiet(t *testing.T) {
	t.Parallel()
	const ticks = 15
	builtIn := condition.Field(".data.state", "ready")
	own := condition.Func("ready", func(cm *corev1.ConfigMap) condition.Verdict { return builtIn.Evaluate(cm) })
	applied := func(c condition.Condition) node { return configStep("Flag", configMapAt("", "flag")).ReadyWhen(c) }
	awaited := func(c condition.Condition, wrap func(...waitfor.Subject) waitfor.Subject) node {
		return dependent.Wait("Flag", func(_ context.Context, app *App) (*corev1.ConfigMap, waitfor.Subject, error) {
			flag := configMapAt(app.Namespace, "flag")
			never := waitfor.Object(configMapAt(app.Namespace, "never"), condition.Exists())
			if wrap != nil {
				return flag, wrap(waitfor.Object(flag, c), never), nil
			}
			return flag, waitfor.Object(flag, c), nil
		})
	}
	for name, tt := range map[string]struct {
		step             node
		applies, isQuiet bool
	}{
		"ReadyWhen, built in":     {applied(builtIn), true, true},
		"ReadyWhen, the author's": {applied(own), true, false},
		"Wait, built in":          {awaited(builtIn, nil), false, true},
		"Wait, the author's":      {awaited(own, nil), false, false},
		"Wait, within Any":        {awaited(builtIn, waitfor.Any), false, false},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			flag := configMapAt(o.ns, "flag")
			if !tt.applies {
				create(t, flag)
			}
			app := o.start(tt.step).create(ownerv1.OwnerSpec{})
			awaitReason(t, app, "Flag", "Waiting")
			tick := func(n int, mustWake bool) {
				before := o.passes.Load()
				o.sees(patch(t, flag, fmt.Sprintf(`{"data":{"tick":"%d"}}`, n)))
				if mustWake {
					testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, o.passes.Load(), before) })
				}
			}
			o.settle(app)
			start := o.passes.Load()
			for n := range ticks {
				tick(n, !tt.isQuiet)
			}
			if tt.isQuiet {
				assert.Less(t, o.passes.Load()-start, int64(ticks/3))
			}

			t.Log("Once it is ready, later steps may read it, and every change wakes the owner.")
			patch(t, flag, `{"data":{"state":"ready"}}`)
			awaitReady(t, app)
			o.settle(app)
			for n := range 3 {
				tick(ticks+n, true)
			}
		})
	}
}

func TestPollIsNotInterruptedByTheWorkflowsOwnWriteToTheOwner(t *testing.T) {
	o := newOperator(t)
	// The record gains the other namespace while the step runs.
	config := configMapAt(testbed.Namespace(t), "config")
	step := configStep("Config", config).ReadyWhen(condition.Field(".data.approved")).
		Mode(waitfor.Poll(20*time.Millisecond)).Timeout(time.Hour, waitfor.Fail())
	app := o.start(step).create(ownerv1.OwnerSpec{})
	awaitReason(t, app, "Config", "Waiting")
	o.sees(get(t, app))
	patch(t, config, `{"data":{"approved":"yes"}}`)
	awaitReady(t, app)
	assert.Empty(t, o.Log.Lines("Poll interrupted"))
}
