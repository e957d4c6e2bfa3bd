package rollout_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDone(t *testing.T) {
	inBubble(t, "ends the turn, however often it is called", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		for range 3 {
			pass(time.Minute)
			o.done("a")
		}
		assert.Empty(t, c.holder())
	})
	inBubble(t, "by a fleet of non-holders ends nothing", func(t *testing.T, c *cluster) {
		require.Equal(t, "a", c.operator().ask("a", "v2"))
		o := c.operator()
		for range 3 {
			for _, name := range "bcde" {
				require.NotEmpty(t, o.ask(string(name), "v1"))
				o.done(string(name))
			}
			pass(time.Minute)
		}
		assert.Equal(t, "shop/a", c.holder())
	})
	inBubble(t, "by a waiting owner neither admits it nor costs its place", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("abc", "v2"))
		o.done("b")
		o.done("a")
		assert.Equal(t, "b", o.askFor(cooldown, "cb"))
	})
	inBubble(t, "after a restart ends the turn but not the cooldown", func(t *testing.T, c *cluster) {
		require.Equal(t, "a", c.operator().ask("a", "v2"))
		c.operator().done("a")
		assert.Equal(t, "b", c.operator().askFor(cooldown, "b"))
	})
	inBubble(t, "in the holder's new shard ends the turn", func(t *testing.T, c *cluster) {
		one, two := c.operator(), c.operator()
		two.done("b")
		require.Equal(t, "a", one.ask("a", "v2"))
		pass(time.Second)
		two.done("a")
		assert.Empty(t, c.holder())
	})
	inBubble(t, "in a manager that has not seen the new revision ends nothing", func(t *testing.T, c *cluster) {
		current, lagging := c.operator(), c.operator()
		require.Equal(t, "a", current.ask("a", "v2"))
		require.Equal(t, "a", lagging.ask("a", "v1"))
		lagging.done("a")
		assert.Equal(t, "shop/a", c.holder())
	})
	inBubble(t, "ends a turn whose revision was withdrawn", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		require.Equal(t, "a", o.ask("a", "v1"))
		o.done("a")
		assert.Empty(t, c.holder())
	})
	inBubble(t, "after MaxHold leaves the next holder alone", func(t *testing.T, c *cluster) {
		one, two := c.operator(), c.operator()
		require.Equal(t, "a", one.ask("a", "v2"))
		require.Equal(t, "b", two.askFor(maxHold, "b"))
		for _, o := range []*operator{one, two, c.operator()} {
			o.done("a")
			assert.Equal(t, "shop/b", c.holder())
		}
	})
	inBubble(t, "after MaxHold spares the owner a second turn", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		require.Equal(t, "b", o.askFor(maxHold, "b"))
		require.Empty(t, o.ask("a", "v2"))
		o.done("a")
		assert.Zero(t, o.queueLength())
		assert.Equal(t, "a", o.ask("a", "v2"))
		assert.Equal(t, "shop/b", c.holder())
	})
}

func TestAfterDone(t *testing.T) {
	finished := func(c *cluster) *operator {
		o := c.operator()
		require.Equal(c.t, "a", o.ask("a", "v2"))
		o.done("a")
		return o
	}
	inBubble(t, "a stale or retrying owner takes no second turn", func(t *testing.T, c *cluster) {
		o := finished(c)
		pass(cooldown)
		for _, o := range []*operator{o, c.operator()} {
			assert.Equal(t, "a", o.ask("a", "v2"))
			assert.Empty(t, c.holder())
		}
		require.Equal(t, "b", o.ask("b", "v2"))
		assert.Equal(t, "a", o.ask("a", "v2"))
		assert.Equal(t, "shop/b", c.holder())
	})
	inBubble(t, "a newer revision queues", func(t *testing.T, c *cluster) {
		assert.Empty(t, finished(c).ask("a", "v3"))
	})
	inBubble(t, "a revision that was withdrawn and comes back queues", func(t *testing.T, c *cluster) {
		o := finished(c)
		require.Equal(t, "a", o.ask("a", "v1"))
		assert.Equal(t, "a", o.askFor(cooldown, "a"))
	})
}
