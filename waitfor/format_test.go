package waitfor_test

import (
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

func golden(t *testing.T) (conditions []metav1.Condition) {
	data, err := os.ReadFile("testdata/conditions-v1.yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.UnmarshalStrict(data, &conditions))
	return conditions
}

func TestConditionsAreWrittenInTheStoredFormat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.until(goldenWaits()...)
		time.Sleep(time.Minute)
		r.until(goldenWaits()...)
		assert.Equal(t, golden(t), r.owner().Status.Conditions)
	})
}

func TestTheStoredFormatIsReadWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for _, c := range golden(t) {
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
