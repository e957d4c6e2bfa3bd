package waitfor_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

// history is a seeded run of one wait, in which the owner is paused and resumed, and the
// operator restarts, at random.
type history struct {
	*rig
	*dial
	random   *rand.Rand
	mode     waitfor.Mode
	setPause func(*rig, bool)
	paused   bool
	// running is how long the owner has not been paused.
	running time.Duration
}

func forEachHistory(t *testing.T, test func(*testing.T, *history)) {
	for seed := range uint64(36) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pause := pauses[seed/3%3]
				test(t, &history{
					rig: newRig(t, pause.option, waitfor.WithPollBudget(0)), dial: &dial{state: condition.Pending},
					random: rand.New(rand.NewPCG(seed, 1)), mode: modes(3 * time.Second)[seed%3], setPause: pause.set,
				})
			})
		})
	}
}

// step lets time pass, and then reconciles.
func (h *history) step(wait waitfor.Wait) waitfor.Outcome {
	passed := time.Duration(h.random.IntN(2500)) * time.Millisecond
	time.Sleep(passed)
	if !h.paused {
		h.running += passed
	}
	if h.random.IntN(8) == 0 {
		h.paused = !h.paused
		h.setPause(h.rig, h.paused)
	}
	if h.random.IntN(4) == 0 {
		h.restart()
	}
	calls := h.calls
	wait.Name, wait.For, wait.Mode = "A", h.subject(), h.mode
	out := h.until(wait)
	if h.paused {
		require.False(h.t, out.Proceed() || h.calls > calls, "a paused owner is not checked, and does not proceed")
	}
	return out
}

// wander makes the subject met more often than not.
func (h *history) wander() {
	h.state, h.err = condition.Met, nil
	switch h.random.IntN(14) {
	case 0:
		h.state = condition.Pending
	case 1:
		h.err = errors.New("refused")
	}
}

func TestAPauseNeitherSpendsNorAddsTime(t *testing.T) {
	forEachHistory(t, func(t *testing.T, h *history) {
		wait := waitfor.Wait{Timeout: 20 * time.Second}
		for h.calls == 0 {
			h.step(wait)
		}
		began := h.running
		for h.running < began+2*wait.Timeout {
			if out := h.step(wait); !h.paused {
				require.Equal(t, h.running-began >= wait.Timeout, out.TimedOut())
			}
		}
	})
}

func TestStableForIsNeitherEarlyNorLate(t *testing.T) {
	met := 0
	forEachHistory(t, func(t *testing.T, h *history) {
		wait := waitfor.Wait{StableFor: 6 * time.Second, Timeout: time.Hour}
		const unmet = -1
		metSince := time.Duration(unmet)
		for range 80 {
			h.wander()
			out := h.step(wait)
			switch {
			case !out.Checked():
			case h.state != condition.Met || h.err != nil:
				metSince = unmet
			case metSince == unmet:
				metSince = h.running
			}
			if !h.paused {
				require.Equal(t, metSince != unmet && h.running-metSince >= wait.StableFor, out.Met())
			}
			if out.Met() {
				met++
			}
		}
	})
	require.Positive(t, met)
}

func TestOnceNeverReopensUnderOneKey(t *testing.T) {
	forEachHistory(t, func(t *testing.T, h *history) {
		for key := range 3 {
			wait, open := waitfor.Wait{Once: true, Key: fmt.Sprint(key), Timeout: time.Hour}, false
			for range 25 {
				h.state = []condition.State{condition.Met, condition.Pending, condition.Failed}[h.random.IntN(3)]
				out := h.step(wait)
				require.False(t, open && out.Checked())
				open = open || out.Checked() && h.state == condition.Met
				require.Equal(t, open && !h.paused, out.Met())
			}
		}
	})
}
