package faults

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/util/retry"

	"github.com/kubewait/kubewait/internal/suffix"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// jump stands for a clock that moves by d. A world runs on the real one, so the
// stored times move the other way. It returns them as they are then.
func (w *world) jump(name string, d time.Duration) (shifted reschedule.Progress) {
	w.cast[name].unruly.Store(true)
	require.NoError(w.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		owner := w.mustGet(name)
		c := meta.FindStatusCondition(owner.Status.Conditions, waitName)
		shifted, _ = reschedule.ProgressOf(*c)
		for _, at := range []*time.Time{&shifted.Since, &shifted.Next, &c.LastTransitionTime.Time} {
			if !at.IsZero() {
				*at = at.Add(-d)
			}
		}
		c.Message = suffix.Join(reschedule.TextOf(*c), suffix.Fields{Since: shifted.Since, Next: shifted.Next, Attempt: shifted.Attempt})
		return testbed.Client().Status().Update(w.t.Context(), owner)
	}))
	return shifted
}

func TestClockJumps(t *testing.T) {
	t.Parallel()
	// Nothing but a jump makes this one due.
	slow := role{name: "reschedule", every: never / 6, timeout: never}
	watching := role{name: "await", timeout: never}

	// Each scene has its owner waiting.
	type jump func(time.Duration) reschedule.Progress
	scenes := []struct {
		name  string
		roles []role
		play  func(*testing.T, *world, role, jump)
	}{
		{"past the deadline times out", []role{watching, slow}, func(t *testing.T, w *world, r role, jump jump) {
			shifted := jump(2 * never)
			assert.Equal(t, shifted.Since, w.awaitReason(r.name, waitfor.ReasonTimedOut).Since)
		}},
		{"to just before the deadline waits for the rest", []role{watching, slow}, func(t *testing.T, w *world, r role, jump jump) {
			shifted := jump(never - 2*soon)
			assert.Equal(t, shifted.Since, w.awaitReason(r.name, waitfor.ReasonTimedOut).Since)
		}},
		{"past the deadline still finds a ready subject", []role{slow}, func(t *testing.T, w *world, r role, jump jump) {
			history := testbed.RecordHistory[*ownerv1.Owner](t, &ownerv1.OwnerList{}, w.namespace)
			w.release(r.name)
			jump(2 * never)
			w.awaitEnds()
			for _, version := range history.UpTo(w.mustGet(r.name)) {
				assert.NotEqual(t, waitfor.ReasonTimedOut, standingOf(version).Reason)
			}
		}},
		{"back to before the start begins again", []role{watching, slow}, func(t *testing.T, w *world, r role, jump jump) {
			jumped := time.Now()
			shifted := jump(-24 * time.Hour)
			s := w.awaitStanding(r.name, "the wait begins again", func(s standing) bool { return !s.Since.Equal(shifted.Since) })
			assert.WithinRange(t, s.Since, jumped, time.Now().Add(time.Millisecond))
			assert.Equal(t, waitfor.ReasonWaiting, s.Reason)
		}},
		{"back by less keeps the start and does not sleep through it", []role{slow}, func(t *testing.T, w *world, r role, jump jump) {
			jump(never / 2)
			w.awaitStanding(r.name, "the attempt that is due is made", func(s standing) bool { return s.Attempt == 2 })
			w.awaitSilence(interval)
			shifted := jump(-never / 4)
			s := w.awaitStanding(r.name, "an attempt that is too far off is made", func(s standing) bool { return s.Attempt == 3 })
			assert.Equal(t, shifted.Since, s.Since)
		}},
	}
	jumps := crowd{t: t}
	defer jumps.wait()
	for _, scene := range scenes {
		for _, r := range scene.roles {
			for where, newLeader := range map[string]bool{"in one process": false, "at a new leader": true} {
				jumps.run(scene.name+"/"+r.name+"/"+where, func(t *testing.T) {
					w := newWorld(t, setup{})
					w.create(r)
					w.awaitEnds()
					scene.play(t, w, r, func(d time.Duration) reschedule.Progress {
						if newLeader {
							w.operators[0].stop()
						}
						return w.jump(r.name, d)
					})
					w.awaitSilence(interval)
				})
			}
		}
	}
}
