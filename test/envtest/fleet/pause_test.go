package fleet

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/waitfor"
)

func newPausableFleet(t *testing.T, size int) *fleet {
	f := newFleet(t, size)
	f.options = []waitfor.Option{waitfor.WithPause(func(owner client.Object) bool { return owner.GetLabels()["paused"] == "true" })}
	return f
}

func TestAPausedHolderLetsTheOthersGoAndQueuesAgain(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]bool{"while the operator runs": false, "while it is down": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const size = 4
			f := newPausableFleet(t, size)
			o := f.start()
			holder := f.jam(size)

			if restart {
				o.Stop()
			}
			f.label(holder, "paused", "true")
			if restart {
				o = f.start()
			}
			f.awaitRevision("v2", size-1)
			f.assertPaced(size, true)
			o.awaitQueueLength(0)
			require.Equal(t, "v1", f.owner(t, holder).Status.Revision)

			f.jammed.Store(false)
			f.label(holder, "paused", "false")
			f.awaitRevision("v2", size)
			assert.Equal(t, f.ns+"/"+holder, f.awaitTurns(size + 1)[size].holder)
		})
	}
}

func TestAPausedOwnerLeavesTheQueue(t *testing.T) {
	t.Parallel()
	const size = 4
	f := newPausableFleet(t, size)
	o := f.start()
	paused := otherThan(f.jam(size))
	o.awaitQueueLength(size - 1)

	f.label(paused, "paused", "true")
	o.awaitQueueLength(size - 2)
	f.unjam()
	f.awaitRevision("v2", size-1)
	require.Equal(t, "v1", f.owner(t, paused).Status.Revision)

	f.label(paused, "paused", "false")
	f.awaitRevision("v2", size)
	f.assertPaced(size, false)
}
