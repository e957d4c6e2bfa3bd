package workflows

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// A world is a random graph of ConfigMaps and external resources. It checks the
// order at the moment of each call or request, against what really exists.
type world struct {
	t     *testing.T
	ns    string
	parts []*part

	mu     sync.Mutex
	random *rand.Rand
	faults int
}

type part struct {
	*world
	name      string
	external  bool
	ancestors []*part
	// Guarded by the world's lock, for an external resource.
	created, ready bool
}

func (w *world) chance(p float64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.Float64() < p
}

func (w *world) fault() bool {
	if !w.chance(0.12) {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faults++
	return true
}

func (p *part) state() (exists, ready bool) {
	if p.external {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.created, p.ready
	}
	err := testbed.Client().Get(context.Background(), client.ObjectKey{Namespace: p.ns, Name: p.name}, configMapAt("", ""))
	assert.NoError(p.t, client.IgnoreNotFound(err))
	return err == nil, err == nil
}

func (p *part) checkMayRun() {
	for _, ancestor := range p.ancestors {
		_, ready := ancestor.state()
		assert.True(p.t, ready, "%s runs before %s is ready", p.name, ancestor.name)
	}
}

func (p *part) checkMayGo() {
	for _, other := range p.parts {
		if slices.Contains(other.ancestors, p) {
			exists, _ := other.state()
			assert.False(p.t, exists, "%s is deleted before %s is gone", p.name, other.name)
		}
	}
}

func (p *part) Ensure(context.Context, *App) (struct{}, condition.Verdict, error) {
	p.checkMayRun()
	finishes, fails := p.chance(0.6), p.fault()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.created, p.ready = true, p.ready || finishes
	verdict, err := answer(p.ready, fails && !p.ready)
	return struct{}{}, verdict, err
}

func (p *part) Delete(context.Context, *App) (condition.Verdict, error) {
	p.checkMayGo()
	finishes, fails := p.chance(0.6), p.fault()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.created, p.ready = p.created && !finishes, false
	return answer(!p.created, fails)
}

func answer(done, fails bool) (condition.Verdict, error) {
	switch {
	case fails:
		return met, errors.New("injected")
	case done:
		return met, nil
	}
	return pending, nil
}

func (p *part) switchedOn(app *App) bool { return !strings.Contains(app.Spec.Target, p.name) }

func (p *part) included(app *App) bool {
	return p.switchedOn(app) && !slices.ContainsFunc(p.ancestors, func(a *part) bool { return !a.switchedOn(app) })
}

func (w *world) grow(size int) (steps []node) {
	for i := range size {
		p := &part{world: w, name: fmt.Sprintf("p%02d", i), external: w.chance(0.4)}
		var after []node
		for j, earlier := range w.parts {
			if w.chance(0.3) {
				after = append(after, steps[j])
				p.ancestors = append(append(p.ancestors, earlier), earlier.ancestors...)
			}
		}
		slices.SortFunc(p.ancestors, func(a, b *part) int { return strings.Compare(a.name, b.name) })
		p.ancestors = slices.Compact(p.ancestors)
		include := func(_ context.Context, app *App) (bool, error) {
			if w.chance(0.02) {
				return false, errors.New("injected")
			}
			return p.switchedOn(app), nil
		}
		if p.external {
			steps = append(steps, dependent.External(p.name, p, waitfor.Await()).Requires(after...).IncludeWhen(include))
		} else {
			steps = append(steps, configStep(p.name, configMapAt("", p.name)).Requires(after...).IncludeWhen(include))
		}
		w.parts = append(w.parts, p)
	}
	w.random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	return steps
}

// intercept checks each write to a ConfigMap, and breaks some writes of any kind.
func (w *world) intercept(ctx context.Context, r testbed.Request, send testbed.Send) (*http.Response, error) {
	if i := slices.IndexFunc(w.parts, func(p *part) bool { return p.name == r.Name }); i >= 0 && r.Resource == "configmaps" {
		if r.Apply {
			w.parts[i].checkMayRun()
		} else {
			w.parts[i].checkMayGo()
		}
	}
	if !w.fault() {
		return send()
	}
	for _, fault := range []testbed.Fault{testbed.LoseReply(), testbed.Fail(409), testbed.Fail(429)} {
		if w.chance(0.4) {
			return fault(ctx, r, send)
		}
	}
	return testbed.Fail(500)(ctx, r, send)
}

func TestOrderHoldsOverRandomGraphsWithErrorsAndRestarts(t *testing.T) {
	t.Parallel()
	for seed := range testbed.Sized[uint64](3, 8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			o := newOperator(t)
			// The story has a source of its own, as steps draw from the world's in any order.
			story := rand.New(rand.NewPCG(seed, 1))
			w := &world{t: t, ns: o.ns, random: rand.New(rand.NewPCG(seed, 0))}
			steps := w.grow(6 + story.IntN(6))
			restart := func() {
				o.prepare(steps...)
				o.Requests.Intercept(testbed.Match{Verb: testbed.Write}, w.intercept)
				o.Run()
			}
			restart()
			app := o.create(ownerv1.OwnerSpec{})
			// drive stands in for the external resources' events.
			drive := func(done func(*assert.CollectT, *App, bool)) {
				if story.IntN(2) == 0 {
					o.waiter.Notify(client.ObjectKeyFromObject(app), 0)
					restart()
				}
				testbed.Eventually(t, func(c *assert.CollectT) {
					o.waiter.Notify(client.ObjectKeyFromObject(app), 0)
					live, exists := fetchFor(t.Context(), c, app)
					done(c, live, exists)
				})
			}

			for round := range 4 {
				drive(func(c *assert.CollectT, live *App, _ bool) {
					require.Equal(c, live.Generation, live.Status.ObservedGeneration)
					require.Equal(c, "Current", kstatusOf(live), "%+v", live.Status.Conditions)
				})
				for _, p := range w.parts {
					exists, _ := p.state()
					assert.Equal(t, p.included(app), exists, "%s in round %d", p.name, round)
				}
				off := w.parts[story.IntN(len(w.parts))].name
				patch(t, app, fmt.Sprintf(`{"spec":{"value":"%d","target":%q}}`, round, off))
			}

			remove(t, app)
			drive(func(c *assert.CollectT, live *App, exists bool) {
				assert.False(c, exists, "%+v", live.Status.Conditions)
			})
			o.Stop()
			for _, p := range w.parts {
				exists, _ := p.state()
				assert.False(t, exists, "%s is orphaned", p.name)
			}
			assert.Positive(t, w.faults)
		})
	}
}
