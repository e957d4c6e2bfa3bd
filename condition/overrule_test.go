package condition_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

type rulesByKind = map[schema.GroupKind]condition.Condition

var widgetKind = schema.GroupKind{Group: "example.com", Kind: "Widget"}

func TestReadyByKindUsesTheRuleOfTheKindAndReadyForTheRest(t *testing.T) {
	rules := rulesByKind{
		widgetKind: condition.Field(".status.phase", "Purple"),
		{Group: "networking.k8s.io", Kind: "Ingress"}: condition.Exists(),
	}
	c := condition.ReadyByKind(rules)
	clear(rules)

	assert.Equal(t, met, judge(t, c, object(t, widget, "status: {phase: Purple}")).State)
	assert.Equal(t, pending, judge(t, c, object(t, widget, "status: {phase: Ready}")).State)
	assert.Equal(t, met, judge(t, c, object(t, "networking.k8s.io/v1 Ingress", "")).State)
	for _, other := range []client.Object{nil, object(t, "other.io/v1 Widget", "status: {phase: Purple}"), object(t, "v1 Pod", "")} {
		assert.Equal(t, condition.Ready().Evaluate(other), c.Evaluate(other))
	}
	assert.True(t, map[condition.Condition]bool{c: true}[c], "it is comparable")
}

func TestReadyByKindOnATypeThatDoesNotTellItsGroup(t *testing.T) {
	builtIn := condition.ReadyByKind(rulesByKind{{Group: "apps", Kind: "Widget"}: condition.Exists()})
	assert.Equal(t, unknown, builtIn.Evaluate(&Widget{}).State)

	two := condition.ReadyByKind(rulesByKind{widgetKind: condition.Exists(), {Group: "other.io", Kind: "Widget"}: condition.Deleted()})
	v := two.Evaluate(&Widget{})
	assert.Equal(t, failed, v.State)
	assert.Contains(t, v.Message, "set the object's apiVersion and kind")
	assert.Equal(t, met, two.Evaluate(typed(t, object(t, widget, ""))).State)
}

func TestOverrulingRefusesBadInput(t *testing.T) {
	for says, c := range map[string]condition.Condition{
		`"Widget.example.com": the condition is nil`: condition.ReadyByKind(rulesByKind{widgetKind: nil}),
		"has no members":                         condition.ReadyByKind(rulesByKind{widgetKind: condition.All()}),
		"is not a kind":                          condition.ReadyByKind(rulesByKind{{Group: "apps"}: condition.Exists()}),
		"before the slash":                       condition.ReadyByKind(rulesByKind{{Group: "apps/v1", Kind: "Deployment"}: condition.Exists()}),
		"leave Group empty":                      condition.ReadyByKind(rulesByKind{{Group: "v1", Kind: "Pod"}: condition.Exists()}),
		"IgnoreGeneration: the condition is nil": condition.IgnoreGeneration(nil),
	} {
		assert.ErrorContains(t, condition.Validate(c), says)
	}
}

func TestIgnoreGenerationJudgesAStatusThatIsBehind(t *testing.T) {
	parsed, err := condition.Parse(`jsonpath={.status.conditions[0].status}=True`)
	require.NoError(t, err)
	function := condition.Func("sees the real object", func(w *Widget) condition.Verdict {
		assert.EqualValues(t, 2, w.Generation)
		return condition.Verdict{State: met}
	})
	for _, observed := range []string{"1", "-1"} {
		behind := withConditions(t, widget, "Ready=True::1", "status: {phase: Ready, observedGeneration: "+observed+"}")
		for _, c := range []condition.Condition{
			condition.Ready(), condition.Status("Ready", "True"), condition.Field(".status.phase", "Ready"), parsed, function,
			condition.All(function, condition.Not(condition.Status("Ready", "False"))),
			condition.ReadyByKind(rulesByKind{widgetKind: function}), condition.ReadyByKind(nil),
		} {
			assert.Equal(t, unknown, judge(t, c, behind).State, c)
			assert.Equal(t, met, judge(t, condition.IgnoreGeneration(c), behind).State, c)
			assert.Equal(t, c.Evaluate(nil), condition.IgnoreGeneration(c).Evaluate(nil), c)
		}
	}
	notReady := withConditions(t, widget, "Ready=False::1", "")
	assert.Equal(t, pending, judge(t, condition.IgnoreGeneration(condition.Ready()), notReady).State)
}

type wantsUnstructured struct{ condition.Condition }

func (wantsUnstructured) Evaluate(obj client.Object) condition.Verdict {
	if _, ok := obj.(*unstructured.Unstructured); ok {
		return condition.Verdict{State: met}
	}
	return condition.Verdict{State: failed}
}

func TestIgnoreGenerationGivesAUsersTypeTheObjectItself(t *testing.T) {
	own := wantsUnstructured{condition.Ready()}
	for _, c := range []condition.Condition{
		own, condition.All(own), condition.Not(condition.Not(own)), condition.IgnoreGeneration(own), condition.ReadyByKind(rulesByKind{widgetKind: own}),
	} {
		assert.Equal(t, met, condition.IgnoreGeneration(c).Evaluate(object(t, widget, "")).State, c)
	}
}
