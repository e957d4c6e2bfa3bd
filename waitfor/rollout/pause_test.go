package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pause pauses the owner and reconciles it once.
func (o *operator) pause(name string) {
	o.t.Helper()
	o.setPaused(name, true)
	require.Empty(o.t, o.ask(name, "v2"))
}

func TestAPausedOwner(t *testing.T) {
	inBubble(t, "gives up its turn, and needs a new one", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		o.pause("a")
		require.Empty(t, o.askFor(cooldown/2, "a"))
		assert.Empty(t, c.holder())

		o.done("a") // This does not finish the rollout that the pause broke off.
		c.setPaused("a", false)
		assert.Equal(t, "a", o.askFor(cooldown/2, "a"))
		assert.Equal(t, "shop/a", c.holder())
	})
	inBubble(t, "gives up its place, and comes back last", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("abc", "v2"))
		o.pause("b")
		assert.Equal(t, 1.0, o.queueLength())
		c.setPaused("b", false)
		o.done("a")
		assert.Equal(t, "c", o.askFor(cooldown, "bc"))
	})
	inBubble(t, "gives up a turn from before a restart", func(t *testing.T, c *cluster) {
		require.Equal(t, "a", c.operator().ask("a", "v2"))
		c.operator().pause("a")
		assert.Empty(t, c.holder())

		c.setPaused("a", false)
		assert.Equal(t, "b", c.operator().askFor(cooldown, "ba"))
	})
	inBubble(t, "leaves another's turn alone", func(t *testing.T, c *cluster) {
		require.Equal(t, "a", c.operator().ask("a", "v2"))
		o := c.operator()
		for _, name := range "bcde" {
			o.pause(string(name))
		}
		require.Empty(t, o.askFor(cooldown, "bcde"))
		assert.Equal(t, "shop/a", c.holder())
	})
	inBubble(t, "that had finished needs no second turn", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		o.done("a")
		o.pause("a")
		c.setPaused("a", false)
		assert.Equal(t, "a", o.ask("a", "v2"))
		assert.Empty(t, c.holder())
	})
	inBubble(t, "does not go on with a turn that it may have given up", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		o.fault = func(_ string, send func() error) error {
			require.NoError(t, send())
			return errUnavailable
		}
		c.setPaused("a", true)
		_, err := o.until("a", onV1, "v2").Result()
		require.ErrorIs(t, err, errUnavailable)
		require.Equal(t, "b", c.operator().askFor(cooldown, "b"))

		o.fault = nil
		c.setPaused("a", false)
		assert.Empty(t, o.ask("a", "v2"))
	})
}
