package rollout

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// immediateWakes records the names of the owners that are woken with no delay.
type immediateWakes struct{ names []string }

func (w *immediateWakes) WakeAt(client.ObjectKey, time.Time) {}

func (w *immediateWakes) Wake(owner client.ObjectKey, after time.Duration) {
	if after <= 0 {
		w.names = append(w.names, owner.Name)
	}
}

func TestASkippedOwnerIsWoken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			mu    sync.Mutex
			woken immediateWakes
		)
		q := &queue{mu: &mu, waker: &woken, clock: clock.RealClock{}, maxLateness: time.Second, length: prometheus.NewGauge(prometheus.GaugeOpts{})}
		mu.Lock()
		for _, name := range []string{"a", "b"} {
			s := &ownerState{id: ownerID{ObjectKey: client.ObjectKey{Name: name}}}
			q.joinLocked(s)
			q.scheduleCheckLocked(s, time.Now().Add(time.Second))
		}
		mu.Unlock()

		time.Sleep(time.Hour)
		mu.Lock()
		defer mu.Unlock()
		assert.Equal(t, []string{"b", "a", "b"}, woken.names, "b as the head, then each once it is skipped")
		assert.Nil(t, q.headLocked())
	})
}
