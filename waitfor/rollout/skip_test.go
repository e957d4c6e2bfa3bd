package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waitfor/rollout"
)

func TestOwnerFromALaggingCacheDoesNotSkipItsTurn(t *testing.T) {
	for name, have := range map[string]rollout.Applied{"it seems new": {}, "it seems edited": {Revision: "v0", Generation: 7}} {
		inBubble(t, name, func(t *testing.T, c *cluster) {
			o := c.operator()
			require.True(t, o.until("a", have, "v1").Proceed())
			stale, current := c.owner("a"), c.owner("a")
			current.Status.Revision = "v1"
			require.NoError(t, c.Status().Update(t.Context(), current))

			out := o.waiter.Until(t.Context(), stale, waitfor.Wait{Name: "Turn", For: o.gate.Turn(stale, have, "v2")})
			assert.False(t, out.Proceed())
			assert.True(t, o.until("a", have, "v2").Proceed(), "the API server confirms that no rollout is recorded")
		})
	}
}
