package histories

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

// builderMethods returns the names of the methods of dependent.Step that return the step.
func builderMethods() (names []string) {
	stepType := reflect.TypeFor[*dependent.Step[*App, struct{}]]()
	for method := range stepType.Methods() {
		if method.Type.NumOut() == 1 && method.Type.Out(0) == stepType {
			names = append(names, method.Name)
		}
	}
	return names
}

// A tally counts how often releases call a builder, and how often one adds it to a step or takes it off.
type tally struct{ drawn, added, dropped map[builder]int }

func (t tally) countRelease(earlier, m model) {
	for _, s := range m.declared() {
		oldCalls, calls := earlier.calls(earlier.step(s.id)), m.calls(s)
		for _, u := range calls {
			t.drawn[u.builder]++
			if !slices.Contains(oldCalls, u) {
				t.added[u.builder]++
			}
		}
		for _, u := range oldCalls {
			if !slices.Contains(calls, u) && !m.retired[u.on] {
				t.dropped[u.builder]++
			}
		}
	}
}

// forEachRelease calls f with each release of the long form, and the one before it. The first follows itself.
func forEachRelease(f func(seed uint64, earlier, m model)) {
	for seed := uint64(1); seed <= longSeeds; seed++ {
		h := draw(seed)
		m := newModel(h)
		f(seed, m, m)
		for _, e := range h.events {
			earlier := m
			m = m.after(e)
			if e.has(verb.isRelease) {
				f(seed, earlier, m)
			}
		}
	}
}

func TestEveryBuilderIsDrawnAddedAndDropped(t *testing.T) {
	counts := tally{map[builder]int{}, map[builder]int{}, map[builder]int{}}
	forEachRelease(func(_ uint64, earlier, m model) { counts.countRelease(earlier, m) })

	methods := builderMethods()
	require.Contains(t, methods, "After", "reflection finds no builders")
	for _, method := range methods {
		hasEntry := slices.ContainsFunc(builderTable, func(e builderEntry) bool { return e.name.method() == method })
		assert.True(t, hasEntry, "no history draws %s: add it to builderTable, as doc.go says", method)
	}
	for _, entry := range builderTable {
		b := entry.name
		t.Logf("%-24s drawn %4d, added %3d, dropped %3d", b, counts.drawn[b], counts.added[b], counts.dropped[b])
		assert.Positive(t, counts.drawn[b], "no history draws %s", b)
		assert.Positive(t, counts.added[b], "no release adds %s to a step", b)
		assert.Positive(t, counts.dropped[b], "no release takes %s off a step", b)
		assert.NotEmpty(t, entry.scenes, "no scene shows what %s does", b)
	}
}

func TestEveryReleaseIsAValidWorkflow(t *testing.T) {
	waiter := waitfor.NewForClient(fake.NewClientBuilder().WithScheme(testbed.Scheme).Build(), "histories")
	forEachRelease(func(seed uint64, _, m model) {
		_, err := newRun(m.history, 0).newWorkflow(waiter, m)
		require.NoError(t, err, "seed %d", seed)
	})
}
