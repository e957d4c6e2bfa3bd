package waitfor_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// goldenWaits are the waits of testdata/conditions-v1.yaml.
func goldenWaits() []waitfor.Wait {
	pending := fixed(condition.Pending)
	return []waitfor.Wait{
		{Name: "Awaited", For: pending, Timeout: time.Hour},
		{Name: "Rescheduled", For: pending, Mode: waitfor.Reschedule(reschedule.Exponential(time.Minute, time.Hour)), Timeout: time.Hour, Key: "v1"},
		{Name: "Unchecked", For: (&dial{err: errors.New("refused")}).subject(), Mode: every(time.Hour), Timeout: time.Hour},
		{Name: "Late", For: pending, Timeout: time.Second},
		{Name: "Optional", For: pending, Timeout: time.Second, OnTimeout: waitfor.Proceed()},
		{Name: "Broken", For: fixed(condition.Failed)},
		{Name: "Done", For: fixed(condition.Met)},
	}
}

func golden(t *testing.T, version string) (conditions []metav1.Condition) {
	data, err := os.ReadFile("testdata/conditions-" + version + ".yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.UnmarshalStrict(data, &conditions))
	return conditions
}

func TestFormat1IsReadWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for _, c := range golden(t, "v1") {
			r.store(c)
		}
		time.Sleep(time.Minute)
		waits := goldenWaits()
		assert.Equal(t, 59*time.Minute, r.requeue(r.until(waits[0])))
		assert.Equal(t, 2*time.Minute, r.requeue(r.until(waits[1])))
		assert.Equal(t, 59*time.Minute, r.requeue(r.until(waits[2])))
		assert.ErrorIs(t, errorOf(r.until(waits[3])), waitfor.ErrTimedOut)
		assert.True(t, r.until(waits[4]).Proceed())
		r.until(waits...)
		assert.Zero(t, r.writes, "nothing had to be rewritten")
	})
}

// goldenWaitsV2 are the waits of testdata/conditions-v2.yaml.
func goldenWaitsV2() []waitfor.Wait {
	return []waitfor.Wait{
		{Name: "Bootstrapped", For: fixed(condition.Met), Once: true, Key: "v1"},
		{Name: "Settling", For: fixed(condition.Met), StableFor: 5 * time.Minute, Timeout: time.Hour},
		{Name: "Stable", For: fixed(condition.Met), StableFor: time.Second},
		{Name: "Throttled", For: (&dial{state: condition.Pending, err: waitfor.RetryAfter(10 * time.Minute)}).subject(), Mode: every(time.Second), Timeout: time.Hour},
	}
}

func TestFormats2And3AreReadWhole(t *testing.T) {
	for version, pause := range map[string]time.Duration{"v2": 0, "v2-paused": time.Minute, "v3": 0, "v3-paused": time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, pausedBySpec)
			for _, c := range golden(t, version) {
				r.store(c)
			}
			if pause > 0 {
				r.suspend(true)
				r.suspend(false)
			}
			time.Sleep(time.Minute + pause)
			waits, before := goldenWaitsV2(), r.owner().ResourceVersion
			waits[0].For = fixed(condition.Failed)
			assert.True(t, r.until(waits[0]).Met(), version)
			assert.Equal(t, 4*time.Minute, r.requeue(r.until(waits[1])), version)
			assert.True(t, r.until(waits[2]).Met(), version)
			assert.False(t, r.until(waits[3]).Checked(), version)
			assert.Equal(t, pause > 0, r.owner().ResourceVersion != before, "only the end of a pause is written")
		})
	}
}

var overQuota = condition.Verdict{State: condition.Pending, Reason: "Over [quota]", Message: "3 of 5"}

// goldenWaitsV3 are the waits of testdata/conditions-v3.yaml and testdata/annotation-v3.json.
func goldenWaitsV3() []waitfor.Wait {
	quota := waitfor.Probe("quota", func(context.Context) (condition.Verdict, error) { return overQuota, nil })
	created := time.Date(1999, 12, 31, 23, 30, 0, 0, time.UTC)
	return append(append(goldenWaits(), goldenWaitsV2()...),
		waitfor.Wait{Name: "SinceCreation", For: quota, Mode: every(time.Hour), Timeout: time.Hour, Since: created})
}

func (r *rig) runForAMinute(waits []waitfor.Wait) {
	r.until(waits...)
	time.Sleep(time.Minute)
	r.until(waits...)
}

func TestConditionsAreWrittenInThePresentFormat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.runForAMinute(goldenWaitsV3())
		assert.Equal(t, golden(t, "v3"), r.owner().Status.Conditions)
	})
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pausedBySpec)
		r.runForAMinute(goldenWaitsV2())
		r.suspend(true)
		r.until(goldenWaitsV2()...)
		assert.Equal(t, golden(t, "v3-paused"), r.owner().Status.Conditions)
	})
}

func TestTheAnnotationIsWrittenInThePresentFormat(t *testing.T) {
	want, err := os.ReadFile("testdata/annotation-v3.json")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inAnnotation)
		r.runForAMinute(goldenWaitsV3())
		assert.JSONEq(t, string(want), r.owner().Annotations[stateAnnotation])
	})
}

func TestTheAnnotationOfFormat3IsReadWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/annotation-v3.json")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inAnnotation)
		owner := r.owner()
		owner.Annotations = map[string]string{stateAnnotation: string(stored)}
		require.NoError(t, r.client.Update(t.Context(), owner))
		time.Sleep(time.Minute)
		waits := goldenWaitsV3()
		out := r.until(waits[len(waits)-1])
		assert.Equal(t, 29*time.Minute, r.requeue(out))
		verdict, _ := out.Verdict("SinceCreation")
		assert.Equal(t, overQuota, verdict)
		r.until(waits...)
		assert.Equal(t, owner.ResourceVersion, r.owner().ResourceVersion, "nothing had to be rewritten")
	})
}
