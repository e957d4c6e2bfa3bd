package engine

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/internal/decide"
)

// A wait stores the owner's generation in its condition's observedGeneration, or else in the suffix.
// With neither, the next process cannot tell that the spec is the same, and starts the wait afresh.
// A CRD may prune the field although the owner's Go type has it. Only a write shows that.

// parse takes a condition that cannot say which generation it is about for a current one.
func (c *conditions) parse(stored metav1.Condition) decide.State {
	if c.draft.HasGeneration() {
		return decide.Parse(stored, 0)
	}
	return decide.Parse(stored, c.generation)
}

// mayLoseGeneration reports whether the condition that replaces stored needs the generation in its
// suffix as well, although no write of this process has shown that the CRD prunes the field.
func (c *conditions) mayLoseGeneration(stored metav1.Condition) bool {
	if stored.ObservedGeneration != 0 {
		return false
	}
	wasPrunedBefore := !decide.Parse(stored, 0).Since.IsZero()
	return wasPrunedBefore || c.draft.HidesPruning()
}

// moveGenerationToSuffix restates the entries that were decided before the CRD was known to prune
// observedGeneration, and reports whether there were any. It is called with mu held.
func (c *conditions) moveGenerationToSuffix() (moved bool) {
	if c.draft.HasGeneration() {
		return false
	}
	for _, e := range c.order {
		if e.ObservedGeneration == 0 {
			continue
		}
		moved = true
		if !e.isWait {
			e.ObservedGeneration = 0
			continue
		}
		n := c.memory.noteOf(e.Type)
		n.unsaved = nil
		c.put(e.Type, new(decide.Parse(e.Condition, 0)), n, c.waiter.now())
	}
	return moved
}
