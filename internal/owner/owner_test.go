package owner

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/internal/watch"
)

var shop = client.ObjectKey{Name: "shop"}

func shopWith(uid types.UID) client.Object {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: shop.Name, UID: uid}}
}

// connect gives q a controller's queue. woken reports whether that has an owner, and takes it off.
func connect(t *testing.T, q *Queue) (woken func() bool) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	t.Cleanup(queue.ShutDown)
	q.Connect(queue)
	return func() bool {
		if synctest.Wait(); queue.Len() == 0 {
			return false
		}
		request, _ := queue.Get()
		queue.Done(request)
		return true
	}
}

func TestTheEarliestWakeUpFromBeforeTheStartIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQueue(nil)
		q.Wake(shop, time.Minute)
		q.Wake(shop, time.Hour)
		time.Sleep(59 * time.Second)
		woken := connect(t, q)
		assert.False(t, woken())
		time.Sleep(time.Second)
		assert.True(t, woken())
	})
}

func TestOnlyTheEarliestTimerOnAFakeClockFires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := clocktesting.NewFakeClock(time.Now())
		q := NewQueue(clock)
		woken := connect(t, q)
		for _, d := range []time.Duration{time.Hour, time.Minute, 2 * time.Hour} {
			q.WakeAt(shop, clock.Now().Add(d))
		}
		time.Sleep(9 * time.Hour)
		assert.False(t, woken(), "real time does not count")
		clock.Step(time.Minute)
		assert.True(t, woken())
		clock.Step(9 * time.Hour)
		assert.False(t, woken())
		assert.Empty(t, q.timers)
	})
}

func TestSleepEndsWithTheClockOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := clocktesting.NewFakeClock(time.Now())
		due := clock.Now().Add(time.Hour)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.ErrorIs(t, SleepUntil(ctx, clock, due), context.DeadlineExceeded)
		time.AfterFunc(time.Second, func() { clock.Step(time.Hour) })
		assert.NoError(t, SleepUntil(t.Context(), clock, due))
	})
}

type listener struct{ changes, closings atomic.Int32 }

func (l *listener) OwnerChanged(_, _ client.Object) { l.changes.Add(1) }
func (l *listener) OwnerGone()                      { l.closings.Add(1) }

func newListener() *listener { return &listener{} }

func TestARecordEndsWithItsOwner(t *testing.T) {
	for title, tc := range map[string]struct {
		current       client.Object
		isGone, wakes bool
	}{
		"an update":                  {current: shopWith("first")},
		"a deletion":                 {isGone: true},
		"a successor, as one update": {current: shopWith("second"), isGone: true, wakes: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			q := NewQueue(nil)
			woken, g := connect(t, q), NewRegistry(nil, q, watch.NewIndex(q.Wake))
			registration, err := g.RegistrationOf(shopWith("first"))
			require.NoError(t, err)
			var slot Slot[listener]
			heard := slot.Get(registration, newListener)

			g.changed(t.Context(), shopWith("first"), tc.current)

			assert.Equal(t, tc.wakes, woken(), title)
			assert.Equal(t, tc.isGone, registration.Dropped(), title)
			assert.Equal(t, tc.isGone, g.Find("first") == nil, title)
			assert.Equal(t, [2]bool{!tc.isGone, tc.isGone}, [2]bool{heard.changes.Load() == 1, heard.closings.Load() == 1}, title)
		})
	}
}

func TestEachSlotsValueIsClosedOnceEvenIfItComesLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewRegistry(nil, nil, watch.NewIndex(nil))
		registration, err := g.RegistrationOf(shopWith(""))
		require.NoError(t, err)
		var early, deleted, late Slot[listener]
		kept, dropped := early.Get(registration, newListener), deleted.Get(registration, newListener)
		deleted.Delete(registration)
		assert.Same(t, kept, early.Find(registration))

		g.Drop(registration)
		g.Drop(registration)
		added := late.Get(registration, newListener)
		synctest.Wait()
		assert.Equal(t, []int32{1, 0, 1}, []int32{kept.closings.Load(), dropped.closings.Load(), added.closings.Load()})
		assert.Empty(t, g.All())
	})
}
