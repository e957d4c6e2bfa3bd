package status

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/internal/watch"
)

func TestEveryPostponedMessageGetsATimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
		defer queue.ShutDown()
		store := &Store{Queue: owner.NewQueue(nil), Index: watch.NewIndex(nil)}
		store.Queue.Connect(queue)
		m := store.memoryOf(&owner.Registration{})
		m.noteWrite(Substantial)

		// A message that never settles is rewritten ever more rarely.
		for _, seconds := range []int{30, 60, 120, 240, 480, 960, 960} {
			began := time.Now()
			assert.True(t, m.postpone(Wording))
			request, _ := queue.Get()
			queue.Done(request)
			assert.Equal(t, time.Duration(seconds)*time.Second, time.Since(began))
			assert.False(t, m.postpone(Wording))
			m.noteWrite(Wording)
		}
	})
}
