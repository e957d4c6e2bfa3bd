package objects

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/condition"
)

func TestObjectsAreAppliedPrunedAndRemoved(t *testing.T) {
	f := newFixture(t)
	_, result := f.pass(config("a", "1"), config("b", "1"))
	assert.Equal(t, met("2 of 2 ready"), result.Verdict)

	f.memory = &Memory{}
	f.pass(config("a", "2"))
	assert.Equal(t, map[string]string{"a": "2"}, f.stored())

	f.memory = &Memory{}
	verdict, kept, err := f.set().Remove(t.Context(), Removal{})
	require.NoError(t, err)
	assert.Equal(t, condition.Met, verdict.State)
	assert.Empty(t, kept)
	assert.Empty(t, f.stored())
}

func TestKeptObjectsAreNamedAndLoseTheirReference(t *testing.T) {
	f := newFixture(t)
	f.pass(config("a", "1"))
	_, kept, err := f.set().Remove(t.Context(), Removal{OwnerIsDeleted: true, Keep: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"ConfigMap shop/a"}, kept)
	assert.Empty(t, f.get("a").OwnerReferences)
}

func TestCopyOfAllMetadataIsNeitherChangedNorDeleted(t *testing.T) {
	f := newFixture(t)
	f.pass(config("a", "ours"))
	copied, original := config("copy", "theirs"), f.get("a")
	copied.Labels, copied.Annotations, copied.OwnerReferences = original.Labels, original.Annotations, original.OwnerReferences
	require.NoError(t, f.client.Create(t.Context(), copied))

	f.memory = &Memory{}
	f.pass(config("a", "ours"))
	_, result := f.pass(config("copy", "ours"))
	assert.Contains(t, result.Verdict.Message, "did not create it")
	_, _, err := f.set().Remove(t.Context(), Removal{OwnerIsDeleted: true})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"copy": "theirs"}, f.stored())
}

func TestNothingIsWrittenForAStaleOwner(t *testing.T) {
	f := newFixture(t)
	f.pass(config("a", "1"))
	f.owner.stale = ErrStaleOwner
	s := f.set()
	desired, err := s.Plan(t.Context(), []any{config("a", "2"), config("b", "2")})
	require.NoError(t, err)
	_, err = s.Ensure(t.Context(), desired)
	assert.ErrorIs(t, err, ErrStaleOwner)
	_, _, err = s.Remove(t.Context(), Removal{})
	assert.ErrorIs(t, err, ErrStaleOwner)
	assert.Equal(t, map[string]string{"a": "1"}, f.stored())
}

func TestChangingDesiredIsSlowedUntilItSettles(t *testing.T) {
	f := newFixture(t)
	applied := map[string]bool{}
	var result Result
	for i := range 800 {
		f.clock.Step(10 * time.Millisecond)
		_, result = f.pass(config("a", fmt.Sprint(i)))
		applied[f.stored()["a"]] = true
	}
	assert.Len(t, applied, 1+freeWrites+3, "after 1, 3 and 7 seconds")
	assert.Equal(t, condition.Pending, result.Verdict.State)
	require.Len(t, f.owner.warnings, 1)
	assert.Contains(t, f.owner.warnings[0], "desired keeps changing data.value")

	for range 2 {
		f.clock.Step(finalDelay)
		_, result = f.pass(config("a", "last"))
	}
	assert.Equal(t, condition.Met, result.Verdict.State)
	assert.Equal(t, "last", f.stored()["a"])
}

func TestChangesWithAReasonAreNotSlowed(t *testing.T) {
	for name, between := range map[string]func(*fixture){
		"a new spec each time": func(f *fixture) { f.owner.generation++ },
		"a few seconds apart":  func(f *fixture) { f.clock.Step(3 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			for i := range 20 {
				between(f)
				_, result := f.pass(config("a", fmt.Sprint(i)))
				require.True(t, result.Applied)
			}
			assert.Empty(t, f.owner.warnings)
		})
	}
}

func TestOrderOfDesiredIsNoChange(t *testing.T) {
	f := newFixture(t)
	for range 10 {
		f.pass(config("a", "1"), config("b", "1"))
		f.pass(config("b", "1"), config("a", "1"))
	}
	assert.Empty(t, f.owner.warnings)
}

func TestSlowChangesStopRestartingTheDeadline(t *testing.T) {
	f := newFixture(t)
	f.settings.ReadyWhen = condition.Field(".data.never")
	keys := map[string]bool{}
	for i := range 10 {
		f.clock.Step(time.Hour)
		desired, _ := f.pass(config("a", fmt.Sprint(i)))
		keys[desired.Key] = true
	}
	assert.Len(t, keys, 1+freshDeadlines)
	assert.Equal(t, "9", f.stored()["a"])
}

func TestRivalSlowsOnlyTheObjectThatItFightsOver(t *testing.T) {
	f := newFixture(t)
	drift := func(live *corev1.ConfigMap) { live.Data["value"] = "drift" }
	f.pass(config("a", "1"), config("b", "1"))
	for range 10 {
		f.edit("a", drift)
		f.pass(config("a", "1"), config("b", "1"))
	}
	f.edit("b", drift)
	_, result := f.pass(config("a", "1"), config("b", "1"))
	assert.Equal(t, map[string]string{"a": "drift", "b": "1"}, f.stored())
	assert.Contains(t, result.Verdict.Message, "keeps changing data.value")
}

func TestRecordHoldsForARestoredOwnerButNotForACopy(t *testing.T) {
	owner := Identity{Namespace: "shop", Name: "web", UID: "first"}
	record := StepRecord{Namespaces: []string{"far"}, Succeeded: map[string]string{"shop/job": "state"}, Finished: true}
	record.SetOwner(owner)
	assert.Equal(t, record, record.For(owner))

	restored := record.For(Identity{Namespace: "shop", Name: "web", UID: "second"})
	assert.Equal(t, record.Succeeded, restored.Succeeded)
	assert.False(t, restored.Finished)
	assert.Equal(t, StepRecord{Namespaces: []string{"far"}}, record.For(Identity{Namespace: "shop", Name: "other", UID: "third"}))
}
