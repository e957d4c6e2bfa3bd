package waitfor_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// untilEach calls Until, and again after each of the pauses.
func (r *rig) untilEach(wait waitfor.Wait, pauses ...time.Duration) {
	r.until(wait)
	for _, pause := range pauses {
		time.Sleep(pause)
		r.until(wait)
	}
}

func TestAWaitCostsAWriteOnlyWhenItMovesOn(t *testing.T) {
	for title, tc := range map[string]struct {
		writes int
		play   func(*rig, waitfor.Wait)
	}{
		"Once, and a restart": {1, func(r *rig, wait waitfor.Wait) {
			wait.For, wait.Once = fixed(condition.Met), true
			r.until(wait)
			r.restart()
			r.untilEach(wait, time.Hour)
		}},
		"StableFor, and restarts": {2, func(r *rig, wait waitfor.Wait) {
			wait.For, wait.StableFor = fixed(condition.Met), 5*time.Minute
			for _, pause := range []time.Duration{3 * time.Minute, 2 * time.Minute, time.Hour} {
				r.untilEach(wait, pause)
				r.restart()
			}
		}},
		"Time": {2, func(r *rig, wait waitfor.Wait) {
			wait.For = waitfor.Time(time.Now().Add(time.Hour))
			r.untilEach(wait, time.Hour-time.Millisecond, time.Millisecond)
		}},
		"a Set or a Remove before the wait": {1, func(r *rig, wait waitfor.Wait) {
			for i := range 4 {
				pass := r.waiter.Begin(r.owner())
				if i%2 == 0 {
					pass.Set(metav1.Condition{Type: "A", Status: "Unknown", Reason: "Initializing"})
				} else {
					pass.Remove("A")
				}
				pass.Until(r.t.Context(), wait)
				pass.Commit(r.t.Context())
				time.Sleep(time.Minute)
			}
		}},
	} {
		for _, mode := range modes(time.Hour) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, waitfor.WithPollBudget(0))
				tc.play(r, waitfor.Wait{Name: "A", For: fixed(condition.Pending), Mode: mode, Timeout: 2 * time.Hour})
				assert.LessOrEqual(t, r.writes, tc.writes, "%s under %v", title, mode)
			})
		}
	}
}

func TestRescheduleCostsOneWriteForEachAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, mode := newRig(t), waitfor.Reschedule(reschedule.Exponential(time.Second, 5*time.Second))
		wait := waitfor.Wait{Name: "A", For: fixed(condition.Pending), Mode: mode, Timeout: 15 * time.Second}
		r.untilEach(wait, slices.Repeat([]time.Duration{time.Second / 2}, 40)...)
		assert.LessOrEqual(t, r.writes, 6, "at 0, 1, 3, 7 and 12 s, and at the deadline")
	})
}

func TestAnEndlessRescheduleStopsWritingOnceItsDelayHasStoppedGrowing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, mode := newRig(t), waitfor.Reschedule(reschedule.Exponential(time.Minute, 4*time.Minute))
		wait := waitfor.Wait{Name: "A", For: fixed(condition.Pending), Mode: mode, Timeout: waitfor.Forever}
		r.untilEach(wait, slices.Repeat([]time.Duration{time.Minute}, 100)...)
		r.restart()
		r.untilEach(wait, 4*time.Minute)
		assert.LessOrEqual(t, r.writes, 3)
	})
}

func TestAPollCostsOneWriteAndAnotherIfItSleeps(t *testing.T) {
	for title, tc := range pollCases() {
		synctest.Test(t, func(t *testing.T) {
			r, writes := newRig(t), 2
			if tc.blocks == 0 || title == "a hanging probe" {
				writes = 1
			}
			r.until(tc.waits()...)
			assert.LessOrEqual(t, r.writes, writes, title)
		})
	}
}

func TestAPauseCostsOneWriteForAllWaits(t *testing.T) {
	for _, pause := range pauses {
		for _, mode := range modes(4 * time.Minute) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, pause.option, waitfor.WithPollBudget(0))
				wait := waitfor.Wait{Name: "A", For: fixed(condition.Pending), Mode: mode, Timeout: 10 * time.Minute}
				r.until(wait, waitfor.Wait{Name: "Skipped", For: fixed(condition.Pending), Timeout: time.Hour})
				pause.set(r, true)
				for range 3 {
					r.untilEach(wait, time.Hour)
					r.restart()
				}
				assert.LessOrEqual(t, r.writes, 2, "one as the waits begin, and one for the pause")
			})
		}
	}
}

func TestManyConcurrentWaitsCostOneWrite(t *testing.T) {
	r := newRig(t)
	pass := r.waiter.Begin(r.owner())
	var steps sync.WaitGroup
	for i := range 100 {
		wait := waitfor.Wait{Name: fmt.Sprint("Step", i), For: fixed(condition.Met)}
		steps.Go(func() { pass.Until(t.Context(), wait) })
	}
	steps.Wait()
	pass.Commit(t.Context())
	pass.Commit(t.Context())
	assert.LessOrEqual(t, r.writes, 1)
}

func TestAnAuthorsConditionCostsOneWriteToSetAndOneToRemove(t *testing.T) {
	for _, store := range storingStores {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, waitfor.WithStore(store))
			// Only in the annotation can a wait have the condition's name.
			wait := waitfor.Wait{Name: "A", For: says(overQuota), Mode: every(time.Hour), Timeout: time.Hour}
			repeat := func(edit func(*waitfor.Pass)) {
				for range 3 {
					pass := r.waiter.Begin(r.owner())
					edit(pass)
					pass.Commit(t.Context())
					time.Sleep(time.Minute)
					r.restart()
				}
			}
			repeat(func(pass *waitfor.Pass) {
				if store == waitfor.StoreAnnotation {
					pass.Until(t.Context(), wait)
				}
				pass.Set(metav1.Condition{Type: "A", Status: "False", Reason: "Quota"})
			})
			assert.LessOrEqual(t, r.writes, 1)
			repeat(func(pass *waitfor.Pass) { pass.Remove("A") })
			assert.LessOrEqual(t, r.writes, 2)
		})
	}
}
