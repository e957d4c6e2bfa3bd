package histories

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// shrink cuts from h whatever is not needed to break the same promise, until ctx ends.
func shrink(
	ctx context.Context, h history, found *fault, play func(context.Context, history) *fault,
) (history, *fault) {
	for next, failedInARow := 0, 0; ctx.Err() == nil; {
		if found.event < len(h.events) {
			h.events, h.ending = h.events[:found.event+1], ending{policy: metav1.DeletePropagationBackground}
		}
		candidates := smaller(h)
		if failedInARow >= len(candidates) {
			break
		}
		next %= len(candidates)
		if again := play(ctx, candidates[next]); again != nil && again.promise == found.promise && ctx.Err() == nil {
			h, found, failedInARow = candidates[next], again, 0
		} else {
			next, failedInARow = next+1, failedInARow+1
		}
	}
	return h, found
}

// smaller returns the histories that lack one part of h, the larger cuts first.
func smaller(h history) (candidates []history) {
	cut := func(remove func(*history)) {
		candidate := h.clone()
		remove(&candidate)
		if candidate.String() != h.String() && newModel(candidate).isValid() {
			candidates = append(candidates, candidate)
		}
	}
	cut(func(h *history) { *h = h.withoutRestarts() })
	for length := len(h.events) / 2; length > 0; length /= 2 {
		for from := 1; from+length <= len(h.events); from += length {
			cut(func(h *history) { h.events = slices.Delete(h.events, from, from+length) })
		}
	}
	for _, s := range h.steps {
		if slices.ContainsFunc(h.lastModel().declared(), func(other step) bool { return other.id != s.id }) {
			cut(func(h *history) { h.removeStep(s.id) })
		}
	}
	for i := range h.settings {
		cut(func(h *history) { h.settings = slices.Delete(h.settings, i, i+1) })
	}
	for i, s := range h.steps {
		for _, u := range s.uses {
			cut(func(h *history) { h.steps[i] = s.without(u) })
		}
	}
	for i, e := range h.events {
		cut(func(h *history) { h.events[i].restart = restart{} })
		for j := range e.changes {
			cut(func(h *history) { h.events[i].changes = slices.Delete(h.events[i].changes, j, j+1) })
		}
	}
	cut(func(h *history) { h.ending.deletion = restart{} })
	cut(func(h *history) { h.ending.release = restart{} })
	return candidates
}

func allOf(events []event) (all event) {
	for _, e := range events {
		all.changes = append(all.changes, e.changes...)
	}
	return all
}

func (h *history) removeStep(id stepID) {
	h.steps = slices.DeleteFunc(h.steps, func(s step) bool { return s.id == id })
	for i, s := range h.steps {
		h.steps[i].uses = slices.DeleteFunc(s.uses, func(u use) bool { return u.on == id })
	}
	namesIt := func(c change) bool { return c.step == id || c.use.on == id }
	for i, e := range h.events {
		h.events[i].changes = slices.DeleteFunc(e.changes, namesIt)
	}
}

func TestShrinkingKeepsOnlyTheCause(t *testing.T) {
	cause := change{verb: failFunction, step: "B"}
	play := func(_ context.Context, h history) *fault {
		if i := slices.IndexFunc(h.events, func(e event) bool { return slices.Contains(e.changes, cause) }); i >= 0 {
			return &fault{promise: nothingIsLost, event: i}
		}
		return &fault{promise: readyIsTrue}
	}
	h := draw(1)
	h.events[5].changes = []change{cause}
	h, found := shrink(t.Context(), h, play(t.Context(), h), play)

	assert.Equal(t, nothingIsLost, found.promise)
	assert.Equal(t, []change{cause}, allOf(h.events).changes)
	assert.Len(t, h.events, 2)
	assert.Len(t, h.steps, 1)
}
