package condition_test

import (
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/condition/expr"
)

// tree returns a random combination, and the state that the truth tables give it.
func tree(r *rand.Rand, depth int) (condition.Condition, condition.State) {
	if depth == 0 {
		state := condition.State(r.IntN(4))
		return always(state), state
	}
	var members []condition.Condition
	var states []condition.State
	for range 1 + r.IntN(3) {
		c, state := tree(r, r.IntN(depth))
		members, states = append(members, c), append(states, state)
	}
	first := func(order ...condition.State) condition.State {
		return order[slices.IndexFunc(order, func(s condition.State) bool { return slices.Contains(states, s) })]
	}
	switch r.IntN(3) {
	case 0:
		return condition.All(members...), first(failed, pending, unknown, met)
	case 1:
		return condition.Any(members...), first(met, unknown, pending, failed)
	}
	swapped := map[condition.State]condition.State{met: pending, pending: met, unknown: unknown, failed: failed}
	return condition.Not(members[0]), swapped[states[0]]
}

func TestCombinatorsObeyTheirTruthTables(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		c, want := tree(r, 1+r.IntN(4))
		require.Equal(t, want, c.Evaluate(&corev1.Pod{}).State, c)
	}
}

var junk = []any{
	nil, "", "True", "-1", "\xff", true, 7, int64(math.MinInt64), math.NaN(), 1e300, []any{}, []any{nil, 1, []any{}},
	map[string]any{}, map[string]any(nil), map[string]string{"type": "Ready"}, []string{"a"}, map[int]int{1: 1},
	(*string)(nil), struct{ hidden int }{}, func() {},
}

// damage copies value, with some of its nodes replaced by junk.
func damage(r *rand.Rand, value any) any {
	if r.IntN(10) == 0 {
		return junk[r.IntN(len(junk))]
	}
	switch v := value.(type) {
	case map[string]any:
		out := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			out[key] = damage(r, v[key])
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i := range v {
			out[i] = damage(r, v[i])
		}
		return out
	}
	return value
}

func TestNoMalformedObjectCausesAPanic(t *testing.T) {
	cel, err := expr.CompileWithFailure(`self.status.conditions.all(c, c.status == "True")`, "self.spec.replicas < 0")
	require.NoError(t, err)
	conditions := []condition.Condition{
		condition.Ready(), condition.Exists(), condition.Deleted(), condition.Status("Ready", "True"), cel,
		condition.Field("..status"), condition.Field(".status.*", "1"), condition.Field(`.status.conditions[?(@.type=="Ready")].status`, "True"),
		condition.Field(".status.conditions[-1:]"), kindIs[*corev1.Pod](), kindIs[*Widget](),
	}
	r := rand.New(rand.NewPCG(3, 4))
	for _, c := range slices.Concat(readCorpus(t, "testdata/cases.jsonl"), readProjects(t)) {
		for i := range 40 {
			content, _ := damage(r, c.Object).(map[string]any)
			obj := &unstructured.Unstructured{Object: content}
			if i%4 == 0 {
				obj.SetAPIVersion("example.com/v1")
			}
			for _, cond := range conditions {
				require.NotPanics(t, func() { cond.Evaluate(obj) }, "%v on %v", cond, content)
			}
		}
	}
}

func TestAnEmptyObjectOfEveryBuiltInKindHasOneVerdictInEveryForm(t *testing.T) {
	judged := 0
	for gvk, goType := range scheme.AllKnownTypes() {
		obj, ok := reflect.New(goType).Interface().(client.Object)
		if !ok || gvk.Version == runtime.APIVersionInternal {
			continue
		}
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		require.NoError(t, err)
		u := &unstructured.Unstructured{Object: content}
		u.SetGroupVersionKind(gvk)
		t.Run(gvk.String(), func(t *testing.T) { judge(t, condition.Ready(), u) })
		judged++
	}
	require.Greater(t, judged, 100)
}
