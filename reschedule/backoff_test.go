package reschedule_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/reschedule"
)

func TestDelaysGrowAndSaturate(t *testing.T) {
	for _, tc := range []struct {
		backoff reschedule.Backoff
		attempt int
		want    time.Duration
	}{
		{reschedule.Every(time.Second), 1, time.Second},
		{reschedule.Every(time.Second), 1000, time.Second},
		{reschedule.Backoff{Initial: time.Second}, 9, time.Second},
		{reschedule.Exponential(time.Second, time.Minute), -5, time.Second},
		{reschedule.Exponential(time.Second, time.Minute), 4, 8 * time.Second},
		{reschedule.Exponential(time.Second, time.Minute), math.MaxInt, time.Minute},
		{reschedule.Exponential(time.Second, 0), 100, math.MaxInt64},
		{reschedule.Backoff{Initial: time.Second, Max: time.Hour, Factor: math.Inf(1)}, 2, time.Hour},
	} {
		assert.NoError(t, tc.backoff.Validate())
		assert.Equal(t, tc.want, tc.backoff.Delay(tc.attempt), "%+v, attempt %d", tc.backoff, tc.attempt)
	}
}

func TestJitterSpreadsDelaysWithinMax(t *testing.T) {
	b := reschedule.Backoff{Initial: 10 * time.Second, Max: time.Minute, Factor: 2, Jitter: 0.5}
	for attempt, bounds := range map[int][2]time.Duration{1: {10 * time.Second, 15 * time.Second}, 50: {40 * time.Second, time.Minute}} {
		least, most := time.Duration(math.MaxInt64), time.Duration(0)
		for range 1000 {
			d := b.Delay(attempt)
			least, most = min(least, d), max(most, d)
		}
		assert.GreaterOrEqual(t, least, bounds[0])
		assert.LessOrEqual(t, most, bounds[1])
		assert.Greater(t, most-least, (bounds[1]-bounds[0])/2)
	}
}

func TestValidateNamesTheField(t *testing.T) {
	for _, tc := range []struct {
		backoff reschedule.Backoff
		field   string
	}{
		{reschedule.Backoff{}, "Initial"},
		{reschedule.Every(-1), "Initial"},
		{reschedule.Exponential(time.Minute, time.Second), "Max"},
		{reschedule.Backoff{Initial: 1, Factor: 0.5}, "Factor"},
		{reschedule.Backoff{Initial: 1, Factor: math.NaN()}, "Factor"},
		{reschedule.Backoff{Initial: 1, Jitter: 2}, "Jitter"},
		{reschedule.Backoff{Initial: 1, Jitter: math.NaN()}, "Jitter"},
		{reschedule.Backoff{Initial: 1, MaxAttempts: -1}, "MaxAttempts"},
	} {
		assert.ErrorContains(t, tc.backoff.Validate(), "the backoff's "+tc.field+" is")
	}
}
