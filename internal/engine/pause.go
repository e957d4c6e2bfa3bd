package engine

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/internal/decide"
)

// pause stops the clocks of the named wait, and returns its condition. Unless the wait has
// been called in this pass, a condition that no wait has written stays as it is.
func (c *conditions) pause(ctx context.Context, name string, isCalled bool) metav1.Condition {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draft.Recover(ctx, name)
	prior := c.prior(name)
	state := c.parse(prior)
	if hasEnded := state.Reason == decide.Met || state.Reason == decide.Failed; !isCalled && state.Since.IsZero() && !hasEnded {
		return prior
	}
	return c.putPaused(name, state)
}

func (c *conditions) putPaused(name string, state decide.State) metav1.Condition {
	now := c.waiter.now()
	paused := state.Pause(c.specFor(state), now)
	return c.put(name, &paused, note{remembered: c.memory.noteOf(name).remembered}, now).Condition
}

// followPause stops or restarts the clocks of the waits that this pass has not come to,
// since a reconcile returns at the first wait that holds it.
//
// Another controller's waits look like ours. So this is done once for each pause and
// resume: that controller puts its own right again, and there is no fight. It is called
// with mu held.
func (c *conditions) followPause() {
	names := slices.AppendSeq(c.memory.noteNames(), c.draft.Types())
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if e := c.entries[name]; e != nil && e.decided {
			continue
		}
		switch state := c.parse(c.prior(name)); {
		case c.paused && !state.Since.IsZero() && state.SurvivesPause(c.specFor(state)):
			c.putPaused(name, state)
		case c.paused || !state.IsPaused():
		case state.ReasonBefore == "": // It had not begun.
			c.removeLocked(name)
		default:
			now := c.waiter.now()
			resumed := state.Unpause(c.specFor(state), now)
			c.put(name, &resumed, note{remembered: c.memory.noteOf(name).remembered}, now)
		}
	}
}

// specFor describes the owner's spec to the given state. It is called with mu held.
func (c *conditions) specFor(state decide.State) decide.Spec {
	spec := decide.Spec{Generation: c.generation}
	if !c.paused {
		if state.SpecHash != "" {
			spec.Hash = fieldsOf(c.owner).hashWithout(pausingIn(state.SpecHash))
		}
		return spec
	}
	if c.pausedSpec == nil {
		if pausing, bySpec := findPausing(c.owner, c.waiter.settings.Paused); bySpec {
			spec.Hash = fieldsOf(c.owner).hashWithout(pausing)
			before := c.memory.specAt(c.generation - 1)
			spec.ChangedWithPause = before != nil && before.hashWithout(pausing) != spec.Hash
		}
		c.pausedSpec = &spec
	}
	return *c.pausedSpec
}
