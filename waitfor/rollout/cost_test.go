package rollout_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// costsAtMost asserts that the gate makes no other requests during f than those allowed, and no more.
func (o *operator) costsAtMost(f func(), allowed ...string) {
	o.t.Helper()
	o.requests = nil
	f()
	assert.Subset(o.t, allowed, o.requests)
	assert.LessOrEqual(o.t, len(o.requests), len(allowed), "%q", o.requests)
}

func TestAskingCostsNoRequest(t *testing.T) {
	for name, have := range needingNoTurn {
		inBubble(t, "with no need of a turn: "+name, func(t *testing.T, c *cluster) {
			o := c.operator()
			require.Equal(t, "a", o.ask("a", "v2"))
			o.costsAtMost(func() { o.until("b", have, "v2") })
		})
	}
	inBubble(t, "for the holder", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("ab", "v2"))
		o.costsAtMost(func() { o.ask("aa", "v2") })
	})
	inBubble(t, "behind the head of the queue", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("abcde", "v2"))
		o.done("a")
		require.Equal(t, "b", o.askFor(cooldown, "bcde"))
		o.costsAtMost(func() { o.ask("dede", "v2") })
	})
}

func TestDoneCosts(t *testing.T) {
	inBubble(t, "the holder one write, once", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		o.costsAtMost(func() {
			for range 3 {
				pass(time.Minute)
				o.done("a")
			}
		}, "write Lease")
	})
	inBubble(t, "all others one read", func(t *testing.T, c *cluster) {
		require.Equal(t, "a", c.operator().ask("a", "v2"))
		o := c.operator()
		o.costsAtMost(func() {
			for range 3 {
				for _, name := range "bcde" {
					o.ask(string(name), "v1")
					o.done(string(name))
				}
				pass(time.Minute)
			}
		}, "get Lease")
	})
}

func TestAPauseCosts(t *testing.T) {
	inBubble(t, "the holder one write", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		o.costsAtMost(func() {
			o.pause("a")
			o.askFor(cooldown/2, "a")
		}, "write Lease")
	})
	inBubble(t, "all others one read", func(t *testing.T, c *cluster) {
		require.Equal(t, "a", c.operator().ask("a", "v2"))
		o := c.operator()
		o.costsAtMost(func() {
			for _, name := range "bcde" {
				o.pause(string(name))
			}
			o.askFor(cooldown, "bcde")
		}, "get Lease")
	})
}
