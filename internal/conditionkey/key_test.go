package conditionkey_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/conditionkey"
)

// interchangeable returns groups of conditions. Those of one group always give
// the same verdict, and those of different groups do not.
func interchangeable(t testing.TB) [][]condition.Condition {
	parse := func(text string) condition.Condition {
		c, err := condition.Parse(text)
		require.NoError(t, err)
		return c
	}
	ready, exists := condition.Ready(), condition.Exists()
	return [][]condition.Condition{
		{ready, parse("ready")},
		{exists, parse("create")},
		{condition.Deleted(), parse("delete")},
		{condition.Status("Ready", "True"), condition.Status("Ready", "true"), parse("condition=Ready")},
		{condition.Status("Ready", "False")},
		{condition.Status("Synced", "True")},
		{condition.Field(".a"), condition.Field("{.a}")},
		{condition.Field(".b")},
		{parse("jsonpath={.a}")},
		{condition.Field(".a", "")},
		{condition.Field(".a", "b")},
		{parse("jsonpath={.a}=b")},
		{condition.Field(".a", "b", "c")},
		{condition.Field(".a", "c", "b")},
		{condition.Field(".a", "b|c")},
		{condition.Field(".a", "b 1:c")},
		{condition.Not(ready)},
		{condition.Not(exists)},
		{condition.All(ready, exists)},
		{condition.Any(ready, exists)},
		{condition.All(condition.Any(ready, exists), condition.Deleted())},
		{condition.All(condition.Any(ready), exists, condition.Deleted())},
		{condition.IgnoreGeneration(ready)},
		{condition.ReadyByKind(map[schema.GroupKind]condition.Condition{{Kind: "Pod"}: exists, {Kind: "Node"}: ready})},
		{condition.ReadyByKind(map[schema.GroupKind]condition.Condition{{Kind: "Pod"}: ready, {Kind: "Node"}: exists})},
		{condition.All()},
		{condition.Any()},
	}
}

func TestKeysAreEqualOnlyForInterchangeableConditions(t *testing.T) {
	groupOf := map[string]int{}
	rebuilt := interchangeable(t)
	for i, group := range interchangeable(t) {
		want, ok := conditionkey.Of(rebuilt[i][0])
		require.True(t, ok, group[0])
		assert.NotContains(t, groupOf, want)
		groupOf[want] = i
		for _, c := range group {
			key, _ := conditionkey.Of(c)
			assert.Equal(t, want, key, c)
		}
	}
}

type usersType struct{ condition.Condition }

func TestUsersCodeHasNoKeyAtAnyDepth(t *testing.T) {
	function := condition.Func("ready", func(*corev1.Pod) condition.Verdict { return condition.Verdict{} })
	for _, c := range []condition.Condition{function, usersType{condition.Ready()}} {
		for _, outer := range []condition.Condition{
			c, condition.Not(c), condition.All(condition.Ready(), condition.Any(c)), condition.IgnoreGeneration(c),
			condition.ReadyByKind(map[schema.GroupKind]condition.Condition{{Kind: "Pod"}: c}),
		} {
			_, ok := conditionkey.Of(outer)
			assert.False(t, ok, outer)
		}
	}
	_, ok := conditionkey.Of(nil)
	assert.False(t, ok)
}

func TestKeyOfReadyAllocatesNothing(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(10, func() { conditionkey.Of(condition.Ready()) }))
}

func TestARuleForPodsOverrulesReadyInAnyLetterCase(t *testing.T) {
	for kind, want := range map[string]bool{"Pod": false, "pod": false, "Job": true} {
		byKind := condition.ReadyByKind(map[schema.GroupKind]condition.Condition{{Kind: kind}: condition.Exists()})
		assert.Equal(t, want, conditionkey.AsksForReadyPods(byKind), kind)
	}
}
