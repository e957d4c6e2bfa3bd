package rollout_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubewait/kubewait/waitfor"
)

var (
	errUnavailable = apierrors.NewServiceUnavailable("try later")
	errForbidden   = apierrors.NewForbidden(coordinationv1.Resource("leases"), leaseKey.Name, errors.New("no role"))
	errConflict    = apierrors.NewConflict(coordinationv1.Resource("leases"), leaseKey.Name, errors.New("changed"))
)

func failing(target string, err error) func(string, func() error) error {
	return func(request string, send func() error) error {
		if request == target {
			return err
		}
		return send()
	}
}

func TestAFailedRequestAdmitsNobody(t *testing.T) {
	tests := []struct {
		request string
		err     error
		want    string
	}{
		{"get Lease", errUnavailable, "cannot read Lease ops/rollout: try later"},
		{"write Lease", errUnavailable, "cannot write Lease ops/rollout: try later"},
		{"write Lease", errConflict, "cannot write Lease ops/rollout"},
		{"get Lease", errForbidden, "grant get, create and update on leases.coordination.k8s.io"},
		{"write Lease", errForbidden, "grant get, create and update on leases.coordination.k8s.io"},
	}
	for _, tt := range tests {
		inBubble(t, tt.request+" "+string(apierrors.ReasonForError(tt.err)), func(t *testing.T, c *cluster) {
			o := c.operator()
			o.fault = failing(tt.request, tt.err)
			out := o.until("a", onV1, "v2")
			assert.False(t, out.Proceed())
			stored, _ := out.Condition("Turn")
			assert.Equal(t, waitfor.ReasonCheckFailed, stored.Reason)
			assert.Contains(t, stored.Message, tt.want)

			o.fault = nil
			assert.Equal(t, "a", o.ask("ba", "v2"), "it keeps its place")
		})
	}
	inBubble(t, "nor ends a turn", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		o.fault = failing("write Lease", errUnavailable)
		require.ErrorIs(t, o.gate.Done(t.Context(), c.owner("a")), errUnavailable)
		o.fault = nil
		o.done("a")
		assert.Empty(t, c.holder())
	})
}

func TestALostReply(t *testing.T) {
	loseReplies := func(request string, send func() error) error {
		if err := send(); request != "write Lease" {
			return err
		}
		return errUnavailable
	}
	inBubble(t, "is made good by reading back", func(t *testing.T, c *cluster) {
		o := c.operator()
		o.fault = loseReplies
		assert.Equal(t, "a", o.ask("ab", "v2"))
		o.done("a")
		assert.Equal(t, "b", o.askFor(cooldown, "b"))
	})
	inBubble(t, "is made good at the next check", func(t *testing.T, c *cluster) {
		o := c.operator()
		o.fault = func(request string, send func() error) error {
			if request == "write Lease" {
				o.fault = failing("get Lease", errUnavailable)
			}
			return loseReplies(request, send)
		}
		require.False(t, o.until("a", onV1, "v2").Proceed())
		taken := c.lease()

		o.fault = nil
		require.Empty(t, o.askFor(2*cooldown, "b"))
		assert.Equal(t, "a", o.ask("a", "v2"))
		assert.Equal(t, taken, c.lease())
	})
}

func TestALostRaceIsPending(t *testing.T) {
	for name, exists := range map[string]bool{"to create the Lease": false, "to update it": true} {
		inBubble(t, name, func(t *testing.T, c *cluster) {
			loser, winner := c.operator(), c.operator()
			if exists {
				require.Equal(t, "c", winner.ask("c", "v2"))
				winner.done("c")
				pass(cooldown)
			}
			loser.fault = func(request string, send func() error) error {
				if request == "write Lease" {
					require.Equal(t, "b", winner.ask("b", "v2"))
				}
				return send()
			}
			assert.Empty(t, loser.ask("a", "v2"))
			assert.Equal(t, "shop/b", c.holder())
		})
	}
}

func TestDeletingTheLease(t *testing.T) {
	inBubble(t, "does not end the turn", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("ab", "v2"))
		c.remove(c.lease())
		require.Empty(t, o.askFor(2*cooldown, "b"))
		assert.Equal(t, "a", o.ask("a", "v2"))
		o.done("a")
		assert.Equal(t, "b", o.ask("b", "v2"))
	})
	inBubble(t, "does not end the cooldown", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("ab", "v2"))
		o.done("a")
		c.remove(c.lease())
		assert.Equal(t, "b", o.askFor(cooldown, "b"))
		assert.Equal(t, "shop/b", c.holder())
	})
	inBubble(t, "is undone by Done", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		c.remove(c.lease())
		o.done("a")
		assert.Equal(t, "b", c.operator().askFor(cooldown, "b"))
	})
}
