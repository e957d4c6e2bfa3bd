package telemetry

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

func TestWaitNamesAreBoundedAndNamesakeControllersSummed(t *testing.T) {
	waits := map[string]int{}
	for i := range 3 * maxWaitNames {
		waits[fmt.Sprint("Wait", i)] = 1
	}
	defer For("app").Serve(func() Counts { return Counts{InProgress: waits} })()
	defer For("app").Serve(func() Counts { return Counts{BlockedWorkers: 1} })()

	families, err := metrics.Registry.Gather()
	require.NoError(t, err)
	series, sums := map[string]int{}, map[string]int{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			series[family.GetName()]++
			sums[family.GetName()] += int(m.GetGauge().GetValue())
		}
	}
	assert.Equal(t, maxWaitNames+1, series["kubewait_waits_in_progress"])
	assert.Equal(t, 3*maxWaitNames, sums["kubewait_waits_in_progress"])
	assert.Equal(t, 1, series["kubewait_poll_workers_blocked"])
	assert.Equal(t, 1, sums["kubewait_poll_workers_blocked"])
}
