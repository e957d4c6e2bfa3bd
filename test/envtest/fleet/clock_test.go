package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kubewait/kubewait/waitfor"
)

func TestAFakeClockDrivesMaxHoldAndTheCooldown(t *testing.T) {
	t.Parallel()
	const size = 3
	// Far from the real time, so that any use of that shows.
	start := time.Date(2001, time.January, 1, 0, 0, 0, 0, time.UTC)
	clock := clocktesting.NewFakeClock(start)
	f := newFleet(t, size)
	f.config.Cooldown, f.config.MaxHold = 10*time.Minute, 30*time.Minute
	f.options = []waitfor.Option{waitfor.WithClock(clock)}
	o := f.start()
	holder := f.jam(size)

	clock.Step(f.config.MaxHold - time.Second)
	o.allowLooks(holder, 1)
	require.Len(t, f.journal.list(), 1)
	clock.Step(time.Second)
	f.awaitRevision("v2", 1)

	// Once the turn has ended, only the clock can wake the head within the test's patience.
	f.awaitRelease()
	clock.Step(f.config.Cooldown)
	f.awaitRevision("v2", 2)

	for i, sinceStart := range []time.Duration{0, f.config.MaxHold, f.config.MaxHold + f.config.Cooldown} {
		assert.Equal(t, sinceStart, f.awaitTurns(size)[i].began.Sub(start), "turn %d", i)
	}
}
