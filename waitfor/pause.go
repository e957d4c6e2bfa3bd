package waitfor

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	if hasEnded := state.Reason == ReasonMet || state.Reason == ReasonFailed; !isCalled && state.Since.IsZero() && !hasEnded {
		return prior
	}
	return c.putPaused(name, state)
}

func (c *conditions) putPaused(name string, state decide.State) metav1.Condition {
	now := c.waiter.now()
	paused := state.Pause(c.specOfOwner(), now)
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
		case c.paused && !state.Since.IsZero() && state.SurvivesPause(c.specOfOwner()):
			c.putPaused(name, state)
		case c.paused || !state.IsPaused():
		case state.ReasonBefore == "": // It had not begun.
			c.removeLocked(name)
		default:
			now := c.waiter.now()
			resumed := state.Unpause(c.specOfOwner(), now)
			c.put(name, &resumed, note{remembered: c.memory.noteOf(name).remembered}, now)
		}
	}
}

// specOfOwner is called with mu held.
func (c *conditions) specOfOwner() decide.Spec {
	if c.spec == nil {
		c.spec = &decide.Spec{Generation: c.generation}
		if !c.paused || c.isPausedBySpec() {
			encoded, _ := json.Marshal(withoutBooleans(contentOf(c.owner))) // It has just been converted.
			c.spec.Hash = shortHash(string(encoded))
		}
	}
	return *c.spec
}

// isPausedBySpec reports whether the owner would be paused with no labels or annotations.
func (c *conditions) isPausedBySpec() bool {
	bare := c.owner.DeepCopyObject().(client.Object)
	bare.SetLabels(nil)
	bare.SetAnnotations(nil)
	return c.waiter.settings.paused(bare)
}

// withoutBooleans also drops the objects that hold nothing else.
func withoutBooleans(content map[string]any) map[string]any {
	content = maps.Clone(content)
	for name, value := range content {
		switch value := value.(type) {
		case bool, nil:
			delete(content, name)
		case map[string]any:
			rest := withoutBooleans(value)
			if content[name] = rest; len(rest) == 0 {
				delete(content, name)
			}
		}
	}
	return content
}
