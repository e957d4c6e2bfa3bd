package condition_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/condition"
)

func TestAStaleStatusStillGivesItsError(t *testing.T) {
	const behind = "status is for generation 1, not yet 2"
	for _, c := range []struct{ conditions, fields, cause string }{
		{"Stalled=True Ready=False:BuildFailed", "", "; it reports: Ready is False: BuildFailed"},
		{"Ready=Unknown:Progressing FetchFailed=True:Denied", "", "; it reports: FetchFailed is True: Denied"},
		{"Ready=True Synced=False:ReconcileError", "", "; it reports: Synced is False: ReconcileError"},
		{"Ready=False:DependencyNotReady", "", "; it reports: Ready is False: DependencyNotReady"},
		{"", "failureMessage: no quota", "; it reports: failureMessage: no quota"},
		{"", "phase: Error, message: no quota", "; it reports: phase is Error: no quota"},
		{"Ready=False:Progressing", "", ""},
		{"Ready=True Degraded=False:NoError Failed=False:ClusterFailed Warning=True", "error: None", ""},
	} {
		obj := withConditions(t, widget, c.conditions, "status: {observedGeneration: 1, "+c.fields+"}")
		want := condition.Verdict{State: unknown, Reason: "Stale", Message: behind + c.cause}
		assert.Equal(t, want, condition.Ready().Evaluate(obj))
		assert.Equal(t, want, condition.Field(".status.phase").Evaluate(obj))
		assert.Equal(t, want, condition.Func("f", func(*Widget) condition.Verdict { return condition.Verdict{} }).Evaluate(obj))
	}
}

func TestAStaleConditionStillGivesItsError(t *testing.T) {
	obj := withConditions(t, widget, "Ready=False:InstallFailed:1", "")
	for _, c := range []condition.Condition{condition.Ready(), condition.Status("Ready", "True")} {
		assert.Equal(t, "condition Ready is for generation 1, not yet 2; it reports: Ready is False: InstallFailed", judge(t, c, obj).Message)
	}
}
