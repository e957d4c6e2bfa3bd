package rollout

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// backstop is how often an owner asks again when nothing wakes it.
const backstop = 5 * time.Minute

var queueLength = prometheus.NewGaugeVec(prometheus.GaugeOpts{
	Name: "kubewait_rollout_queue_length",
	Help: "Owners of this manager that are in line for a turn at a rollout gate.",
}, []string{"controller", "lease"})

func init() {
	metrics.Registry.MustRegister(queueLength)
}

// queue orders the waiting owners by arrival and keeps its head awake. Its
// methods are called with lock held.
type queue struct {
	lock     sync.Locker
	notify   func(client.ObjectKey, time.Duration)
	patience time.Duration
	length   prometheus.Gauge

	line     []*member // by ticket
	tickets  uint64
	watchdog *time.Timer
}

func (q *queue) head() *member {
	if len(q.line) == 0 {
		return nil
	}
	return q.line[0]
}

// join puts m at the back, or in its old place if it was passed over.
func (q *queue) join(m *member) {
	if m.ticket == 0 {
		q.tickets++
		m.ticket = q.tickets
	}
	if i, found := q.find(m); !found {
		q.line = slices.Insert(q.line, i, m)
		q.length.Inc()
		if i == 0 {
			// The former head is no longer expected to ask.
			q.stopWatchdog()
		}
	}
}

// leave gives up m's place, if it has one.
func (q *queue) leave(m *member) {
	q.remove(m)
	m.ticket = 0
}

func (q *queue) remove(m *member) {
	i, found := q.find(m)
	if !found {
		return
	}
	q.line = slices.Delete(q.line, i, i+1)
	q.length.Dec()
	if i == 0 {
		q.wakeHead(0)
	}
}

func (q *queue) find(m *member) (int, bool) {
	return slices.BinarySearchFunc(q.line, m.ticket, func(other *member, ticket uint64) int {
		return cmp.Compare(other.ticket, ticket)
	})
}

// wakeHead has the head ask again after the given time. If it does not, it is
// passed over, so an owner that is paused or on a slow backoff holds up nobody.
func (q *queue) wakeHead(after time.Duration) {
	q.stopWatchdog()
	head := q.head()
	if head == nil {
		q.line = nil
		return
	}
	q.notify(head.ObjectKey, after)

	var watchdog *time.Timer
	watchdog = time.AfterFunc(after+q.patience, func() {
		q.lock.Lock()
		defer q.lock.Unlock()
		switch {
		case q.watchdog != watchdog:
		case head.asking: // It is the API server that is late.
			q.wakeHead(q.patience)
		default:
			q.remove(head)
			// Nothing wakes an owner that is out of line, so it must ask to get back in.
			q.notify(head.ObjectKey, 0)
		}
	})
	q.watchdog = watchdog
}

func (q *queue) stopWatchdog() {
	if q.watchdog != nil {
		q.watchdog.Stop()
		q.watchdog = nil
	}
}

// remind arranges m's next check: after the given time if it is the head.
func (q *queue) remind(m *member, after time.Duration) {
	if q.head() == m {
		q.wakeHead(min(after, backstop))
	} else {
		q.notify(m.ObjectKey, backstop)
	}
}
