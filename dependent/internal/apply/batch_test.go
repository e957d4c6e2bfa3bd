package apply

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/record"
)

func TestOnlyWhatDiffersIsWrittenWithNoMemory(t *testing.T) {
	f := newFixture(t)
	_, result := f.pass(config("a", "1"), config("b", "1"))
	assert.Equal(t, Met("2 of 2 ready"), result.Verdict)

	f.memory, f.effects.Changes = &Memory{}, nil
	f.pass(config("a", "2"), config("b", "1"))
	assert.Equal(t, map[string]string{"a": "2", "b": "1"}, f.stored())
	require.Len(t, f.effects.Changes, 1)
	assert.Equal(t, []string{"data.value"}, f.effects.Changes[0].Fields)
}

func TestCopyOfAllMetadataIsNotTheStepsOwn(t *testing.T) {
	f := newFixture(t)
	f.pass(config("a", "ours"))
	copied, original := config("copy", "theirs"), f.get("a")
	copied.Labels, copied.Annotations, copied.OwnerReferences = original.Labels, original.Annotations, original.OwnerReferences
	require.NoError(t, f.client.Create(t.Context(), copied))

	f.memory = &Memory{}
	_, result := f.pass(config("copy", "ours"))
	assert.Contains(t, result.Verdict.Message, "did not create it")
	assert.Equal(t, map[string]string{"a": "ours", "copy": "theirs"}, f.stored())
	own := f.step().All()
	require.Len(t, own, 1, "nothing else can be deleted")
	assert.Equal(t, "a", own[0].GetName())
}

func TestNothingIsWrittenForAStaleOwner(t *testing.T) {
	f := newFixture(t)
	f.pass(config("a", "1"))
	f.ownerErr = record.ErrStaleOwner
	_, _, err := f.tryPass(config("a", "2"), config("b", "2"))
	assert.ErrorIs(t, err, record.ErrStaleOwner)
	_, err = f.step().Writer.Delete(t.Context(), f.get("a"), metav1.DeletePropagationBackground)
	assert.ErrorIs(t, err, record.ErrStaleOwner)
	assert.Equal(t, map[string]string{"a": "1"}, f.stored())
}

func TestOutageEndsAPassEarlyAndStarvesNoObject(t *testing.T) {
	f := newFixture(t)
	var tries atomic.Int64
	f.client = interceptor.NewClient(f.client, interceptor.Funcs{
		Apply: func(ctx context.Context, c client.WithWatch, obj runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
			if tries.Add(1); strings.HasPrefix(obj.(interface{ GetName() string }).GetName(), "sick") {
				return apierrors.NewInternalError(errors.New("the webhook did not answer"))
			}
			return c.Apply(ctx, obj, opts...)
		}})
	var values []any
	for i := range 20 {
		values = append(values, config(fmt.Sprint("sick-", i), "1"))
	}
	values = append(values, config("sound", "1"))

	_, _, err := f.tryPass(values...)
	require.ErrorContains(t, err, "the webhook did not answer")
	assert.Less(t, tries.Load(), int64(2*4), "two rounds of four")
	for range 5 {
		_, _, _ = f.tryPass(values...)
	}
	assert.Equal(t, map[string]string{"sound": "1"}, f.stored())
}

func TestNewNameInEachPassIsSlowed(t *testing.T) {
	f := newFixture(t)
	var result Result
	for i := range 50 {
		f.clock.Step(10 * time.Millisecond)
		_, result = f.pass(config(fmt.Sprint("a-", i), "1"))
	}
	assert.Len(t, f.stored(), 1+freeWrites)
	assert.Contains(t, result.Verdict.Message, "desired keeps changing metadata.name")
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
	require.Len(t, f.effects.LoopWarnings, 1)
	assert.Contains(t, f.effects.LoopWarnings[0], "desired keeps changing data.value")

	for range 2 {
		f.clock.Step(finalDelay)
		_, result = f.pass(config("a", "last"))
	}
	assert.Equal(t, condition.Met, result.Verdict.State)
	assert.Equal(t, "last", f.stored()["a"])
}

func TestChangesWithAReasonAreNotSlowed(t *testing.T) {
	for name, between := range map[string]func(*fixture){
		"a new spec each time": func(f *fixture) { f.generation++ },
		"a few seconds apart":  func(f *fixture) { f.clock.Step(3 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			for i := range 20 {
				between(f)
				_, result := f.pass(config("a", fmt.Sprint(i)))
				require.True(t, result.IsApplied)
			}
			assert.Empty(t, f.effects.LoopWarnings)
		})
	}
}

func TestOrderOfDesiredIsNoChange(t *testing.T) {
	f := newFixture(t)
	for range 10 {
		f.pass(config("a", "1"), config("b", "1"))
		f.pass(config("b", "1"), config("a", "1"))
	}
	assert.Empty(t, f.effects.LoopWarnings)
}

func TestSlowChangesStopRestartingTheDeadline(t *testing.T) {
	f := newFixture(t)
	f.settings.Readiness.OfStep = condition.Field(".data.never")
	keys := map[string]bool{}
	for i := range 10 {
		f.clock.Step(time.Hour)
		desired, _ := f.pass(config("a", fmt.Sprint(i)))
		keys[desired.WaitKey] = true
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
