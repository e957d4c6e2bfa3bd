package waitfor_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

var errThrottled = errors.Join(errors.New("429"), waitfor.RetryAfter(20*time.Second))

func TestCheckTimeoutEndsACheckAndIsNamed(t *testing.T) {
	hangs := waitfor.Probe("cloud", func(ctx context.Context) (condition.Verdict, error) {
		<-ctx.Done()
		return condition.Verdict{}, ctx.Err()
	})
	for name, c := range map[string]struct {
		wait waitfor.Wait
		took time.Duration
		says string
	}{
		"by default": {waitfor.Wait{For: hangs}, time.Minute, "CheckTimeout of 1m0s"},
		"in a group": {waitfor.Wait{For: waitfor.All(fixed(condition.Met), hangs)}, time.Minute, "CheckTimeout of 1m0s"},
		"shorter":    {waitfor.Wait{For: hangs, CheckTimeout: time.Second}, time.Second, "CheckTimeout of 1s"},
		"longer":     {waitfor.Wait{For: hangs, CheckTimeout: 5 * time.Minute}, 5 * time.Minute, "CheckTimeout of 5m0s"},
		"lifted":     {waitfor.Wait{For: hangs, CheckTimeout: waitfor.Forever}, time.Hour, "cloud: context deadline"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, start := newRig(t), time.Now()
			c.wait.Name, c.wait.Mode, c.wait.Timeout = "A", every(time.Second), time.Hour
			r.until(c.wait)
			assert.Equal(t, c.took, time.Since(start).Truncate(time.Second), name)
			assert.Contains(t, r.stored("A").Message, c.says, name)
		})
	}
	negative := waitfor.Wait{Name: "A", For: hangs, CheckTimeout: -1}
	assert.ErrorContains(t, negative.Validate(), "CheckTimeout is negative")
}

func TestMetWaitRidesOutThrottlingForItsTimeout(t *testing.T) {
	for _, mode := range []waitfor.Mode{waitfor.Await(), every(time.Second), waitfor.Poll(time.Second)} {
		for _, refusal := range []error{errThrottled, waitfor.RetryAfter(20 * time.Second)} {
			synctest.Test(t, func(t *testing.T) {
				r, d := newRig(t), &dial{state: condition.Met}
				wait := waitfor.Wait{Name: "A", For: d.subject(), Mode: mode, Timeout: 30 * time.Second, Key: "k"}
				r.until(wait)
				d.state, d.err = condition.Unknown, refusal
				out := r.until(wait)
				assert.True(t, out.Met())
				assert.False(t, out.Checked(), "the Probe has filled nothing in")
				assert.Equal(t, 20*time.Second, r.requeue(out))
				assert.Equal(t, golden(t, "v4-throttled"), r.owner().Status.Conditions)

				r.restart()
				assert.True(t, r.until(wait).Met())
				assert.Equal(t, 2, d.calls)
				time.Sleep(20 * time.Second)
				assert.Equal(t, 10*time.Second, r.requeue(r.until(wait)))
				time.Sleep(10 * time.Second)
				assert.False(t, r.until(wait).Met())
			})
		}
	}
}

func TestThrottlingKeepsNothingElseMet(t *testing.T) {
	for name, change := range map[string]func(*rig, *waitfor.Wait, *dial){
		"a new generation": func(r *rig, _ *waitfor.Wait, _ *dial) {
			r.editSpec(func(spec *ownerv1.OwnerSpec) { spec.Count++ })
		},
		"a new key":        func(_ *rig, w *waitfor.Wait, _ *dial) { w.Key = "new" },
		"another failure":  func(_ *rig, _ *waitfor.Wait, d *dial) { d.err = errors.New("500") },
		"an unmet verdict": func(_ *rig, _ *waitfor.Wait, d *dial) { d.state, d.err = condition.Pending, waitfor.RetryAfter(0) },
		"an unmet member":  func(_ *rig, w *waitfor.Wait, _ *dial) { w.For = waitfor.All(w.For, fixed(condition.Pending)) },
	} {
		r, d := newRig(t), &dial{state: condition.Met}
		wait := waitfor.Wait{Name: "A", For: d.subject()}
		r.until(wait)
		d.err = errThrottled
		change(r, &wait, d)
		assert.False(t, r.until(wait).Met(), name)
	}
}

func TestRememberSpreadsAFleetsChecks(t *testing.T) {
	earliest, latest := waitfor.Forever, time.Duration(0)
	for range 40 {
		r := newRig(t)
		requeue := r.requeue(r.until(waitfor.Wait{Name: "A", For: fixed(condition.Met), Remember: 10 * time.Minute}))
		earliest, latest = min(earliest, requeue), max(latest, requeue)
	}
	assert.Greater(t, latest-earliest, 30*time.Second)
}
