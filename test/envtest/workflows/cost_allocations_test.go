//go:build !race

package workflows

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

// Allocations are counted for the whole process, so this test is not parallel.
func TestASettledPassAllocatesLittleForEachStep(t *testing.T) {
	const count, limitPerStep = 20, 25
	var steps []node
	for i := range count {
		steps = append(steps, configStep(fmt.Sprint("Config", i), configMapAt("", fmt.Sprint("config-", i))).After(steps[max(i-1, 0):]...))
	}
	o := (&operator{t: t, ns: testbed.Namespace(t), config: testbed.Config()}).start(steps...)
	app := o.create(ownerv1.OwnerSpec{Value: "1"})
	awaitReady(t, app)
	o.settle(app)
	o.awaitIdle()

	app = get(t, app)
	perStep := testing.AllocsPerRun(200, func() {
		if !o.flow.Reconcile(t.Context(), app).Met() {
			t.Fatal("the workflow is not ready")
		}
	}) / count
	t.Logf("a settled pass makes %v allocations for each step", perStep)
	assert.LessOrEqual(t, perStep, float64(limitPerStep))
}
