package rollout_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waitfor/rollout"
)

// needingNoTurn is what an owner may have applied, and go to v2 at once.
var needingNoTurn = map[string]rollout.Applied{
	"up to date":  {Revision: "v2", Generation: 1},
	"first run":   {},
	"spec change": {Revision: "v1", Generation: 7},
}

func TestSomeOwnersNeedNoTurn(t *testing.T) {
	for name, have := range needingNoTurn {
		inBubble(t, name, func(t *testing.T, c *cluster) {
			o := c.operator()
			require.Equal(t, "a", o.ask("a", "v2"))

			assert.True(t, o.until("b", have, "v2").Met())
			assert.Equal(t, "shop/a", c.holder())
		})
	}
}

func TestTurnsArePaced(t *testing.T) {
	inBubble(t, "the cooldown runs from the start of a turn", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("ab", "v2"))
		require.Empty(t, o.askFor(20*time.Second, "b"))
		o.done("a")
		assert.Equal(t, "b", o.askFor(cooldown-20*time.Second, "b"))
	})
	inBubble(t, "a holder keeps the gate shut past the cooldown", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("ab", "v2"))
		require.Empty(t, o.askFor(3*cooldown, "b"))
		o.done("a")
		assert.Equal(t, "b", o.ask("b", "v2"))
	})
	inBubble(t, "the longest waiter goes first", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("adbc", "v2"))
		o.done("a")
		assert.Equal(t, "d", o.askFor(cooldown, "bcd"))
		o.done("d")
		assert.Equal(t, "b", o.askFor(cooldown, "cb"))
	})
	inBubble(t, "a newer revision costs no waiter its place", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("abc", "v2"))
		o.done("a")
		require.Empty(t, o.askFor(cooldown-time.Second, "bc"))
		pass(time.Second)
		assert.Equal(t, "b", o.ask("cb", "v3"))
	})
	inBubble(t, "owners without UIDs are told apart", func(t *testing.T, c *cluster) {
		c.create("x", "")
		c.create("y", "")
		o := c.operator()
		require.Equal(t, "x", o.ask("xy", "v2"))
		o.done("y")
		assert.Empty(t, o.askFor(2*cooldown, "y"))
	})
	inBubble(t, "of concurrent owners in two managers one begins", func(t *testing.T, c *cluster) {
		operators := []*operator{c.operator(), c.operator()}
		admitted := make([]string, 5)
		var workers sync.WaitGroup
		for i, name := range "abcde" {
			workers.Go(func() { admitted[i] = operators[i%2].ask(string(name), "v2") })
		}
		workers.Wait()
		assert.Equal(t, c.holder(), "shop/"+strings.Join(admitted, ""))
	})
}

func TestTheHolder(t *testing.T) {
	inBubble(t, "may ask again", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("ab", "v2"))
		assert.Equal(t, "aa", o.ask("aa", "v2"))
	})
	inBubble(t, "keeps its turn for a newer revision, but no longer", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("ab", "v2"))
		require.Empty(t, o.askFor(2*cooldown, "b"))
		assert.Equal(t, "a", o.ask("a", "v3"))
		assert.Equal(t, "b", o.askFor(maxHold-2*cooldown, "b"))
	})
	inBubble(t, "keeps its turn across a restart, wherever it is in line", func(t *testing.T, c *cluster) {
		require.Equal(t, "a", c.operator().ask("a", "v2"))
		pass(2 * cooldown)
		assert.Equal(t, "a", c.operator().ask("bca", "v2"))
	})
	inBubble(t, "keeps its turn when the first read after a restart failed", func(t *testing.T, c *cluster) {
		require.Equal(t, "a", c.operator().ask("a", "v2"))
		o := c.operator()
		o.fault = func(string, func() error) error { return errUnavailable }
		require.False(t, o.until("b", onV1, "v2").Proceed())
		o.fault = nil
		assert.Equal(t, "a", o.ask("a", "v2"))
	})
	inBubble(t, "that never finishes goes to the back", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("abc", "v2"))
		require.Empty(t, o.askFor(maxHold-time.Second, "bc"))
		pass(time.Second)
		assert.Equal(t, "b", o.ask("abc", "v2"))
		o.done("b")
		assert.Equal(t, "c", o.askFor(cooldown, "ac"))
		o.done("c")
		assert.Equal(t, "a", o.askFor(cooldown+maxLateness, "a"))
	})
	inBubble(t, "that never finishes yields to another shard", func(t *testing.T, c *cluster) {
		one, two := c.operator(), c.operator()
		require.Equal(t, "a", one.ask("a", "v2"))
		pass(maxHold)
		assert.Empty(t, one.ask("a", "v2"))
		assert.Equal(t, "b", two.ask("b", "v2"))
	})

	for name, lose := range map[string]func(*cluster){
		"is deleted": func(c *cluster) { c.remove(c.owner("a")) },
		"is re-created": func(c *cluster) {
			c.remove(c.owner("a"))
			c.create("a", "another")
		},
		"is being deleted": func(c *cluster) {
			a := c.owner("a")
			a.Finalizers = []string{"example.com/keep"}
			require.NoError(c.t, c.Update(c.t.Context(), a))
			c.remove(a)
		},
	} {
		inBubble(t, "frees the gate after the cooldown if it "+name, func(t *testing.T, c *cluster) {
			require.Equal(t, "a", c.operator().ask("a", "v2"))
			lose(c)
			assert.Equal(t, "b", c.operator().askFor(cooldown, "b"))
		})
	}
	inBubble(t, "does not pass its turn to a namesake", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("ab", "v2"))
		c.remove(c.owner("a"))
		c.create("a", "another")
		assert.Equal(t, "b", o.askFor(cooldown, "ab"))
	})
	inBubble(t, "that cannot be read holds until MaxHold", func(t *testing.T, c *cluster) {
		require.Equal(t, "a", c.operator().ask("a", "v2"))
		o := c.operator()
		o.fault = failing("get holder", errForbidden)
		assert.Equal(t, "b", o.askFor(maxHold, "b"))
	})
}

func TestTheQueue(t *testing.T) {
	inBubble(t, "moves up with no change to the status of those in it", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("abcde", "v2"))
		before := c.owner("e").ResourceVersion
		o.done("a")
		require.Equal(t, "b", o.askFor(cooldown, "bcde"))

		require.Empty(t, o.ask("dede", "v2"))
		assert.Equal(t, before, c.owner("e").ResourceVersion)
		assert.Equal(t, 3.0, o.queueLength())
	})
	inBubble(t, "drops a head that needs no turn any more", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("abc", "v2"))
		o.done("a")
		require.Empty(t, o.askFor(cooldown-time.Second, "bc"))
		pass(time.Second)
		require.Equal(t, "b", o.ask("b", "v1"))
		assert.Equal(t, 1.0, o.queueLength())
		assert.Equal(t, "c", o.ask("c", "v2"))
	})
	inBubble(t, "skips a head that stops asking, and keeps its place", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		o.done("a")
		require.Empty(t, o.ask("bcd", "v2"))
		assert.Equal(t, "c", o.askFor(cooldown+maxLateness, "cd"))
		assert.Equal(t, 1.0, o.queueLength())
		o.done("c")
		assert.Equal(t, "b", o.askFor(cooldown, "db"))
	})
	inBubble(t, "does not skip a head that waits for the API server", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("abc", "v2"))
		o.done("a")
		require.Empty(t, o.askFor(cooldown-time.Second, "bc"))
		o.fault = func(_ string, send func() error) error {
			time.Sleep(3 * maxLateness)
			return send()
		}
		assert.Equal(t, "b", o.ask("b", "v2"))
	})
	inBubble(t, "does not skip a head that a returning owner has displaced", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		o.done("a")
		require.Empty(t, o.ask("bc", "v2"))
		pass(cooldown + maxLateness) // b is skipped, and c is woken.

		o.fault = func(_ string, send func() error) error {
			time.Sleep(3 * maxLateness)
			return send()
		}
		var returning sync.WaitGroup
		returning.Go(func() { assert.Equal(t, "b", o.ask("b", "v2")) })
		pass(0)
		require.Empty(t, o.ask("c", "v2"), "c answers in time, but is behind b again")
		returning.Wait()
		assert.Equal(t, 1.0, o.queueLength(), "c must be in line, or nothing wakes it")
	})
	inBubble(t, "lets a worker stop waiting for another's request", func(t *testing.T, c *cluster) {
		o := c.operator()
		o.fault = func(_ string, send func() error) error {
			time.Sleep(time.Hour)
			return send()
		}
		var slow sync.WaitGroup
		defer slow.Wait()
		slow.Go(func() { o.done("a") })
		pass(0)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		assert.ErrorIs(t, o.gate.Done(ctx, c.owner("b")), context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestEveryModeWaitsForTheCooldown(t *testing.T) {
	tests := map[string]struct {
		mode waitfor.Mode
		want time.Duration
	}{
		"Await":               {waitfor.Await(), cooldown},
		"Reschedule":          {waitfor.Reschedule(reschedule.Every(2 * time.Second)), cooldown},
		"Reschedule, skipped": {waitfor.Reschedule(reschedule.Every(50 * time.Second)), 100 * time.Second},
		"Poll":                {waitfor.Poll(time.Second), cooldown},
	}
	for name, tt := range tests {
		inBubble(t, name, func(t *testing.T, c *cluster) {
			o := c.operator()
			start := time.Now()
			require.Equal(t, "a", o.ask("a", "v2"))
			o.done("a")

			for ; time.Since(start) < maxHold; pass(time.Second) {
				b := c.owner("b")
				if o.waiter.Until(t.Context(), b, waitfor.Wait{Name: "Turn", For: o.gate.Turn(b, onV1, "v2"), Mode: tt.mode, Timeout: time.Hour}).Proceed() {
					break
				}
			}
			assert.Equal(t, tt.want, time.Since(start))
			assert.Equal(t, "shop/b", c.holder())
		})
	}
}

func TestMistakesNameTheirFix(t *testing.T) {
	waiter := waitfor.NewForClient(fake.NewClientBuilder().WithScheme(newScheme()).Build(), "mistakes")
	noLeases := waitfor.NewForClient(fake.NewClientBuilder().WithScheme(runtime.NewScheme()).Build(), "mistakes")
	tests := []struct {
		waiter *waitfor.Waiter
		config rollout.Config
		want   string
	}{
		{nil, rollout.Config{Lease: leaseKey}, "pass the controller's waiter"},
		{&waitfor.Waiter{}, rollout.Config{Lease: leaseKey}, "pass the controller's waiter"},
		{noLeases, rollout.Config{Lease: leaseKey}, "add k8s.io/api/coordination/v1"},
		{waiter, rollout.Config{Lease: client.ObjectKey{Name: "x"}}, "set Config.Lease.Namespace"},
		{waiter, rollout.Config{Lease: client.ObjectKey{Namespace: "x"}}, "set Config.Lease.Name "},
		{waiter, rollout.Config{Lease: client.ObjectKey{Namespace: "x", Name: "A/b"}}, `not "A/b"`},
		{waiter, rollout.Config{Lease: leaseKey, Cooldown: -1}, "set Config.Cooldown"},
		{waiter, rollout.Config{Lease: leaseKey, MaxHold: -1}, "set Config.MaxHold"},
	}
	for _, tt := range tests {
		_, err := rollout.New(tt.waiter, tt.config)
		assert.ErrorContains(t, err, tt.want)
	}

	inBubble(t, "a nil owner or an unmade gate", func(t *testing.T, c *cluster) {
		o := c.operator()
		for _, tt := range []struct {
			gate  *rollout.Gate
			owner client.Object
			want  string
		}{
			{o.gate, nil, "the owner is nil"},
			{o.gate, (*ownerv1.Owner)(nil), "the owner is nil"},
			{nil, c.owner("a"), "rollout.New"},
			{&rollout.Gate{}, c.owner("a"), "rollout.New"},
		} {
			assert.ErrorContains(t, tt.gate.Done(t.Context(), tt.owner), tt.want)
			_, err := o.waiter.Until(t.Context(), c.owner("a"), waitfor.Wait{Name: "Turn", For: tt.gate.Turn(tt.owner, onV1, "v2")}).Result()
			assert.ErrorContains(t, err, tt.want)
		}
	})
}
