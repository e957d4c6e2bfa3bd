package waitfor_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

func TestStableForSurvivesARestart(t *testing.T) {
	for _, mode := range modes(time.Hour) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, waitfor.WithPollBudget(0))
			wait := waitfor.Wait{Name: "A", For: fixed(condition.Met), Mode: mode, StableFor: 5 * time.Minute, Timeout: time.Hour}
			assert.Equal(t, 5*time.Minute, r.requeue(r.until(wait)), mode)
			assert.Equal(t, waitfor.ReasonWaiting, r.stored("A").Reason)
			time.Sleep(3 * time.Minute)
			r.restart()
			assert.Equal(t, 2*time.Minute, r.requeue(r.until(wait)), mode)
			time.Sleep(2 * time.Minute)
			assert.True(t, r.until(wait).Met(), mode)

			time.Sleep(time.Hour)
			r.restart()
			assert.True(t, r.until(wait).Met(), mode)
		})
	}
}

func TestABreakStartsStableForAgain(t *testing.T) {
	replace := func(r *rig) {
		require.NoError(r.t, r.client.Delete(r.t.Context(), &corev1.ConfigMap{ObjectMeta: named("a")}))
		r.label("a", "up")
	}
	for title, interrupt := range map[string]func(*rig, *dial, waitfor.Wait){
		"unmet":          func(r *rig, _ *dial, w waitfor.Wait) { r.label("a", "down"); r.until(w); r.label("a", "up") },
		"a failed check": func(r *rig, d *dial, w waitfor.Wait) { d.err = errors.New("refused"); r.until(w); d.err = nil },
		"a new UID":      func(r *rig, _ *dial, _ waitfor.Wait) { replace(r) },
		"a new UID while the operator is down": func(r *rig, _ *dial, _ waitfor.Wait) {
			replace(r)
			r.restart()
		},
	} {
		for _, metFor := range []time.Duration{30 * time.Second, 2 * time.Minute} {
			synctest.Test(t, func(t *testing.T) {
				r, d := newRig(t), &dial{state: condition.Met}
				r.label("a", "up")
				wait := waitfor.Wait{Name: "A", For: waitfor.All(configMap("a"), d.subject()), StableFor: time.Minute}
				r.until(wait)
				time.Sleep(metFor)
				require.Equal(t, metFor > time.Minute, r.until(wait).Met())
				interrupt(r, d, wait)
				out := r.until(wait)
				assert.False(t, out.Met(), title)
				assert.Equal(t, time.Minute, r.requeue(out), title)
			})
		}
	}
}

func TestAnyIsStableOnlyThroughAMemberThatStaysMet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		wait := waitfor.Wait{Name: "A", For: waitfor.Any(configMap("a"), configMap("b")), StableFor: time.Minute}
		left := func(a, b string) time.Duration {
			r.label("a", a)
			r.label("b", b)
			defer time.Sleep(10 * time.Second)
			return r.requeue(r.until(wait))
		}
		assert.Equal(t, 60*time.Second, left("up", "down"))
		assert.Equal(t, 50*time.Second, left("up", "up"))
		assert.Equal(t, 40*time.Second, left("down", "up"))
		assert.Equal(t, 60*time.Second, left("up", "down"), "both may have been down between the checks")
	})
}

func TestTheTimeoutBoundsStableFor(t *testing.T) {
	for _, mode := range modes(40 * time.Second) {
		synctest.Test(t, func(t *testing.T) {
			r, d := newRig(t, waitfor.WithPollBudget(0)), &dial{}
			wait := waitfor.Wait{Name: "A", For: d.subject(), Mode: mode, StableFor: 45 * time.Second, Timeout: time.Minute}
			r.until(wait)
			time.Sleep(40 * time.Second)
			d.state = condition.Met
			assert.Equal(t, 20*time.Second, r.requeue(r.until(wait)), mode)
			time.Sleep(20 * time.Second)
			assert.ErrorIs(t, errorOf(r.until(wait)), waitfor.ErrTimedOut, mode)
			time.Sleep(25 * time.Second)
			assert.True(t, r.until(wait).Met(), "it recovers, as any wait does")
		})
	}
}
