package condition_test

import (
	"encoding/base64"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

func always(state condition.State) condition.Condition {
	return condition.Func(state.String(), func(client.Object) condition.Verdict { return condition.Verdict{State: state} })
}

func TestOnlyExistsAndDeletedJudgeAMissingObject(t *testing.T) {
	for _, missing := range []client.Object{nil, (*corev1.Pod)(nil), (*unstructured.Unstructured)(nil)} {
		assert.Equal(t, pending, condition.Exists().Evaluate(missing).State)
		assert.Equal(t, met, condition.Deleted().Evaluate(missing).State)
		for _, c := range []condition.Condition{condition.Ready(), condition.Status("A", "False"), condition.Field(".a"), always(pending)} {
			assert.Equal(t, unknown, condition.Not(c).Evaluate(missing).State, c)
		}
	}
	assert.Equal(t, met, condition.Exists().Evaluate(&corev1.Pod{}).State)
	assert.Equal(t, pending, condition.Deleted().Evaluate(&corev1.Pod{}).State)
}

func TestBadInputIsNamedAndNeverMet(t *testing.T) {
	for says, bad := range map[string]condition.Condition{
		"is nil":                     nil,
		"bad JSONPath":               condition.Field("{.a["),
		"nil function":               condition.Func[*corev1.Pod]("f", nil),
		"type is empty":              condition.Status("", "True"),
		"use True, False or Unknown": condition.Status("Ready", "yes"),
		"All has no members":         condition.All(),
		"Any has no members":         condition.Any(),
	} {
		assert.ErrorContains(t, condition.Validate(bad), says)
		for _, c := range []condition.Condition{condition.Not(bad), condition.Any(condition.Exists(), condition.All(bad))} {
			err := condition.Validate(c)
			require.ErrorContains(t, err, says)
			assert.Equal(t, condition.Verdict{State: failed, Reason: "InvalidCondition", Message: err.Error()}, c.Evaluate(&corev1.Pod{}))
		}
	}
}

func TestValidateAllocatesNothing(t *testing.T) {
	c := condition.All(condition.Ready(), condition.Not(condition.Field(".a")))
	require.NoError(t, condition.Validate(c))
	assert.Zero(t, testing.AllocsPerRun(10, func() { _ = condition.Validate(c) }))
}

func TestStatus(t *testing.T) {
	for status, want := range map[string]condition.State{
		"conditions: [{type: up, status: 'true'}]":                                               met,
		"conditions: [{type: Up, status: 'False'}]":                                              pending,
		"conditions: [{type: Up, status: Unknown}]":                                              unknown,
		"conditions: [{type: Other, status: 'True'}]":                                            unknown,
		"conditions: [{type: Up, status: 'True'}, {type: Up, status: 'False'}]":                  unknown,
		"conditions: [{type: Up, status: 'True', observedGeneration: 1}]":                        unknown,
		"observedGeneration: 1, conditions: [{type: Up, status: 'True'}]":                        unknown,
		"observedGeneration: 1, conditions: [{type: Up, status: 'True', observedGeneration: 2}]": met,
	} {
		assert.Equal(t, want, judge(t, condition.Status("Up", metav1.ConditionTrue), object(t, widget, "status: {"+status+"}")).State, status)
	}
}

func TestField(t *testing.T) {
	pod := object(t, "v1 Pod", `metadata: {labels: {a.b/c: d}}, spec: {priority: 10000000, containers: [{name: a, resources: {}}, {name: b}]},
  status: {phase: Running, conditions: [{type: Ready, status: 'True', observedGeneration: 1}, {type: Up, status: 'True'}]}`)
	for _, tc := range []struct {
		c    condition.Condition
		want condition.State
	}{
		{condition.Field("{.status.phase}", "Succeeded", "Running"), met},
		{condition.Field("status.phase", "running"), pending},
		{condition.Field(".status.Phase", "Running"), unknown},
		{condition.Field(".kind", "Pod"), met},
		{condition.Field(".spec.priority", "10000000"), met},
		{condition.Field(`.metadata.labels.a\.b/c`, "d"), met},
		{condition.Field(".status.podIP"), pending},
		{condition.Field(".spec.containers[0].resources"), pending},
		{condition.Field(".spec.containers[2].name"), pending},
		{condition.Field(".spec.containers"), met},
		{condition.Field(".spec.containers", "a"), unknown},
		{condition.Field(".spec.containers[*].name", "a"), pending},
		{condition.Field(".spec.containers[*].name", "a", "b"), met},
		{condition.Field(`.status.conditions[?(@.type=="Up")].status`, "True"), met},
		{condition.Field(`.status.conditions[?(@.type=="Ready")].status`, "True"), unknown},
	} {
		v := judge(t, tc.c, pod)
		assert.Equal(t, tc.want, v.State, "%v: %s", tc.c, v.Message)
	}
	behind := object(t, widget, "spec: {replicas: 1}, status: {observedGeneration: 1, phase: Up}")
	assert.Equal(t, unknown, judge(t, condition.Field(".status.phase", "Up"), behind).State)
	assert.Equal(t, met, judge(t, condition.Field(".spec.replicas", "1"), behind).State)
}

func kindIs[T client.Object]() condition.Condition {
	return condition.Func("named", func(obj T) condition.Verdict {
		return condition.Verdict{State: met, Message: obj.GetName()}
	})
}

func TestFuncConvertsWhereItCan(t *testing.T) {
	pod := object(t, "v1 Pod", "metadata: {name: a}")
	for _, c := range []condition.Condition{
		kindIs[*corev1.Pod](), kindIs[*unstructured.Unstructured](), kindIs[*metav1.PartialObjectMetadata](), kindIs[client.Object](),
	} {
		assert.Equal(t, condition.Verdict{State: met, Message: "a"}, judge(t, c, pod))
	}
	v := judge(t, kindIs[*appsv1.Deployment](), pod)
	assert.Equal(t, failed, v.State)
	assert.Contains(t, v.Message, "takes a *v1.Deployment, but the object is of kind v1 Pod")
	assert.Equal(t, failed, kindIs[*corev1.Service]().Evaluate(object(t, "serving.knative.dev/v1 Service", "")).State)
	assert.Equal(t, unknown, judge(t, kindIs[*Widget](), object(t, widget, "status: {observedGeneration: 1}")).State)
}

func TestMessagesHoldNoSecretData(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte("hunter2"))
	secret := object(t, "v1 Secret", "metadata: {annotations: {copy: "+encoded+"}}, data: {key: "+encoded+"}")
	for _, c := range []condition.Condition{
		condition.Field(".data.key", "other"), condition.Field(".data.key", encoded), condition.Not(condition.Field(".data.key", encoded)),
		condition.Field(".data", "x"), condition.Field(".data[?(@.a==1)]"), condition.Field(".metadata.annotations.copy", "x"),
		condition.Func("panics", func(s *corev1.Secret) condition.Verdict { panic(string(s.Data["key"])) }),
	} {
		v := judge(t, c, secret)
		assert.NotEmpty(t, v.Message)
		assert.NotContains(t, v.Reason+v.Message, encoded)
		assert.NotContains(t, v.Reason+v.Message, "hunter2")
	}
}

func TestStringDescribesWhatWasBuilt(t *testing.T) {
	c := condition.All(
		condition.Any(condition.Ready(), condition.Deleted()), condition.Not(condition.Exists()),
		condition.Status("Up", "false"), condition.Field("a", "b", "c"), condition.Field(".d"), kindIs[*corev1.Pod](),
	)
	assert.Equal(t, "all(any(ready, deleted), not(exists), condition=Up=False, jsonpath={.a}=b|c, jsonpath={.d}, named)", c.String())
}

func TestAConditionIsSafeToShare(t *testing.T) {
	c := condition.All(condition.Ready(), condition.Field(`.status.conditions[?(@.type=="Ready")].status`, "True"))
	pod := typed(t, object(t, "v1 Pod", parsedPod))
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 50 {
				assert.Equal(t, met, c.Evaluate(pod).State)
			}
		})
	}
	group.Wait()
}
